/*
 * Cacheline-conscious extendible hashing.  See README.md.
 *
 * An entry's prefix is its hash, and it has no body.  The flag is only carried along.
 */
#ifndef PMACCEL_CCEH_H
#define PMACCEL_CCEH_H

#include "index/b3tree/b3tree.h"

/* The paper finds 4 to 16 KB best.  At this size an empty index fits a new pool. */
#define CCEH_SEGMENT_SIZE 8192

#define CCEH_BUCKET_SLOTS 4
#define CCEH_MAX_SLOTS ((CCEH_SEGMENT_SIZE / CACHE_LINE - 1) * CCEH_BUCKET_SLOTS)

/* So many entries of one hash lie in its segment.  More would crowd out their neighbours. */
#define CCEH_INLINE_ROWS 16

/* These bits of a hash help to choose neither segment nor bucket, so they need not be random. */
#define CCEH_IDLE_BITS UINT64_C(0xffff0000)

/* PoolIndex.shape points at one of these. */
typedef struct CcehShape
{
	uint32_t segment_size; /* a multiple of POOL_UNIT, up to CCEH_SEGMENT_SIZE */
} CcehShape;

/* A hash, and a tail of flag and row.  Read it with b3_row() and b3_flag(). */
typedef B3Key CcehKey;

/*
 * What is left of a scan: the entries from a hash and tail on, up to the last of another hash.  It
 * stays good whatever happens to the table, even a rebuild.
 */
typedef struct CcehCursor
{
	uint64_t hash;
	uint64_t tail;
	uint64_t last_hash;
	bool is_done;
} CcehCursor;

#define CCEH_WHOLE_TABLE ((CcehCursor){.last_hash = UINT64_MAX})

static inline CcehCursor
cceh_cursor_on(uint64_t hash)
{
	return (CcehCursor){.hash = hash, .last_hash = hash};
}

#define CCEH_SPILL_BATCH 256

/* Private copies of entries, in no order. */
typedef struct CcehBatch
{
	uint32_t count;
	CcehKey keys[CCEH_MAX_SLOTS + CCEH_SPILL_BATCH];
} CcehBatch;

/* Copies the cursor's next entries, perhaps none, and moves it past them.  Takes no lock. */
extern PoolStatus cceh_read(const PoolIndex *index, CcehCursor *cursor, CcehBatch *batch);

/* It is unsure of a hash that has an entry with the other flag. */
extern LookUpWords cceh_look_up;

extern PoolStatus cceh_contains(const PoolIndex *index, const CcehKey *key, bool *found);

/* Starts to bring a hash's bucket into the cache. */
extern void cceh_prefetch(const PoolIndex *index, uint64_t hash);

/*
 * A bulk build into an empty pool.  Entries must come in order of hash, flag and row.  No segment
 * is filled beyond the percentage, and on average they get about 70% of it.
 */
typedef struct CcehBuilder CcehBuilder;
extern CcehBuilder *cceh_build_begin(PoolIndex *index, uint64_t entries, int fill_percent);
extern PoolStatus cceh_build_add(CcehBuilder *builder, const IndexEntry *entry);
extern PoolStatus cceh_build_finish(CcehBuilder *builder); /* also frees the builder */

/* About where inserts split a segment, so that a built table is like a grown one. */
#define CCEH_DEFAULT_FILL_PERCENT 95

/* For tests and benchmarks.  Nothing may write meanwhile. */
typedef struct CcehCensus
{
	int depth;
	uint64_t segments;
	uint64_t overflowed_segments;
	uint64_t slots;
	uint64_t used_slots;
	uint64_t lookup_lines; /* read by looking up the hash in each used slot, directory included */
} CcehCensus;

/* Counts the segments that hold the hashes from the first to the last. */
extern PoolStatus cceh_census(const PoolIndex *index, uint64_t first_hash, uint64_t last_hash,
							  CcehCensus *census);

extern const IndexOps cceh_ops;

#endif
