/*
 * Reads and writes the stored form of PostGIS's values.  See serialized.h.
 *
 * After the varlena header come three bytes of SRID, a byte of flags, perhaps eight bytes of
 * further flags, and perhaps a box.  Then comes one part: a type, a count, and that many vertices,
 * rings or parts.
 */
#include "postgres.h"

#include <math.h>

#include "fmgr.h"
#include "miscadmin.h"

#include "am/methods/postgis/serialized.h"
#include "common/compat.h"
#include "index/doubles.h"

#define FLAG_Z 0x01
#define FLAG_M 0x02
#define FLAG_BOX 0x04
#define FLAG_GEODETIC 0x08
#define FLAG_EXTENDED 0x10 /* only in the second version */
#define FLAG_SECOND_VERSION 0x40
#define FLAG_LATER_VERSION 0x80

/* An arc that turns by less than this, in radians, has a radius of millions of times its length. */
#define LEAST_ARC_TURN 0x1p-24

#define SRID_MASK 0x1FFFFF
#define HEADER_SIZE 4
#define LONGEST_HEAD (HEADER_SIZE + sizeof(uint64) + 8 * sizeof(float))

typedef enum PartType
{
	PART_POINT = 1,
	PART_LINE = 2,
	PART_POLYGON = 3,
	PART_ARCS = 8,
	PART_TRIANGLE = 14,
	PART_LAST_KNOWN = 15 /* the other types up to this one are made of parts */
} PartType;

typedef struct Reader
{
	const char *next;
	const char *end;
	size_t vertex_size;
	bool has_z;
	Vertices *vertices;
} Reader;

static inline const char *
take(const char **next, const char *end, size_t size)
{
	const char *taken = *next;

	if (unlikely(size > (size_t) (end - taken)))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a PostGIS value is too short for its contents"));
	*next += size;
	return taken;
}

static inline bool
is_toasted(const struct varlena *bytes)
{
	return VARATT_IS_COMPRESSED(bytes) || VARATT_IS_EXTERNAL(bytes);
}

Datum
serialized_head(Datum value)
{
	if (!is_toasted((struct varlena *) DatumGetPointer(value)))
		return value;
	return PointerGetDatum(PG_DETOAST_DATUM_SLICE(value, 0, LONGEST_HEAD));
}

bool
serialized_open(Datum value, Serialized *serialized)
{
	struct varlena *bytes = (struct varlena *) DatumGetPointer(value);
	const uint8 *header;
	const char *next;
	uint8 flags;

	if (is_toasted(bytes))
		bytes = pg_detoast_datum_packed(bytes);
	next = VARDATA_ANY(bytes);
	serialized->end = next + VARSIZE_ANY_EXHDR(bytes);
	header = (const uint8 *) take(&next, serialized->end, HEADER_SIZE);
	flags = header[3];
	if (flags & FLAG_LATER_VERSION)
		return false;
	serialized->srid = (uint32) (header[0] << 16 | header[1] << 8 | header[2]) & SRID_MASK;
	serialized->is_geodetic = (flags & FLAG_GEODETIC) != 0;
	serialized->has_z = (flags & FLAG_Z) != 0;
	serialized->has_m = (flags & FLAG_M) != 0;
	serialized->box = NULL;
	if ((flags & FLAG_SECOND_VERSION) && (flags & FLAG_EXTENDED))
		take(&next, serialized->end, sizeof(uint64));
	if (flags & FLAG_BOX)
	{
		size_t axes = serialized->is_geodetic ? 3 : 2 + serialized->has_z + serialized->has_m;

		serialized->box = take(&next, serialized->end, 2 * axes * sizeof(float));
	}
	serialized->body = next;
	return true;
}

static inline uint32
word_at(const char *words, size_t position)
{
	uint32 word;

	memcpy(&word, words + position * sizeof(word), sizeof(word));
	return word;
}

static inline double
ordinate_at(const char *vertex, int axis)
{
	double ordinate;

	memcpy(&ordinate, vertex + axis * sizeof(ordinate), sizeof(ordinate));
	return ordinate;
}

static inline bool
read_vertices(Reader *reader, uint32 count)
{
	const char *vertex = take(&reader->next, reader->end, count * reader->vertex_size);
	Vertices found = *reader->vertices;
	bool are_tame = true;

	if (found.count == 0 && count > 0)
		memcpy(found.first, vertex, sizeof(found.first));
	found.count += count;
	for (; vertex < reader->next; vertex += reader->vertex_size)
	{
		for (int axis = 0; axis < 2; axis++)
		{
			double ordinate = ordinate_at(vertex, axis);

			are_tame &= fabs(ordinate) <= COORDINATE_LIMIT;
			found.low[axis] = lesser(found.low[axis], ordinate);
			found.high[axis] = greater(found.high[axis], ordinate);
		}
		if (reader->has_z)
			are_tame &= fabs(ordinate_at(vertex, 2)) <= COORDINATE_LIMIT;
	}
	*reader->vertices = found;
	return are_tame;
}

static bool
is_nearly_straight(const char *middle, size_t vertex_size)
{
	double in[2];
	double out[2];

	for (int axis = 0; axis < 2; axis++)
	{
		in[axis] = ordinate_at(middle, axis) - ordinate_at(middle - vertex_size, axis);
		out[axis] = ordinate_at(middle + vertex_size, axis) - ordinate_at(middle, axis);
	}
	return fabs(in[0] * out[1] - in[1] * out[0]) <
		   LEAST_ARC_TURN * (in[0] * out[0] + in[1] * out[1]);
}

/* PostGIS measures an arc from its centre.  If that is far away, rounding swamps the distance. */
static bool
read_arcs(Reader *reader, uint32 count)
{
	const char *first = reader->next;

	if (!read_vertices(reader, count))
		return false;
	for (uint32 i = 1; i + 1 < count; i += 2)
		if (is_nearly_straight(first + i * reader->vertex_size, reader->vertex_size))
			return false;
	return true;
}

/* The rings' lengths come first, padded to a multiple of eight bytes. */
static bool
read_rings(Reader *reader, uint32 count)
{
	const char *lengths = take(&reader->next, reader->end, TYPEALIGN(8, count * sizeof(uint32)));

	for (uint32 i = 0; i < count; i++)
		if (word_at(lengths, i) == 0 || !read_vertices(reader, word_at(lengths, i)))
			return false;
	return true;
}

static bool
read_part(Reader *reader)
{
	const char *words = take(&reader->next, reader->end, 2 * sizeof(uint32));
	uint32 type = word_at(words, 0);
	uint32 count = word_at(words, 1);

	if (type == PART_POINT || type == PART_LINE || type == PART_TRIANGLE)
		return read_vertices(reader, count);
	if (type == PART_ARCS)
		return read_arcs(reader, count);
	if (type == PART_POLYGON)
		return read_rings(reader, count);
	if (type == 0 || type > PART_LAST_KNOWN)
		return false;
	check_stack_depth();
	for (uint32 i = 0; i < count; i++)
		if (!read_part(reader))
			return false;
	return true;
}

bool
serialized_read_vertices(const Serialized *serialized, Vertices *vertices)
{
	Reader reader = {serialized->body, serialized->end,
					 (2 + serialized->has_z + serialized->has_m) * sizeof(double),
					 serialized->has_z, vertices};

	*vertices = (Vertices){.low = {INFINITY, INFINITY}, .high = {-INFINITY, -INFINITY}};
	if (!read_part(&reader))
		return false;
	vertices->is_point = word_at(serialized->body, 0) == PART_POINT;
	return true;
}

Datum
serialize_point(SerializedPoint *room, bool is_geodetic, uint32 srid, double x, double y)
{
	*room = (SerializedPoint){.srid = {(uint8) (srid >> 16), (uint8) (srid >> 8), (uint8) srid},
							  .flags = FLAG_SECOND_VERSION | (is_geodetic ? FLAG_GEODETIC : 0),
							  .type = PART_POINT,
							  .count = 1,
							  .coordinates = {x, y}};
	SET_VARSIZE(room, sizeof(SerializedPoint));
	return PointerGetDatum(room);
}

Datum
serialize_empty(SerializedPoint *room, bool is_geodetic, uint32 srid)
{
	Datum value = serialize_point(room, is_geodetic, srid, 0, 0);

	room->count = 0;
	SET_VARSIZE(room, offsetof(SerializedPoint, coordinates));
	return value;
}
