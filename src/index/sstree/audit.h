/*
 * The operations of IndexOps with which the host compares a pool in use with its own record.
 */
#ifndef PMACCEL_SSTREE_AUDIT_H
#define PMACCEL_SSTREE_AUDIT_H

#include "index/index_ops.h"

extern PoolStatus ss_contains(PoolIndex *index, const IndexEntry *entry, bool *found);
extern PoolStatus ss_walk(PoolIndex *index, EntryVisitor visit, void *context);

#endif
