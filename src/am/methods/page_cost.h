/*
 * What the planner pays for the pages of a pool.  The methods' amcostestimate functions call this.
 *
 * PostgreSQL prices every page as if it might have to come from disk.  Of a pool we can ask the
 * kernel, so a plan that reads much of one is cheap while it is in memory, and dear while it is
 * not.
 */
#ifndef PMACCEL_PAGE_COST_H
#define PMACCEL_PAGE_COST_H

#include "nodes/pathnodes.h"

/*
 * The cost of one of "loops" executions, each of which makes "scans" searches of so many scattered
 * pages.  Later ones find some of their pages cached.
 */
extern Cost scattered_pages_cost(PlannerInfo *root, const IndexOptInfo *index, double pages,
								 double scans, double loops);

/* The cost of one pass over all pages. */
extern Cost whole_pool_cost(const IndexOptInfo *index);

#endif
