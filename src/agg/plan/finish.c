/*
 * Makes the last changes to a plan that has a CBT Aggregate, when plan_query() has it back from
 * set_plan_references().
 */
#include "postgres.h"

#include "jit/jit.h"
#include "nodes/makefuncs.h"

#include "agg/feed/feed.h"
#include "agg/plan/path.h"
#include "common/compat.h"

/*
 * set_plan_references() needs copies of the child's expressions in custom_scan_tlist, to match ours
 * against.  But EXPLAIN can print some expressions, such as a SubPlan or a window function, only in
 * the node that computes them.  So afterwards we replace each copy by a Var that refers to the
 * child's column.
 */
static void
refer_to_child(CustomScan *plan)
{
	int first_grouping = plan_child_columns(plan) + plan_aggregate_count(plan);
	ListCell *cell;

	for (int i = 0; i < plan_child_columns(plan); i++)
	{
		TargetEntry *column = list_nth(plan->custom_scan_tlist, i);

		column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
	}
	for (int i = 0; i < plan_aggregate_count(plan); i++)
	{
		Aggref *aggref = plan_aggregate(plan, i);

		aggref->aggfilter = plan_filter(plan, i);
		if (plan_stage(plan) == STAGE_FINALIZE)
		{
			aggref->aggsplit = AGGSPLIT_FINAL_DESERIAL;
			aggref->args = list_make1(makeTargetEntry(NULL, 1, NULL, false));
		}
		foreach(cell, aggref->args)
			lfirst_node(TargetEntry, cell)->expr =
				list_nth(plan_arguments(plan, i), foreach_current_index(cell));
	}
	foreach(cell, (List *) list_nth(plan->custom_exprs, EXPRESSIONS_GROUPINGS))
	{
		TargetEntry *column =
			list_nth(plan->custom_scan_tlist, first_grouping + foreach_current_index(cell));

		castNode(GroupingFunc, column->expr)->args = lfirst(cell);
	}
}

static bool
is_ours(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &cbt_scan_methods;
}

/* Some of the list's items may be NULL. */
static List *
plans_below(Plan *plan)
{
	List *children = list_make2(outerPlan(plan), innerPlan(plan));

	if (IsA(plan, CustomScan))
		return list_concat(children, ((CustomScan *) plan)->custom_plans);
	if (IsA(plan, Append))
		return ((Append *) plan)->appendplans;
	if (IsA(plan, MergeAppend))
		return ((MergeAppend *) plan)->mergeplans;
	if (IsA(plan, SubqueryScan))
		return list_make1(((SubqueryScan *) plan)->subplan);
	return children;
}

/*
 * Returns "settled" and the parameters that this plan sets for those below it.  An InitPlan's stay
 * the same unless this plan is itself correlated.  A Gather's changes only when its parallel scans
 * start again, and then no groups can be kept.
 */
static Bitmapset *
add_settled_parameters(const Plan *plan, const Bitmapset *settled)
{
	Bitmapset *all = bms_copy(settled);
	int rescan = IsA(plan, Gather)        ? ((const Gather *) plan)->rescan_param
				 : IsA(plan, GatherMerge) ? ((const GatherMerge *) plan)->rescan_param
										  : -1;
	ListCell *init_plan;
	ListCell *cell;

	foreach(init_plan, plan->initPlan)
		foreach(cell, lfirst_node(SubPlan, init_plan)->setParam)
			all = bms_add_member(all, lfirst_int(cell));
	return rescan >= 0 ? bms_add_member(all, rescan) : all;
}

/* Returns the cost of what the node does without evaluating an expression of the plan. */
static Cost
finish_node(CustomScan *plan, bool may_rescan)
{
	Plan *base = &plan->scan.plan;

	refer_to_child(plan);
	boolVal(list_nth(plan->custom_private, PRIVATE_MAY_RESCAN)) =
		may_rescan && !base->parallel_aware;

	/* A node that is parallel aware always depends on one parameter, which is its Gather's. */
	boolVal(list_nth(plan->custom_private, PRIVATE_HAS_FIXED_INPUT)) =
		!may_rescan || bms_num_members(base->extParam) <= 1;
	return plan_flag(plan, PRIVATE_USES_FAST_PATHS) && feed_can_read_pages(plan)
			   ? base->startup_cost
			   : 0;
}

/*
 * Returns the sum of what finish_node() does.
 *
 * "is_correlated" says that one of the plans above these depends on an outer parameter.  Those in
 * "settled" do not count, because they cause no rescan.
 */
static Cost
finish_plans(List *plans, bool is_correlated, const Bitmapset *settled)
{
	Cost uncompiled = 0;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plans)
	{
		Plan *plan = lfirst(cell);
		bool may_rescan;

		if (plan == NULL)
			continue;
		may_rescan = is_correlated || !bms_is_subset(plan->extParam, settled);

		/*
		 * From 16 on, the planner tells aggregates with ORDER BY or DISTINCT that a sorted Agg's
		 * input is in their order.  Our rows are only grouped, so they must sort for themselves.
		 */
		if (IsA(plan, Agg) && is_ours(outerPlan(plan)))
			forget_presorting((Node *) list_make2(plan->targetlist, plan->qual), NULL);
		if (is_ours(plan))
			uncompiled += finish_node((CustomScan *) plan, may_rescan);
		uncompiled +=
			finish_plans(plans_below(plan), may_rescan, add_settled_parameters(plan, settled));
	}
	return uncompiled;
}

/*
 * The planner has turned JIT on by the cost of the whole plan.  But compiling gains nothing for a
 * scan whose pages the node reads, and loading LLVM into each worker takes as long as grouping a
 * million rows.  So we decide again, by the cost of the rest.
 */
void
finish_cbt_plans(PlannedStmt *statement)
{
	Cost uncompiled =
		finish_plans(lcons(statement->planTree, list_copy(statement->subplans)), false, NULL);
	Cost rest = statement->planTree->total_cost - uncompiled;

	if (uncompiled == 0)
		return;
	if (rest <= jit_above_cost)
		statement->jitFlags = PGJIT_NONE;
	if (rest <= jit_optimize_above_cost)
		statement->jitFlags &= ~PGJIT_OPT3;
	if (rest <= jit_inline_above_cost)
		statement->jitFlags &= ~PGJIT_INLINE;
}
