/*
 * The planner's estimate for a scan of b3tree or buckethash.  Each method's amcostestimate calls it
 * with constants of its own.
 */
#ifndef PMACCEL_ORDERED_COST_H
#define PMACCEL_ORDERED_COST_H

#include "nodes/pathnodes.h"

/* What it takes to get to the first entry, in units of cpu_operator_cost. */
typedef struct SearchEffort
{
	double for_one_key;
	double for_a_range;
	double for_each_doubling; /* of the index's size */
} SearchEffort;

/* The other arguments are amcostestimate's. */
extern void estimate_key_scan(const SearchEffort *effort, PlannerInfo *root, IndexPath *path,
							  double loop_count, Cost *startup, Cost *total,
							  Selectivity *selectivity, double *correlation, double *pages);

#endif
