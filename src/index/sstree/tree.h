/*
 * Writing runs.  Nothing here is flushed, or seen by anyone, before a manifest is revised.
 */
#ifndef PMACCEL_SSTREE_TREE_H
#define PMACCEL_SSTREE_TREE_H

#include "index/sstree/chain.h"
#include "index/sstree/kmeans.h"

typedef struct RunWriter
{
	Run run;
	ChainWriter records;
} RunWriter;

extern PoolStatus ss_run_append(Pool *pool, RunWriter *writer, const IndexEntry *entry,
								PoolOffset *offset);

/* Makes a run of one or more vectors of kind RUN_TREE, whose order it changes. */
extern PoolStatus ss_tree_write(PoolIndex *index, Member *members, uint32_t count,
								uint32_t dimensions, Run *run);

#endif
