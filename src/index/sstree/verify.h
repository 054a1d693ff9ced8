/*
 * The operations of IndexOps that walk the whole structure.
 */
#ifndef PMACCEL_SSTREE_VERIFY_H
#define PMACCEL_SSTREE_VERIFY_H

#include "index/sstree/sstree.h"

extern PoolStatus ss_recover(PoolIndex *index, PoolMarks *marks, bool power_lost);
extern PoolStatus ss_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context);

#endif
