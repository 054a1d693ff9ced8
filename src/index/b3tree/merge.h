/*
 * Merging of sparse pages.  Private to this folder.
 */
#ifndef PMACCEL_B3TREE_MERGE_H
#define PMACCEL_B3TREE_MERGE_H

#include "index/b3tree/change.h"

typedef enum MergeOutcome
{
	MERGE_NOTHING,  /* the page has no children worth merging, or writers got to them first */
	MERGE_MADE,     /* which retires the page */
	MERGE_OVERTAKEN /* a page on the path was retired by someone else */
} MergeOutcome;

/* Pages merge if the result is no fuller than a build would make it. */
static inline uint32_t
merge_limit(const Tree *tree)
{
	return page_capacity(tree) * B3_DEFAULT_FILL_PERCENT / 100;
}

/* Merges the first group of adjacent sparse children of the path's page at a level. */
extern PoolStatus merge_some_children(const Tree *tree, const Path *path, int level,
									  MergeOutcome *outcome);

/* Drops roots that have a single child. */
extern PoolStatus merge_lower_root(const Tree *tree);

#endif
