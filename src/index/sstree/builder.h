/*
 * The builder also repacks what is in the pool already.
 */
#ifndef PMACCEL_SSTREE_BUILDER_H
#define PMACCEL_SSTREE_BUILDER_H

#include "index/sstree/manifest.h"

/*
 * Replaces packs, and the frozen part of the buffer unless its cursor is empty, by new packs of
 * their records that are not removed.  Does not leave the epoch.  See Revision.purpose.
 */
extern PoolStatus ss_repack(PoolIndex *index, BlockPurpose purpose, const PackList *packs,
							ChainCursor frozen);

/* The same for a pack's first pages.  "rest" describes the later ones, which stay, if any. */
extern PoolStatus ss_repack_head(PoolIndex *index, Pack *pack, ChainCursor head, const Pack *rest);

#endif
