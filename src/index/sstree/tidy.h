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

/* How many bytes of records there is room to rewrite at once, with their nodes. */
extern uint64_t ss_affordable_bytes(Pool *pool);

/* Gives a pack that lacks its tree a new one, or several if the disk has no room for a copy. */
extern PoolStatus ss_restore_tree(PoolIndex *index, Pack *pack);

#endif
