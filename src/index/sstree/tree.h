/*
 * Writing a tree.  Nothing here is flushed, or seen by anyone, before a manifest is revised.
 */
#ifndef PMACCEL_SSTREE_TREE_H
#define PMACCEL_SSTREE_TREE_H

#include "index/sstree/basis.h"
#include "index/sstree/leaf_fill.h"

/* How far a build has come. */
typedef struct Progress
{
	SstreeProgress report; /* unless NULL */
	void *context;
	uint64_t written;
	uint64_t added;
} Progress;

static inline void
progress_report(const Progress *progress)
{
	if (progress->report != NULL)
		progress->report(progress->context, progress->written, progress->added);
}

/* One or more vectors of kind PACK_TREE, whose order the writing changes.  Halves come as floats.
 */
typedef struct TreePlan
{
	Member *members;
	uint32_t count;
	uint32_t dimensions;
	const BasisView *basis; /* NULL for a plain tree */
	Progress *progress;
	const Pack *placed; /* unless NULL, the members are this pack's records, and stay there */
	const char *base;   /* of the mapping that those members point into */
} TreePlan;

extern PoolStatus ss_tree_write(PoolIndex *index, const TreePlan *plan, Pack *pack);

#endif
