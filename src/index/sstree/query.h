/*
 * The search that a build makes for itself.
 */
#ifndef PMACCEL_SSTREE_QUERY_H
#define PMACCEL_SSTREE_QUERY_H

#include "index/sstree/basis.h"
#include "index/sstree/kmeans.h"

/* Sets a new tree's probed_bytes, by searching it for some of its own vectors. */
extern PoolStatus ss_probe_tree(PoolIndex *index, Pack *pack, const BasisView *basis,
								const Member *members);

#endif
