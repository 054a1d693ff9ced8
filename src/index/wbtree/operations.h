/*
 * The members of wbtree_ops, and what they need of each other.
 */
#ifndef PMACCEL_WBTREE_OPERATIONS_H
#define PMACCEL_WBTREE_OPERATIONS_H

#include "index/wbtree/change.h"

extern PoolStatus wb_insert(PoolIndex *index, const IndexEntry *entry);
extern PoolStatus wb_insert_many(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus wb_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus wb_contains_many(PoolIndex *index, const IndexEntry *entries, uint32_t count,
								   bool *found);
extern PoolStatus wb_walk(PoolIndex *index, EntryVisitor visit, void *context);
extern PoolStatus wb_tidy(PoolIndex *index);
extern PoolStatus wb_sweep(PoolIndex *index, IndexSweep *sweep);
extern PoolStatus wb_recover(PoolIndex *index, PoolMarks *marks);
extern PoolStatus wb_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context);

/* Looks for a live entry in the lists of a version, and gives its run and position. */
extern PoolStatus wb_find_in_lists(Pool *pool, const WbNode *top, WbKey key, WbRun *run,
								   uint32_t *position, bool *found);

/* How far spills and splits have got. */
typedef struct WbProgress
{
	uint64_t newest;  /* the number of the newest root buffer, or zero */
	uint64_t backlog; /* the full ones */
	bool has_work;
} WbProgress;

extern PoolStatus wb_progress(Pool *pool, const WbShape *shape, WbProgress *progress);

/* Does the spill or split that is most needed; there must be one.  Adds to "bytes_written". */
extern PoolStatus wb_tidy_step(const PoolIndex *index, BlockPurpose purpose,
							   uint64_t *bytes_written);

/*
 * A step that finds no room has sorted its entries in vain.  This process then makes so many more
 * inserts before it asks for another.
 */
static inline uint64_t *
wb_inserts_until_retry(PoolIndex *index)
{
	return &index->memo[0];
}

/* On a full disk, a sweep has only the spare room in which to rewrite its first leaves. */
static inline void
wb_ask_for_spare(const PoolIndex *index)
{
	pool_ask_for_spare(index->pool, 4 * sizeof(WbKey) * wb_shape(index)->node_keys);
}

#endif
