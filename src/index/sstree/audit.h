/*
 * The operations of IndexOps that find entries again: to compare a pool in use with the host's
 * record, or to drop them.
 */
#ifndef PMACCEL_SSTREE_AUDIT_H
#define PMACCEL_SSTREE_AUDIT_H

#include "index/index_ops.h"

extern PoolStatus ss_contains(PoolIndex *index, const IndexEntry *entry, bool *found);
extern PoolStatus ss_walk(PoolIndex *index, EntryVisitor visit, void *context);
extern PoolStatus ss_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count);

#endif
