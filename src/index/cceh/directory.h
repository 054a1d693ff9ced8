/*
 * The directory, which leads from the high bits of a hash to its segment.
 */
#ifndef PMACCEL_CCEH_DIRECTORY_H
#define PMACCEL_CCEH_DIRECTORY_H

#include "index/cceh/cceh.h"

enum
{
	CCEH_DIRECTORY_ROOT = B3_ROOT + 1, /* its offset, with the global depth in the low bits */
	CCEH_LATEST_ROOT                   /* the link last installed, or zero */
};

/* The largest directory that fits a block. */
#define CCEH_MAX_DEPTH 27

/*
 * Random hashes need at most four links for each segment.  A directory with this many does not
 * double, so hashes that share their high bits cannot blow it up.
 */
#define CCEH_LINKS_PER_SEGMENT 32

#define POSITION_BITS 32
#define POSITIONS (UINT64_C(1) << POSITION_BITS)

/*
 * Where a hash lies among the positions that the directory divides.  It never falls as the hash
 * rises, but the first positions get twice the share of hashes that the last do.  With even shares,
 * all segments would fill together and split together.
 */
static inline uint64_t
position_of(uint64_t hash)
{
	uint64_t high = hash >> POSITION_BITS;

	return (2 * high + (high * high >> POSITION_BITS)) / 3;
}

/* The positions from "first" up to "end". */
typedef struct Span
{
	uint64_t first;
	uint64_t end;
} Span;

static inline bool
span_holds(Span span, uint64_t hash)
{
	return position_of(hash) - span.first < span.end - span.first;
}

static inline uint64_t
span_size(Span span)
{
	return span.end - span.first;
}

/* The greatest hash whose position is below "end", which is not zero. */
extern uint64_t cceh_last_hash_before(uint64_t end);

/* A segment's unit number, above one bit that says whether any of its hashes may have spilled. */
typedef uint32_t SegmentLink;
#define LINK_OVERFLOWED 1U

static inline PoolOffset
segment_offset(SegmentLink link)
{
	return (PoolOffset) (link >> 1) * POOL_UNIT;
}

static inline SegmentLink
segment_link(PoolOffset offset)
{
	return (SegmentLink) (offset / POOL_UNIT) << 1;
}

/* A segment's first cache line.  No lookup or insert reads it. */
typedef struct SegmentHead
{
	PoolBlock block;
	uint64_t span;            /* as of its last installation; see cceh_span_pack() */
	SegmentLink built_before; /* during a build */
} SegmentHead;

STORED_SIZE(SegmentHead, 24);

extern uint64_t cceh_span_pack(Span span);

/* Gives an empty span for a damaged word. */
extern Span cceh_span_unpack(uint64_t word);

typedef struct Directory
{
	PoolBlock block;

	/* The next, doubled directory, and how many links it has been given.  Recovery drops it. */
	PoolOffset spare;
	uint64_t copied;

	_Alignas(CACHE_LINE) _Atomic SegmentLink links[];
} Directory;

STORED_SIZE(Directory, 64);

static inline uint64_t
directory_size(int depth)
{
	return sizeof(Directory) + (sizeof(SegmentLink) << depth);
}

/* One operation's view of the table. */
typedef struct Table
{
	Pool *pool;
	uint32_t segment_size;
	uint32_t buckets; /* in each segment */

	/* As of the last table_load(). */
	uint64_t root;
	int depth;
	Directory *directory;
} Table;

static inline Table
table_of(const PoolIndex *index)
{
	uint32_t size = ((const CcehShape *) index->shape)->segment_size;

	return (Table){.pool = index->pool, .segment_size = size, .buckets = size / CACHE_LINE - 1};
}

static inline uint32_t
table_slots(const Table *table)
{
	return table->buckets * CCEH_BUCKET_SLOTS;
}

static inline PoolOffset
table_directory_offset(const Table *table)
{
	return table->root - table->root % POOL_UNIT;
}

static inline PoolStatus
table_load(Table *table)
{
	table->root = pool_root(table->pool, CCEH_DIRECTORY_ROOT);
	table->depth = (int) (table->root % POOL_UNIT);
	if (UNLIKELY(table->depth > CCEH_MAX_DEPTH))
		return pool_fail(table->pool, POOL_DAMAGED, "the directory has an impossible depth");
	table->directory =
		pool_at(table->pool, table_directory_offset(table), directory_size(table->depth));
	return LIKELY(table->directory != NULL) ? POOL_OK : pool_failure(table->pool);
}

/* How many positions each link stands for. */
static inline uint64_t
table_step(const Table *table)
{
	return POSITIONS >> table->depth;
}

static inline SegmentLink
table_link(const Table *table, uint64_t position)
{
	return atomic_load_explicit(
		&table->directory->links[position >> (POSITION_BITS - table->depth)], memory_order_acquire);
}

/* A link never returns to a segment that it has left: if it leads there now, it did all along. */
static inline bool
table_still_links(const Table *table, uint64_t position, SegmentLink link)
{
	return pool_root(table->pool, CCEH_DIRECTORY_ROOT) == table->root &&
		   table_link(table, position) == link;
}

/* From a position to the first one that has another link. */
extern Span cceh_stretch_from(const Table *table, uint64_t position, SegmentLink link);

/* As table_still_links(), for every position of a stretch. */
static inline bool
cceh_still_stretches(const Table *table, Span stretch, SegmentLink link)
{
	return table_still_links(table, stretch.first, link) &&
		   cceh_stretch_from(table, stretch.first, link).end >= stretch.end;
}

/* The whole span of the segment at a position.  It holds only under that segment's lock. */
extern Span cceh_span_at(const Table *table, uint64_t position, SegmentLink link);

/* Makes a directory that nothing leads to yet, and whose links are not set. */
extern PoolStatus cceh_directory_create(Table *table, int depth);

/* For builds and recovery: sets the links of a span, durably. */
extern void cceh_directory_fill(const Table *table, Span span, SegmentLink link);

/* The spare directory in *spare, which is NULL if there is none. */
extern PoolStatus cceh_directory_spare(const Table *table, Directory **spare);

/*
 * Call before each split.  Doubles the directory if the span has a single link, or else says that
 * it may not.
 */
extern PoolStatus cceh_directory_make_room(Table *table, Span span, bool *has_room);

/*
 * Gives a span to a segment whose buckets have been flushed.  The caller holds its lock, and those
 * of the segments that had the span.
 */
extern PoolStatus cceh_install(Table *table, Span span, SegmentLink link);

/* The last installation.  Its link is zero if there was none. */
extern PoolStatus cceh_latest_installed(const Table *table, Span *span, SegmentLink *link);

#endif
