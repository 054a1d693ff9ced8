/*
 * The operations of IndexOps that reorganize, and what tidy.c shares with sweep.c.
 */
#ifndef PMACCEL_SSTREE_TIDY_H
#define PMACCEL_SSTREE_TIDY_H

#include "index/sstree/layout.h"

extern PoolStatus ss_tidy(PoolIndex *index);
extern PoolStatus ss_sweep(PoolIndex *index, IndexSweep *sweep);

/* Packs the first pages of the buffer that hold "budget" bytes, with the packs worth merging. */
extern PoolStatus ss_pack_buffer(PoolIndex *index, uint64_t budget);

/* Is this the rest of a tree that a sweep began to rewrite in pieces, and did not finish? */
extern bool ss_pack_lacks_tree(const PoolIndex *index, const Pack *pack);

#endif
