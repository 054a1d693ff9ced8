/*
 * Trial searches of a tree that has just been written.  builder.c has them made.
 */
#ifndef PMACCEL_SSTREE_QUERY_H
#define PMACCEL_SSTREE_QUERY_H

#include "index/sstree/kmeans.h"
#include "index/sstree/search.h"

typedef struct Probing
{
	PoolIndex *index;
	Forest forest; /* of the one tree */
	const Member *members;
	uint64_t drawn;
	SstreeScan scan;
	uint16_t *halves; /* scratch for a query */
} Probing;

/* A search for one of the members, with no room for a result.  It is good until the next call. */
extern Search ss_probing_search(Probing *probing, SstreeMetric metric);

/* Sets the pack's probed_bytes and its patience. */
extern PoolStatus ss_probe_tree(PoolIndex *index, Pack *pack, const BasisView *basis,
								const Member *members);

#endif
