/*
 * The stored form of PostGIS's geometry and geography, for outline.c and the few places that must
 * hand PostGIS a value.  pg_upgrade keeps such values, so the layout is stable.  It has had two
 * versions, which PostGIS describes in liblwgeom/gserialized.txt.
 */
#ifndef PMACCEL_POSTGIS_SERIALIZED_H
#define PMACCEL_POSTGIS_SERIALIZED_H

/* A detoasted value, with its header read.  Nothing in it is aligned. */
typedef struct Serialized
{
	uint32 srid; /* as stored, in 21 bits */
	bool is_geodetic;
	bool has_z;
	bool has_m;
	const char *box; /* NULL, or floats: the low and the high of each axis in turn */
	const char *body;
	const char *end;
} Serialized;

/* What one pass over a value's vertices finds. */
typedef struct Vertices
{
	uint64 count;
	bool is_point; /* the value is a POINT, and not a collection of one */
	double first[2];
	double low[2];
	double high[2];
} Vertices;

/* Room for a POINT. */
typedef struct SerializedPoint
{
	int32 vl_len_;
	uint8 srid[3];
	uint8 flags;
	uint32 type;
	uint32 count;
	double coordinates[2];
} SerializedPoint;

/* Beyond this, PostGIS's boxes and distances could reach FLT_MAX, which it takes for "none". */
#define COORDINATE_LIMIT 1e30

/* May allocate in the current context.  Returns false for a version that we do not know. */
extern bool serialized_open(Datum value, Serialized *serialized);

/* The part of a TOASTed value that holds its header and any box; any other value as it is. */
extern Datum serialized_head(Datum value);

/*
 * Returns false if an X, Y or Z is NaN or beyond COORDINATE_LIMIT, if a polygon has a ring without
 * vertices, if an arc is nearly straight, or if a part is of a type that we do not know.
 */
extern bool serialized_read_vertices(const Serialized *serialized, Vertices *vertices);

/* These fill in "room", and point at it. */
extern Datum serialize_point(SerializedPoint *room, bool is_geodetic, uint32 srid, double x,
							 double y);
extern Datum serialize_empty(SerializedPoint *room, bool is_geodetic, uint32 srid);

#endif
