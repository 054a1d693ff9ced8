/*
 * A CBT Aggregate as the planner sees it.  hooks.c and offer.c describe a Grouping, and the other
 * files of this folder turn that into a path and a plan.
 */
#ifndef PMACCEL_AGG_PATH_H
#define PMACCEL_AGG_PATH_H

#include "nodes/pathnodes.h"

#include "agg/records/stage.h"

/* The job of one node. */
typedef struct Grouping
{
	Stage stage;
	List *clauses;      /* SortGroupClause */
	List *sets;         /* for each grouping set, the numbers of its clauses; at least one set */
	PathTarget *target; /* what the node returns; NULL for its input's columns */
	List *having;
	Path *input;
	Displaced displaced;
	bool is_forced; /* make a path even where the stock plan is sure to be as good */

	double groups;        /* as the stock planner estimates them, in all sets */
	double likely_groups; /* see count_likely_groups() */
	double processes;     /* that share the work in STAGE_SHARED; the leader counts as a fraction */

	/* Derived by complete_grouping(). */
	List *keys;
	List *aggregates;
	List *groupings;      /* GroupingFunc */
	bool uses_fast_paths; /* for all of the aggregates; otherwise for none */
} Grouping;

/* A query's grouping step, and the paths found for it. */
typedef struct Offer
{
	PlannerInfo *root;
	UpperRelationKind step;
	RelOptInfo *input; /* NULL for a UNION */
	RelOptInfo *output;
	Grouping whole;
	Path *partial_input; /* NULL if the input cannot be read in parallel */
	List *paths;
	Path *partial_path;
} Offer;

typedef struct Estimate
{
	Cost startup;
	Cost total;
	double rows;
	TreeSize tree;
	bool table_holds_all; /* the tree is expected to stay empty */
} Estimate;

/* The items of a path's custom_private. */
enum
{
	PATH_FOR_PLAN,
	PATH_KEYS,
	PATH_AGGREGATES,
	PATH_GROUPINGS,
	PATH_GROUPING_KEYS, /* for each GROUPING(), its arguments as they are among the keys */
	PATH_HAVING
};

/* offer.c.  Adds to the output relation those shapes of plan that the node can take. */
extern void offer_grouping(Offer *offer);

/* path.c */

/* Returns false if the node cannot take this input. */
extern bool complete_grouping(PlannerInfo *root, Grouping *grouping);

/* Also returns NULL if the node should not take it unless it is forced. */
extern Path *make_cbt_path(PlannerInfo *root, RelOptInfo *relation, Grouping grouping);

/* Returns those of the keys that one grouping set has. */
extern List *keys_of_set(List *keys, List *set);

/* plan.c */
extern const CustomPathMethods cbt_path_methods;

/* If so, no plan can be made of this GROUP BY. */
extern bool reads_more_than_keys(PlannerInfo *root, const Grouping *grouping);

/*
 * Counts the nodes planned in this process.  plan_query() walks a finished plan with
 * finish_cbt_plans() only if this has grown.
 */
extern uint64 cbt_plans_made;

/* finish.c */
extern void finish_cbt_plans(PlannedStmt *statement);

/* displaced.c */

/* Takes a grouped or distinct relation that has only its stock paths. */
extern Displaced find_displaced(PlannerInfo *root, RelOptInfo *relation, UpperRelationKind step);

/* The same for one of those paths. */
extern Displaced displaced_by_path(const Path *path);

/* Whether the node can hold to the memory and the temporary space of each plan in "displaced". */
extern bool can_match_displaced(PlannerInfo *root, const Grouping *grouping);

/*
 * The bytes that a group table must reckon for each group, however little it needs at first.  Zero
 * means that the node may have no table.  "hashed_bytes" is what HashAggregate reckons.
 */
extern double group_table_entry(const Grouping *grouping, double hashed_bytes);

/* widths.c */

/* Whether every aggregate has a fast path, and their states are not much wider than the rows. */
extern bool should_use_fast_paths(PlannerInfo *root, const Grouping *grouping);

/* Whether the records of all grouping sets and Sides together are not much more than the rows. */
extern bool copies_fit_displaced(PlannerInfo *root, const Grouping *grouping);

/* Returns an aggregate for each Side that the fast grouper will have. */
extern List *find_sides(const Grouping *grouping);

extern int width_of(PlannerInfo *root, List *expressions);

/* cost.c */
extern Estimate estimate_cbt(PlannerInfo *root, const Grouping *grouping);

/* estimates.c */

/* Below so many rows, the node saves less than it takes to plan and to start. */
extern bool are_few_rows(double rows);

/* A hash table of so few groups stays in the cache, and only the fast paths can gain on it. */
extern bool are_few_groups(double groups);

/* The groups in all sets, if these keys have so many rows. */
extern double count_groups(PlannerInfo *root, List *keys, List *sets, double rows);

/* The same from only the keys that have statistics. */
extern double count_known_groups(PlannerInfo *root, const Grouping *grouping);

extern double count_likely_groups(PlannerInfo *root, const Grouping *grouping);

static inline Expr *
first_argument(const Aggref *aggref)
{
	return linitial_node(TargetEntry, aggref->args)->expr;
}

#endif
