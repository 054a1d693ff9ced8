/*
 * The spill tree: one B³-tree in the same pool, for the entries that no split could make room for.
 * It is made when the first one comes.
 */
#ifndef PMACCEL_CCEH_SPILL_H
#define PMACCEL_CCEH_SPILL_H

#include "index/cceh/directory.h"

extern PoolIndex cceh_spill_tree(Pool *pool);

static inline bool
spill_exists(const Pool *pool)
{
	return pool_root(pool, B3_ROOT) != 0;
}

/* Needs the lock of the entry's segment, so that no sweep takes the way to the entry away. */
extern PoolStatus cceh_spill_insert(Pool *pool, const IndexEntry *entry);

/*
 * Copies up to batch->limit entries in order, from a key on, up to the last of a hash.  The caller
 * provides no room for bodies.
 */
extern PoolStatus cceh_spill_read(Pool *pool, const CcehKey *from, uint64_t last_hash,
								  B3Batch *batch);

extern PoolStatus cceh_spill_contains(Pool *pool, const CcehKey *key, bool *found);

/* Is there an entry with one of these hashes, or in this span? */
extern PoolStatus cceh_spill_has_hashes(Pool *pool, uint64_t first, uint64_t last, bool *found);
extern PoolStatus cceh_spill_has_span(Pool *pool, Span span, bool *found);

static inline bool
key_precedes(const CcehKey *a, const CcehKey *b)
{
	return a->prefix != b->prefix ? a->prefix < b->prefix : a->tail < b->tail;
}

#endif
