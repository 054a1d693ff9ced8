/*
 * The parts of buckethash_ops, and what they share.  Private to this folder.
 */
#ifndef PMACCEL_BUCKETHASH_OPERATIONS_H
#define PMACCEL_BUCKETHASH_OPERATIONS_H

#include "index/buckethash/tables.h"

extern PoolStatus buckethash_insert(PoolIndex *index, const IndexEntry *entry);
extern PoolStatus buckethash_insert_many(PoolIndex *index, const IndexEntry *entries,
										 uint32_t count);
extern PoolStatus buckethash_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus buckethash_contains(PoolIndex *index, const IndexEntry *entry, bool *found);
extern PoolStatus buckethash_walk(PoolIndex *index, EntryVisitor visit, void *context);
extern PoolStatus buckethash_tidy(PoolIndex *index);
extern PoolStatus buckethash_sweep(PoolIndex *index, IndexSweep *sweep);
extern PoolStatus buckethash_recover(PoolIndex *index, PoolMarks *marks);
extern PoolStatus buckethash_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit,
									void *context);

/* Locks the bucket of a place.  After a failure nothing is locked. */
extern PoolStatus bh_lock_bucket_of(Pool *pool, BhPlace place, BhView *view);

static inline void
bh_unlock(Pool *pool, const BhView *view)
{
	pool_unlock(pool, POOL_LOCK_PAGE, bh_offset(view->link));
}

/* Splits a locked bucket, of at least two entries, that has no room for one more. */
extern PoolStatus bh_split(Pool *pool, BhView *view, BhContents *contents, BhPlace arriving);

/* Merges two buckets if they are still neighbours, and at most "limit" entries result. */
extern PoolStatus bh_merge(Pool *pool, BhLink left, BhLink right, uint32_t limit, bool *merged);

/* Marks every bucket, and shows it to the visitor.  Nobody may be writing. */
typedef PoolStatus (*BhBucketVisitor)(void *context, const BhView *view, BhPlace start);
extern PoolStatus bh_walk_list(Pool *pool, PoolMarks *marks, BhBucketVisitor visit, void *context);

/* Lays the lookup tables out anew.  On a full disk they stay as they are, which is no failure. */
extern PoolStatus bh_refit_tables(Pool *pool);

#endif
