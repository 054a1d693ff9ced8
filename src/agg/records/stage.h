/*
 * What plan.c tells the executor's side (node.c and the two groupers) about a CBT Aggregate node,
 * in the fields of its CustomScan.
 *
 * The node's scan tuple holds the child's columns, the aggregates' results and any GROUPING()s. The
 * target list, the HAVING clause and custom_exprs all refer to that tuple.  But custom_exprs refer
 * only to its first part, so the node evaluates them directly on the child's slot, without copying
 * the row.
 */
#ifndef PMACCEL_AGG_STAGE_H
#define PMACCEL_AGG_STAGE_H

#include "miscadmin.h"
#include "nodes/extensible.h"
#include "optimizer/optimizer.h"

#define CBT_NODE_NAME "CBT Aggregate"

typedef enum Stage
{
	STAGE_WHOLE,    /* rows in, results out */
	STAGE_SHARED,   /* the same, by all processes of a parallel plan together */
	STAGE_PARTIAL,  /* rows in, states out */
	STAGE_FINALIZE, /* states in, results out */
	STAGE_ROWS      /* rows in, the same rows out with each group's side by side */
} Stage;

/*
 * How the stock plan that the node displaces holds the groups.  Several flags are set if it treats
 * its partitions differently, or if the planner had yet to choose between several plans.
 */
typedef int Displaced;
#define DISPLACED_HASH 0x1   /* in a hash table */
#define DISPLACED_SORT 0x2   /* by sorting the rows */
#define DISPLACED_STREAM 0x4 /* not at all, since the rows arrive in order */

/* The items of custom_exprs. */
enum
{
	EXPRESSIONS_KEYS,
	EXPRESSIONS_ARGUMENTS, /* a list for each aggregate; when finalizing, of its one state */
	EXPRESSIONS_FILTERS,   /* for each aggregate, an expression or NULL */
	EXPRESSIONS_GROUPINGS  /* the arguments of each GROUPING(), for EXPLAIN */
};

/* The items of custom_private. */
enum
{
	PRIVATE_STAGE,
	PRIVATE_OPERATORS,       /* each key's equality operator */
	PRIVATE_COLLATIONS,      /* each key's collation */
	PRIVATE_TREE_SIZE,       /* a list of the members of TreeSize */
	PRIVATE_USES_FAST_PATHS, /* Boolean; see should_use_fast_paths() */
	PRIVATE_DISPLACED,       /* Integer */
	PRIVATE_SETS,            /* for each grouping set, the numbers of its keys; at least one set */
	PRIVATE_GROUPINGS,       /* for each GROUPING(), its value in each set */
	PRIVATE_MAY_RESCAN, /* Boolean: the node is part of a plan that depends on an outer parameter */
	PRIVATE_HAS_FIXED_INPUT /* Boolean: no rescan of the Gather above can change the node's input */
};

/* What the planner expects the tree to hold. */
typedef struct TreeSize
{
	double table_entry; /* see group_table_entry(); zero if no group table comes first */
	int usual_body;     /* bytes of a record's values that are passed by reference */
	double records;

	/* For the largest tree of distinct values or of a percentile's: the value's bytes, and so on.
	 */
	int side_body;
	double side_records;
} TreeSize;

/*
 * A group table takes all the memory that HashAggregate would, so a tree behind one gets only this
 * fraction more.
 */
#define OVERFLOW_MEMORY_DIVISOR 4
#define MIN_OVERFLOW_MEMORY ((size_t) 64 << 10)

static inline size_t
tree_memory_limit(const TreeSize *size)
{
	size_t limit = get_hash_memory_limit();

	if (size->table_entry == 0)
		return limit;
	return Max(limit / OVERFLOW_MEMORY_DIVISOR, MIN_OVERFLOW_MEMORY);
}

extern const CustomScanMethods cbt_scan_methods;

static inline Stage
plan_stage(const CustomScan *plan)
{
	return intVal(list_nth(plan->custom_private, PRIVATE_STAGE));
}

static inline TreeSize
plan_tree_size(const CustomScan *plan)
{
	List *members = list_nth(plan->custom_private, PRIVATE_TREE_SIZE);

	return (TreeSize){floatVal(linitial(members)), intVal(lsecond(members)),
					  floatVal(lthird(members)), intVal(lfourth(members)),
					  floatVal(llast(members))};
}

static inline Displaced
plan_displaced(const CustomScan *plan)
{
	return intVal(list_nth(plan->custom_private, PRIVATE_DISPLACED));
}

static inline bool
plan_flag(const CustomScan *plan, int item)
{
	return boolVal(list_nth(plan->custom_private, item));
}

static inline int
plan_aggregate_count(const CustomScan *plan)
{
	return list_length(list_nth(plan->custom_exprs, EXPRESSIONS_ARGUMENTS));
}

static inline int
plan_child_columns(const CustomScan *plan)
{
	return list_length(plan->custom_scan_tlist) - plan_aggregate_count(plan) -
		   list_length(list_nth(plan->custom_private, PRIVATE_GROUPINGS));
}

/*
 * Whether finish_cbt_plans() has seen this node.  If not, an Agg above a STAGE_ROWS node might take
 * its input to be sorted, and give wrong results.
 */
static inline bool
plan_is_finished(const CustomScan *plan)
{
	Expr *first = linitial_node(TargetEntry, plan->custom_scan_tlist)->expr;

	return IsA(first, Var) && ((Var *) first)->varno == OUTER_VAR;
}

static inline Aggref *
plan_aggregate(const CustomScan *plan, int number)
{
	int column = plan_child_columns(plan) + number;

	return castNode(Aggref, list_nth_node(TargetEntry, plan->custom_scan_tlist, column)->expr);
}

static inline List *
plan_arguments(const CustomScan *plan, int number)
{
	return list_nth(list_nth(plan->custom_exprs, EXPRESSIONS_ARGUMENTS), number);
}

static inline Expr *
plan_filter(const CustomScan *plan, int number)
{
	return list_nth(list_nth(plan->custom_exprs, EXPRESSIONS_FILTERS), number);
}

/* The child's columns that the expressions read outside any aggregate, counted from 1. */
static inline Bitmapset *
plan_columns_read(const CustomScan *plan, List *expressions)
{
	List *reads = pull_var_clause((Node *) expressions, 0);
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, reads)
		if (lfirst_node(Var, cell)->varattno <= plan_child_columns(plan))
			columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno);
	return columns;
}

#endif
