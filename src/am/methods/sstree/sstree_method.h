/*
 * The access method sstree, an index for the exact nearest neighbours of a vector.  _PG_init()
 * registers it, and pmaccel_knn() and alter.c ask about its indexes.
 */
#ifndef PMACCEL_SSTREE_METHOD_H
#define PMACCEL_SSTREE_METHOD_H

#include "am/pools/method.h"

#define DIMENSIONS_OPTION "dimensions"

extern const Method sstree_method;

static inline bool
is_sstree_index(Relation index)
{
	return method_of(index) == &sstree_method;
}

/* The option's value, or zero. */
extern uint32 declared_dimensions(Relation index);

/* The parts of the Method that are in scan.c and cost.c. */
extern const struct ScanOps sstree_scan_ops;

extern void sstree_estimate_cost(struct PlannerInfo *root, struct IndexPath *path,
								 double loop_count, Cost *startup_cost, Cost *total_cost,
								 Selectivity *selectivity, double *correlation, double *pages);

#endif
