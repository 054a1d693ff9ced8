/*
 * The planner hooks of sstree.  sstree's init() installs them, and sort_key.c and pmaccel_knn() use
 * the rest.
 */
#ifndef PMACCEL_SSTREE_PATHS_H
#define PMACCEL_SSTREE_PATHS_H

#include "nodes/pathnodes.h"

#include "index/sstree/sstree.h"

/* A distance between an index's key and something else. */
typedef struct DistanceCall
{
	SstreeMetric metric;
	Node *key;
	Node *query;
} DistanceCall;

/* While this is set, no other method's index may give an order: it may be approximate. */
extern bool paths_must_be_exact;

extern bool index_is_sstree(const IndexOptInfo *index);

/* Is the expression one of the index's distances, with the key on either side? */
extern bool match_distance(IndexOptInfo *index, Node *expression, DistanceCall *call);

/*
 * Installs the hooks that lead a query to an sstree index: those that add paths for "WHERE distance
 * < radius" and for "ORDER BY distance, more", and those of implicit_cast.c.
 */
extern void sstree_paths_init(void);

#endif
