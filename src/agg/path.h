/*
 * A CBT Aggregate as the planner sees it.
 */
#ifndef PMACCEL_AGG_PATH_H
#define PMACCEL_AGG_PATH_H

#include "nodes/pathnodes.h"

#include "agg/stage.h"

typedef struct Grouping
{
	Stage stage;
	List *clauses; /* SortGroupClause */
	PathTarget *target;
	List *having;
	double groups;
	Path *input;

	/* Derived by make_cbt_path. */
	List *keys;
	List *aggregates;
} Grouping;

typedef struct Estimate
{
	Cost startup;
	Cost total;
	double rows;
	int usual_body;
	double records; /* that the tree will hold in the end */
} Estimate;

/* plan.c.  Returns NULL if the node cannot take this input. */
extern Path *make_cbt_path(PlannerInfo *root, RelOptInfo *relation, Grouping grouping);

/* Counts the nodes planned in this process, so that finish_cbt_plans is called only when needed. */
extern uint64 cbt_plans_made;
extern void finish_cbt_plans(PlannedStmt *statement);

/* cost.c */
extern Estimate estimate_cbt(PlannerInfo *root, const Grouping *grouping);

/* A hash table of so few groups stays in the cache, and there is nothing to gain. */
extern bool are_few_groups(double groups);

/* Whether the node could lose to the best stock path, whatever their costs say. */
extern bool is_a_gamble(PlannerInfo *root, const Grouping *grouping, List *keys, const Path *stock);

#endif
