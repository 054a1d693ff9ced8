/*
 * The members of b3tree_ops.  Private to this folder.
 */
#ifndef PMACCEL_B3TREE_OPERATIONS_H
#define PMACCEL_B3TREE_OPERATIONS_H

#include "index/b3tree/change.h"

extern PoolStatus b3tree_insert(PoolIndex *index, const IndexEntry *entry);
extern PoolStatus b3tree_insert_many(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus b3tree_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus b3tree_contains(PoolIndex *index, const IndexEntry *entry, bool *found);
extern PoolStatus b3tree_walk(PoolIndex *index, EntryVisitor visit, void *context);
extern PoolStatus b3tree_sweep(PoolIndex *index, IndexSweep *sweep);
extern PoolStatus b3tree_recover(PoolIndex *index, PoolMarks *marks);
extern PoolStatus b3tree_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit,
								void *context);

/* Marks a leaf's doomed entries dead.  Leaves *done false if the leaf has been retired. */
extern PoolStatus leaf_sweep(const Tree *tree, const PathStep *step, IndexSweep *sweep, bool *done);

#endif
