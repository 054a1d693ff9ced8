/*
 * Bucket Hash: a sorted list of small hash tables.  See README.md.
 *
 * An entry is a prefix, which is its whole key, a flag and a row.  It has no body, and the
 * structure needs no shape.
 */
#ifndef PMACCEL_BUCKETHASH_H
#define PMACCEL_BUCKETHASH_H

#include "index/lookup.h"

/*
 * An entry as one number, or a place between entries: the key, above a tail of flag and row.  No
 * two entries are equal, so the rows of one key can be divided among buckets as keys are.
 */
typedef unsigned __int128 BhPlace __attribute__((aligned(8)));

/* The places from one up to, but without, another. */
typedef struct BhRange
{
	BhPlace from;
	BhPlace to;
} BhRange;

/* Lies after every entry, because no tail is as long. */
#define BH_END (~(BhPlace) 0)
#define BH_EVERYTHING ((BhRange){0, BH_END})

#define BH_BUCKET_SLOTS 248

static inline BhPlace
bh_place(uint64_t key, uint64_t tail)
{
	return (BhPlace) key << 64 | tail;
}

static inline uint64_t
bh_key(BhPlace place)
{
	return (uint64_t) (place >> 64);
}

static inline uint64_t
bh_tail(BhPlace place)
{
	return (uint64_t) place;
}

static inline RowId
bh_row(BhPlace place)
{
	return bh_tail(place) & (((RowId) 1 << ROW_BITS) - 1);
}

static inline BhPlace
bh_place_of(const IndexEntry *entry)
{
	return bh_place(entry->prefix, (uint64_t) entry->flag << ROW_BITS | entry->row);
}

static inline IndexEntry
bh_entry_at(BhPlace place)
{
	return (IndexEntry){
		.row = bh_row(place), .prefix = bh_key(place), .flag = bh_tail(place) >> ROW_BITS != 0};
}

/* Private copies of entries from one bucket, in no order. */
typedef struct BhBatch
{
	uint32_t count;
	BhPlace entries[BH_BUCKET_SLOTS];
} BhBatch;

/*
 * Copies what the first bucket of a range holds of it, which may be nothing, and moves the range's
 * start past that bucket.  The range must not be empty.  Takes no lock.
 */
extern PoolStatus buckethash_read(const PoolIndex *index, BhRange *range, BhBatch *batch);

extern LookUpWords buckethash_look_up;

/* A bulk build into an empty pool.  Entries must come in order. */
typedef struct BhBuilder
{
	Pool *pool;
	uint32_t most; /* entries in a bucket */
	PoolOffset first;
	PoolOffset current; /* allocated, and not yet written */
	uint32_t count;
	BhPlace pending[BH_BUCKET_SLOTS + 1];
} BhBuilder;

extern PoolStatus buckethash_build_begin(BhBuilder *builder, PoolIndex *index, int fill_percent);
extern PoolStatus buckethash_build_add(BhBuilder *builder, BhPlace entry);
extern PoolStatus buckethash_build_finish(BhBuilder *builder);

/* A build fills no bucket further than this, and each at least two thirds as far. */
#define BH_DEFAULT_FILL_PERCENT 80
#define BH_MIN_FILL_PERCENT 10

extern const IndexOps buckethash_ops;

#endif
