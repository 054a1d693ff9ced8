/*
 * The builder also repacks what is in the pool already.
 */
#ifndef PMACCEL_SSTREE_BUILDER_H
#define PMACCEL_SSTREE_BUILDER_H

#include "index/sstree/manifest.h"

/*
 * Replaces runs, and the sealed part of the buffer unless its cursor is empty, by new runs of
 * their records that are not removed.  Does not leave the epoch.
 */
extern PoolStatus ss_repack(PoolIndex *index, const RunList *runs, ChainCursor sealed);

#endif
