/*
 * A CBT Aggregate as the planner sees it.  hooks.c describes a Grouping, and plan.c, displaced.c
 * and cost.c turn that into a path.
 */
#ifndef PMACCEL_AGG_PATH_H
#define PMACCEL_AGG_PATH_H

#include "nodes/pathnodes.h"

#include "agg/stage.h"

/* The job of one node. */
typedef struct Grouping
{
	Stage stage;
	List *clauses;      /* SortGroupClause */
	PathTarget *target; /* what the node returns */
	List *having;
	double groups; /* the estimated number */
	Path *input;
	Displaced displaced;
	bool is_forced; /* make a path even where the stock plan is sure to be as good */

	/* Derived by make_cbt_path. */
	List *keys;
	List *aggregates;
	bool uses_fast_paths; /* for all of the aggregates; otherwise for none */
} Grouping;

typedef struct Estimate
{
	Cost startup;
	Cost total;
	double rows;
	TreeSize tree;
	bool table_holds_all; /* the tree is expected to stay empty */
} Estimate;

/* plan.c.  Returns NULL if the node cannot take this input, or should not unless it is forced. */
extern Path *make_cbt_path(PlannerInfo *root, RelOptInfo *relation, Grouping grouping);

/*
 * Counts the nodes planned in this process.  plan_query() walks a finished plan with
 * finish_cbt_plans() only if this has grown.
 */
extern uint64 cbt_plans_made;
extern void finish_cbt_plans(PlannedStmt *statement);

/* displaced.c */

/* Takes a grouped or distinct relation that has only its stock paths. */
extern Displaced find_displaced(PlannerInfo *root, RelOptInfo *relation, UpperRelationKind step);

/* Whether the node can hold to the memory and the temporary space of each plan in "displaced". */
extern bool can_match_displaced(const Grouping *grouping);

/*
 * The bytes that a group table must reckon for each group, however little it needs at first.  Zero
 * means that the node may have no table.  "hashed_bytes" is what HashAggregate reckons.
 */
extern double group_table_entry(const Grouping *grouping, double hashed_bytes);

/* Whether every aggregate has a fast path, and their states are not much wider than the rows. */
extern bool should_use_fast_paths(const Grouping *grouping);

/* cost.c */
extern Estimate estimate_cbt(PlannerInfo *root, const Grouping *grouping);

/* A hash table of so few groups stays in the cache, and there is nothing to gain. */
extern bool are_few_groups(double groups);

/* Whether HashAggregate could be faster than the node, whatever their costs say. */
extern bool may_lose_to_hashing(PlannerInfo *root, const Grouping *grouping, List *keys);

#endif
