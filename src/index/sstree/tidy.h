/*
 * The operations of IndexOps that reorganize.
 */
#ifndef PMACCEL_SSTREE_TIDY_H
#define PMACCEL_SSTREE_TIDY_H

#include "index/sstree/sstree.h"

extern PoolStatus ss_tidy(PoolIndex *index);
extern PoolStatus ss_sweep(PoolIndex *index, IndexSweep *sweep);

#endif
