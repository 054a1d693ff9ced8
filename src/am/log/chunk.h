/*
 * Encodes and decodes a chunk: the unit in which the log is appended to and read.
 *
 * A chunk is a 4-byte head, and then its entries.  An entry is:
 *
 *	tag		one byte: the widths of the next two fields, and three flags
 *	prefix	its difference from the entry before, zigzag-coded, in 0 to 8 bytes
 *	row		likewise, in 1 to 6 bytes
 *	body	if there is one: a BodyCode and what that needs, or else its size in base 128 and its
 *bytes
 *
 * A sorted base of random bigint keys so takes 11 bytes an entry.  Numbers are little-endian.
 */
#ifndef PMACCEL_LOG_CHUNK_H
#define PMACCEL_LOG_CHUNK_H

#include <endian.h>

#include "port/pg_bitutils.h"

#include "am/log/body_change.h"
#include "index/index_ops.h"

typedef enum ChunkKind
{
	CHUNK_ENTRIES,

	/*
	 * Entries that VACUUM has found dead.  Each has its row, its number within its chain as the
	 * prefix, and a flag that is set for the tail.
	 */
	CHUNK_DELETES,

	/* Empty.  VACUUM has no more deletes for now, so this is a good time to sweep a pool. */
	CHUNK_DELETES_END,

	/* Empty.  After this, the TIDs of all earlier deletes may be freed and used again. */
	CHUNK_RELEASE
} ChunkKind;

/* From the lowest bit up, the head has the kind, the number of entries, and the size after it. */
#define CHUNK_HEAD_SIZE ((uint32) sizeof(uint32))
#define CHUNK_KIND_BITS 2
#define CHUNK_COUNT_BITS 12
#define CHUNK_MAX_COUNT ((1U << CHUNK_COUNT_BITS) - 1)
#define CHUNK_MAX_SIZE ((1U << (32 - CHUNK_KIND_BITS - CHUNK_COUNT_BITS)) - 1)

/* All of an entry but its body.  Fields are copied as whole words, so buffers need this to spare.
 */
#define ENTRY_OVERHEAD 24

#define TAG_ROW_SHIFT 3
#define TAG_FLAG 0x20
#define TAG_HAS_BODY 0x40
#define TAG_MAY_BE_DEAD 0x80

/* A size that could be taken for one of these is written in two digits. */
typedef enum BodyCode
{
	BODY_REPEATED,
	BODY_CHANGED, /* a change follows; see body_change.h */
	BODY_RESIZED, /* a byte with the new size follows, and then a change */
	BODY_CODES
} BodyCode;

static const uint8 prefix_widths[] = {0, 1, 2, 3, 4, 5, 6, 8};
static const uint8 row_widths[] = {1, 3, 4, 6};

/* A chunk that is being filled, or gone through. */
typedef struct Chunk
{
	ChunkKind kind;
	uint32 count;
	char *bytes;     /* the head comes first */
	uint32 size;     /* of what has been encoded or decoded, with the head */
	uint32 capacity; /* of the buffer, or else the size of the whole chunk */

	/* Of the entry before. */
	uint64 prefix;
	RowId row;
	uint32 body_size;
	uint32 body_at;       /* when filling: where a long body is */
	ShortBody short_body; /* or a copy of a short one */

	uint32 live_body_size; /* when filling: of the last body of an entry that is surely alive */
} Chunk;

static inline Chunk
chunk_begin(ChunkKind kind, char *buffer, uint32 capacity)
{
	return (Chunk){.kind = kind, .bytes = buffer, .size = CHUNK_HEAD_SIZE, .capacity = capacity};
}

static inline void
chunk_reset(Chunk *chunk)
{
	*chunk = chunk_begin(chunk->kind, chunk->bytes, chunk->capacity);
}

/* The capacity that a chunk of this entry alone needs. */
static inline uint32
chunk_size_for(const IndexEntry *entry)
{
	return CHUNK_HEAD_SIZE + ENTRY_OVERHEAD + entry->size;
}

static inline bool
chunk_has_room(const Chunk *chunk, const IndexEntry *entry)
{
	return chunk->count < CHUNK_MAX_COUNT &&
		   chunk->size + ENTRY_OVERHEAD + entry->size <= chunk->capacity;
}

/* Stores a difference as a word, and returns how many of its bytes matter. */
static inline int
put_difference(char *to, uint64 difference)
{
	uint64 zigzag = difference << 1 ^ (uint64) ((int64) difference >> 63);
	uint64 stored = htole64(zigzag);

	memcpy(to, &stored, sizeof(stored));
	return zigzag == 0 ? 0 : pg_leftmost_one_pos64(zigzag) / BITS_PER_BYTE + 1;
}

static inline uint64
get_difference(const char *from, int width)
{
	uint64 zigzag;

	memcpy(&zigzag, from, sizeof(zigzag));

	/* Two shifts, since one of 64 bits is undefined. */
	zigzag = le64toh(zigzag) & ~(~UINT64CONST(0) << width * 4 << width * 4);
	return zigzag >> 1 ^ -(zigzag & 1);
}

static inline char *
put_whole_body(Chunk *chunk, char *to, const IndexEntry *entry)
{
	uint32 size = entry->size;

	if (size < BODY_CODES)
	{
		*to++ = (char) (size | 0x80);
		size = 0;
	}
	for (; size >= 0x80; size >>= 7)
		*to++ = (char) (size | 0x80);
	*to++ = (char) size;
	chunk->body_at = to - chunk->bytes;
	return (char *) memcpy(to, entry->body, entry->size) + entry->size;
}

static inline char *
put_short_body(Chunk *chunk, char *to, const IndexEntry *entry)
{
	bool is_resized = entry->size != chunk->body_size;
	uint32 length = entry->size;
	uint8 change[MAX_BODY_CHANGE];
	ShortBody body = {0};

	memcpy(body.bytes, entry->body, entry->size);
	if (chunk->body_size > 0 && chunk->body_size <= SHORT_BODY)
		length = body_change_encode(change, &chunk->short_body, &body, entry->size);
	chunk->short_body = body;
	if (length + is_resized >= entry->size)
		return put_whole_body(chunk, to, entry);
	*to++ = is_resized ? BODY_RESIZED : BODY_CHANGED;
	if (is_resized)
		*to++ = (char) entry->size;
	return (char *) memcpy(to, change, length) + length;
}

static inline char *
put_body(Chunk *chunk, char *to, const IndexEntry *entry)
{
	bool is_short = entry->size <= SHORT_BODY;

	if (entry->prefix == chunk->prefix && entry->size == chunk->body_size &&
		memcmp(is_short ? (char *) chunk->short_body.bytes : chunk->bytes + chunk->body_at,
			   entry->body, entry->size) == 0)
		*to++ = BODY_REPEATED;
	else
		to = is_short ? put_short_body(chunk, to, entry) : put_whole_body(chunk, to, entry);
	chunk->body_size = entry->size;
	return to;
}

/* The chunk must have room.  "alive" is as for Method.build_add. */
static inline void
chunk_add(Chunk *chunk, const IndexEntry *entry, bool alive)
{
	static const uint8 row_code_for_width[] = {0, 0, 1, 1, 2, 3, 3};
	char *tag = chunk->bytes + chunk->size;
	char *to = tag + 1;
	int prefix_code = put_difference(to, entry->prefix - chunk->prefix);
	int row_code;

	Assert(chunk_has_room(chunk, entry) && entry->row >> ROW_BITS == 0);
	prefix_code = Min(prefix_code, (int) lengthof(prefix_widths) - 1);
	to += prefix_widths[prefix_code];
	row_code = row_code_for_width[put_difference(to, entry->row - chunk->row)];
	to += row_widths[row_code];
	*tag = (char) (prefix_code | row_code << TAG_ROW_SHIFT | (entry->flag ? TAG_FLAG : 0) |
				   (entry->size > 0 ? TAG_HAS_BODY : 0) | (alive ? 0 : TAG_MAY_BE_DEAD));
	if (entry->size > 0)
	{
		to = put_body(chunk, to, entry);
		if (alive)
			chunk->live_body_size = entry->size;
	}
	chunk->prefix = entry->prefix;
	chunk->row = entry->row;
	chunk->size = to - chunk->bytes;
	chunk->count++;
}

static inline void
chunk_write_head(const Chunk *chunk)
{
	uint32 size = chunk->size - CHUNK_HEAD_SIZE;
	uint32 head =
		htole32((size << CHUNK_COUNT_BITS | chunk->count) << CHUNK_KIND_BITS | chunk->kind);

	Assert(size <= CHUNK_MAX_SIZE);
	memcpy(chunk->bytes, &head, sizeof(head));
}

/* Begins to decode the chunk whose head is in the buffer.  "count" is then the entries left. */
static inline Chunk
chunk_open(char *buffer)
{
	uint32 head;
	Chunk chunk;

	memcpy(&head, buffer, sizeof(head));
	head = le32toh(head);
	chunk = chunk_begin(head & ((1U << CHUNK_KIND_BITS) - 1), buffer,
						CHUNK_HEAD_SIZE + (head >> (CHUNK_KIND_BITS + CHUNK_COUNT_BITS)));
	chunk.count = head >> CHUNK_KIND_BITS & CHUNK_MAX_COUNT;
	return chunk;
}

/* "body" holds the body before, and is made this one. */
static inline const char *
get_body(Chunk *chunk, const char *from, char *body)
{
	uint32 old_size = chunk->body_size;
	uint8 code = *from;
	int shift = 0;

	if (code == BODY_REPEATED)
		return from + 1;
	if (code == BODY_CHANGED)
		return body_change_apply(from + 1, body, old_size, old_size);
	if (code == BODY_RESIZED)
	{
		chunk->body_size = (uint8) from[1];
		return body_change_apply(from + 2, body, old_size, chunk->body_size);
	}
	chunk->body_size = 0;
	do
		chunk->body_size |= (uint32) (*from & 0x7f) << shift;
	while (shift += 7, (*from++ & 0x80) != 0);
	memcpy(body, from, chunk->body_size);
	return from + chunk->body_size;
}

/*
 * Decodes the next entry.  Its body is copied to "aligned", which is as large as the chunk and as
 * SHORT_BODY, and must be the same for all its entries.  The reader has tested the chunk's CRC, so
 * we trust the bytes.
 */
static inline bool
chunk_next(Chunk *chunk, void *aligned, IndexEntry *entry, bool *alive)
{
	const char *from = chunk->bytes + chunk->size;
	uint8 tag;

	if (chunk->count == 0)
		return false;
	tag = *from++;
	chunk->prefix += get_difference(from, prefix_widths[tag & 7]);
	from += prefix_widths[tag & 7];
	chunk->row += get_difference(from, row_widths[tag >> TAG_ROW_SHIFT & 3]);
	from += row_widths[tag >> TAG_ROW_SHIFT & 3];
	*entry = (IndexEntry){.row = chunk->row, .prefix = chunk->prefix, .flag = tag & TAG_FLAG};
	*alive = (tag & TAG_MAY_BE_DEAD) == 0;
	if ((tag & TAG_HAS_BODY) != 0)
	{
		from = get_body(chunk, from, aligned);
		entry->size = chunk->body_size;
		entry->body = aligned;
	}
	chunk->size = from - chunk->bytes;
	chunk->count--;
	Assert(chunk->size <= chunk->capacity);
	return true;
}

#endif
