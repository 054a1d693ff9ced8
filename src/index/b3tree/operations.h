/*
 * The members of b3tree_ops.  Private to this folder.
 */
#ifndef PMACCEL_B3TREE_OPERATIONS_H
#define PMACCEL_B3TREE_OPERATIONS_H

#include "index/b3tree/page.h"

extern PoolStatus b3tree_insert(PoolIndex *index, const IndexEntry *entry);
extern PoolStatus b3tree_contains(PoolIndex *index, const IndexEntry *entry, bool *found);
extern PoolStatus b3tree_walk(PoolIndex *index, EntryVisitor visit, void *context);
extern PoolStatus b3tree_sweep(PoolIndex *index, IndexSweep *sweep);
extern PoolStatus b3tree_recover(PoolIndex *index, PoolMarks *marks);
extern PoolStatus b3tree_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit,
								void *context);

static inline IndexEntry
entry_of(const B3Key *key)
{
	return (IndexEntry){b3_row(key), key->prefix, b3_flag(key), b3_body_size(key->body), key->body};
}

#endif
