/*
 * Recognizes the conditions that put a limit on a distance, and derives an index condition from
 * each.  paths.c calls this.
 */
#ifndef PMACCEL_SSTREE_DISTANCE_LIMIT_H
#define PMACCEL_SSTREE_DISTANCE_LIMIT_H

#include "nodes/pathnodes.h"

#include "index/sstree/sstree.h"

/* A distance between an index's key and something else. */
typedef struct DistanceCall
{
	SstreeMetric metric;
	Node *key;
	Node *query;
} DistanceCall;

/* "offset + factor * distance" is at most the limit, or at least that if the factor is negative. */
typedef struct DistanceLimit
{
	DistanceCall distance;
	Node *limit;
	Node *offset; /* NULL for none */
	double factor;
	bool is_bare;      /* the distance itself is compared */
	bool is_one_sided; /* and not by equality */

	/* Row security must judge a row before the condition may be evaluated on it. */
	bool is_guarded;
} DistanceLimit;

/* Is the expression one of the index's distances, with the key on either side? */
extern bool match_distance(IndexOptInfo *index, Node *expression, DistanceCall *call);

extern bool match_distance_limit(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *condition,
								 DistanceLimit *limit);

/* A lossy clause, so the condition stays as a filter.  NULL if the index has no such operator. */
extern IndexClause *make_ball_clause(PlannerInfo *root, IndexOptInfo *index,
									 RestrictInfo *condition, const DistanceLimit *limit);

/* The share of the index's entries within the limit, or a negative number if we cannot tell. */
extern Selectivity estimate_distance_limit(PlannerInfo *root, IndexOptInfo *index,
										   const DistanceLimit *limit);

#endif
