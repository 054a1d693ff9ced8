/*
 * What the planner tells the executor about a CBT Aggregate node.
 *
 * The node's scan tuple holds the child's columns and then the aggregates.  Its target list, its
 * HAVING clause and its custom_exprs all refer to that, but custom_exprs only to the child's
 * columns, so they are evaluated straight on the child's rows.
 */
#ifndef PMACCEL_AGG_STAGE_H
#define PMACCEL_AGG_STAGE_H

#include "nodes/extensible.h"

#define CBT_NODE_NAME "CBT Aggregate"

typedef enum Stage
{
	STAGE_WHOLE,    /* rows in, results out */
	STAGE_PARTIAL,  /* rows in, states out */
	STAGE_FINALIZE, /* states in, results out */
	STAGE_ROWS      /* rows in, the same rows out with each group's side by side */
} Stage;

/* The items of custom_exprs. */
enum
{
	EXPRESSIONS_KEYS,
	EXPRESSIONS_ARGUMENTS, /* a list for each aggregate; when finalizing, of its one state */
	EXPRESSIONS_FILTERS    /* for each aggregate, an expression or NULL */
};

/* The items of custom_private. */
enum
{
	PRIVATE_STAGE,
	PRIVATE_OPERATORS,
	PRIVATE_COLLATIONS,
	PRIVATE_USUAL_BODY,
	PRIVATE_EXPECTED_RECORDS
};

extern const CustomScanMethods cbt_scan_methods;

static inline Stage
plan_stage(const CustomScan *plan)
{
	return intVal(list_nth(plan->custom_private, PRIVATE_STAGE));
}

static inline int
plan_child_columns(const CustomScan *plan)
{
	return list_length(plan->custom_scan_tlist) -
		   list_length(list_nth(plan->custom_exprs, EXPRESSIONS_ARGUMENTS));
}

/* Whether finish_cbt_plans has been here, without which an Agg above might not sort. */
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

#endif
