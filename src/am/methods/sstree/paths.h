/*
 * The planner hooks of sstree.  sstree's init() installs them, and sort_key.c, Nearest Search and
 * pmaccel_knn() use the rest.
 */
#ifndef PMACCEL_SSTREE_PATHS_H
#define PMACCEL_SSTREE_PATHS_H

#include "nodes/pathnodes.h"

/* While this is set, no other method's index may give an order: it may be approximate. */
extern bool paths_must_be_exact;

extern bool index_is_sstree(const IndexOptInfo *index);

/*
 * Installs the hooks that lead a query to an sstree index: those that add paths for "WHERE distance
 * < radius" and for "ORDER BY distance, more", and those of implicit_cast.c.
 */
extern void sstree_paths_init(void);

#endif
