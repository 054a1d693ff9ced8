/*
 * Makes the path of a CBT Aggregate for hooks.c, and the CustomScan plan when the planner has
 * chosen that path.  finish_cbt_plans() makes the last changes, after set_plan_references().
 *
 * stage.h describes the plan that results.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"

#include "agg/path.h"
#include "common/compat.h"

/* The items of a path's custom_private. */
enum
{
	PATH_FOR_PLAN,
	PATH_KEYS,
	PATH_AGGREGATES,
	PATH_HAVING
};

uint64 cbt_plans_made = 0;

/*
 * Orders the HAVING clauses as order_qual_clauses() does for a stock Agg: the cheapest first, and
 * otherwise as written.  The order matters because one clause may keep another from failing.
 */
static List *
order_clauses(PlannerInfo *root, List *clauses)
{
	Cost *costs = palloc(list_length(clauses) * sizeof(Cost));
	List *ordered = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		int place = list_length(ordered);
		QualCost cost;

		cost_qual_eval_node(&cost, lfirst(cell), root);
		for (; place > 0 && costs[place - 1] > cost.per_tuple; place--)
			costs[place] = costs[place - 1];
		costs[place] = cost.per_tuple;
		ordered = list_insert_nth(ordered, place, lfirst(cell));
	}
	return ordered;
}

/*
 * Gives a SeqScan its physical target list, so that it returns heap tuples without projecting them.
 * create_plan() does this for the child of a stock Agg, but asks the child of a CustomPath for an
 * exact list.
 */
static void
avoid_projection(PlannerInfo *root, Plan *child)
{
	List *whole_row;
	ListCell *cell;

	if (!IsA(child, SeqScan))
		return;
	whole_row = build_physical_tlist(root, find_base_rel(root, (int) ((Scan *) child)->scanrelid));
	foreach(cell, child->targetlist)
		if (tlist_member(lfirst_node(TargetEntry, cell)->expr, whole_row) == NULL)
			return;
	if (whole_row != NIL)
		child->targetlist = whole_row;
}

/* Returns the Aggref by which the partial stage below us labels this aggregate's state. */
static Aggref *
partial_form(Aggref *aggref)
{
	Aggref *partial = copyObject(aggref);

	mark_partial_aggref(partial, AGGSPLIT_INITIAL_SERIAL);
	return partial;
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *target, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	Plan *child = linitial(children);
	List *columns;
	List *arguments = NIL;
	List *filters = NIL;
	ListCell *cell;

	plan->methods = &cbt_scan_methods;
	plan->custom_private = list_nth(path->custom_private, PATH_FOR_PLAN);
	plan->scan.plan.targetlist = target;
	plan->scan.plan.qual = order_clauses(root, list_nth(path->custom_private, PATH_HAVING));
	outerPlan(plan) = child;
	avoid_projection(root, child);
	columns = get_tlist_exprs(child->targetlist, true);
	foreach(cell, (List *) list_nth(path->custom_private, PATH_AGGREGATES))
	{
		Aggref *aggref = lfirst(cell);
		bool finalizes = plan_stage(plan) == STAGE_FINALIZE;

		columns = lappend(columns, aggref);
		arguments = lappend(arguments, finalizes ? list_make1(partial_form(aggref))
												 : get_tlist_exprs(aggref->args, true));
		filters = lappend(filters, finalizes ? NULL : aggref->aggfilter);
	}
	foreach(cell, columns)
		plan->custom_scan_tlist = lappend(
			plan->custom_scan_tlist, makeTargetEntry(copyObject(lfirst(cell)),
													 foreach_current_index(cell) + 1, NULL, false));
	plan->custom_exprs = list_make3(list_nth(path->custom_private, PATH_KEYS), arguments, filters);
	cbt_plans_made++;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = CBT_NODE_NAME,
											   .PlanCustomPath = make_plan};

static Expr *
find_key(const PathTarget *input, const SortGroupClause *clause)
{
	ListCell *cell;

	foreach(cell, input->exprs)
		if (get_pathtarget_sortgroupref(input, foreach_current_index(cell)) ==
			clause->tleSortGroupRef)
			return lfirst(cell);
	return NULL;
}

/*
 * set_plan_references() matches our expressions to the child's columns by equal().  Two columns
 * with the same volatile expression hold different values, but both references would go to the
 * first.
 */
static bool
has_volatile_twins(const PathTarget *input)
{
	List *volatiles = NIL;
	ListCell *cell;

	foreach(cell, input->exprs)
	{
		if (list_member(volatiles, lfirst(cell)))
			return true;
		if (contain_volatile_functions(lfirst(cell)))
			volatiles = lappend(volatiles, lfirst(cell));
	}
	return false;
}

/* Returns the distinct Aggrefs of the target list and the HAVING clause. */
static List *
find_aggregates(const Grouping *grouping)
{
	List *found = pull_var_clause((Node *) list_make2(grouping->target->exprs, grouping->having),
								  PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
									  PVC_INCLUDE_PLACEHOLDERS);
	List *aggregates = NIL;
	ListCell *cell;

	foreach(cell, found)
		if (IsA(lfirst(cell), Aggref))
			aggregates = list_append_unique(aggregates, lfirst(cell));
	return aggregates;
}

/* Makes the plan's custom_private, whose items stage.h names. */
static List *
make_private(const Grouping *grouping, const TreeSize *size)
{
	List *operators = NIL;
	List *collations = NIL;
	List *items;
	ListCell *cell;

	foreach(cell, grouping->clauses)
		operators = lappend_oid(operators, lfirst_node(SortGroupClause, cell)->eqop);
	foreach(cell, grouping->keys)
		collations = lappend_oid(collations, exprCollation(lfirst(cell)));
	items = list_make5(makeInteger(grouping->stage), operators, collations,
					   list_make3(makeFloat(psprintf("%.1f", size->table_entry)),
								  makeInteger(size->usual_body),
								  makeFloat(psprintf("%.1f", size->records))),
					   makeBoolean(grouping->uses_fast_paths));
	return list_concat(items, list_make2(makeInteger(grouping->displaced), makeBoolean(false)));
}

Path *
make_cbt_path(PlannerInfo *root, RelOptInfo *relation, Grouping grouping)
{
	CustomPath *path = makeNode(CustomPath);
	Path *input = grouping.input;
	Estimate estimate;
	ListCell *cell;

	if (input->param_info != NULL || has_volatile_twins(input->pathtarget))
		return NULL;
	foreach(cell, grouping.clauses)
	{
		Expr *key = find_key(input->pathtarget, lfirst(cell));

		if (key == NULL)
			return NULL;
		grouping.keys = lappend(grouping.keys, key);
	}

	/* Under DISTINCT and in STAGE_ROWS, any Aggref is a column that the input has computed. */
	if (grouping.target != input->pathtarget)
		grouping.aggregates = find_aggregates(&grouping);
	if (!grouping.is_forced && !can_match_displaced(&grouping))
		return NULL;
	grouping.uses_fast_paths = should_use_fast_paths(&grouping);
	estimate = estimate_cbt(root, &grouping);

	/* Where the group table holds every group, the node would only imitate HashAggregate. */
	if (estimate.table_holds_all && !grouping.is_forced)
		return NULL;

	path->path.pathtype = T_CustomScan;
	path->path.parent = relation;
	path->path.pathtarget = grouping.target;
	path->path.parallel_aware = grouping.stage == STAGE_PARTIAL;
	path->path.parallel_safe = relation->consider_parallel && input->parallel_safe;
	path->path.parallel_workers = input->parallel_workers;
	path->path.rows = estimate.rows;
	path->path.startup_cost = estimate.startup;
	path->path.total_cost = estimate.total;
	inherit_disabled_nodes(&path->path, input);
	path->methods = &path_methods;
	path->custom_paths = list_make1(input);
	path->custom_private = list_make4(make_private(&grouping, &estimate.tree), grouping.keys,
									  grouping.aggregates, grouping.having);
	return &path->path;
}

/*
 * set_plan_references() needs copies of the child's expressions in custom_scan_tlist, to match ours
 * against.  But EXPLAIN can print some expressions, such as a SubPlan or a window function, only in
 * the node that computes them.  So afterwards we replace each copy by a Var that refers to the
 * child's column.
 */
static void
refer_to_child(CustomScan *plan)
{
	List *arguments = list_nth(plan->custom_exprs, EXPRESSIONS_ARGUMENTS);
	List *filters = list_nth(plan->custom_exprs, EXPRESSIONS_FILTERS);

	for (int i = 0; i < plan_child_columns(plan); i++)
	{
		TargetEntry *column = list_nth(plan->custom_scan_tlist, i);

		column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
	}
	for (int i = 0; i < list_length(arguments); i++)
	{
		Aggref *aggref = plan_aggregate(plan, i);
		ListCell *cell;

		aggref->aggfilter = list_nth(filters, i);
		aggref->args = NIL;
		foreach(cell, (List *) list_nth(arguments, i))
			aggref->args =
				lappend(aggref->args, makeTargetEntry(lfirst(cell), foreach_current_index(cell) + 1,
													  NULL, false));
		if (plan_stage(plan) == STAGE_FINALIZE)
			aggref->aggsplit = AGGSPLIT_FINAL_DESERIAL;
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

/*
 * "is_correlated" says that one of the plans above these depends on an outer parameter.  Those in
 * "settled" do not count, because they cause no rescan.
 */
static void
finish_plans(List *plans, bool is_correlated, const Bitmapset *settled)
{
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
		{
			refer_to_child((CustomScan *) plan);
			boolVal(list_nth(((CustomScan *) plan)->custom_private, PRIVATE_MAY_RESCAN)) =
				may_rescan && !plan->parallel_aware;
		}
		finish_plans(plans_below(plan), may_rescan, add_settled_parameters(plan, settled));
	}
}

void
finish_cbt_plans(PlannedStmt *statement)
{
	finish_plans(lcons(statement->planTree, list_copy(statement->subplans)), false, NULL);
}
