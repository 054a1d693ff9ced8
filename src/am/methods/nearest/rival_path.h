/*
 * Plans the inner child of a Nearest Search, for path.c.
 */
#ifndef PMACCEL_NEAREST_RIVAL_PATH_H
#define PMACCEL_NEAREST_RIVAL_PATH_H

#include "nodes/pathnodes.h"

/* Adds the index scans, of any method, from which a path takes an order by distance. */
extern List *add_ordered_scans(List *scans, Path *path);

/*
 * Takes the relations below and above the ORDER BY, and a path of the second that scans an sstree.
 * Returns a path with the same rows in any order, or NULL if there is none that may run beside it.
 */
extern Path *find_rival(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output, Path *ordered,
						bool has_limit);

#endif
