/*
 * Makes the path of a CBT Aggregate, and from that its plan.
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

/* Cheapest first and otherwise as written, like the stock node: one clause may guard another. */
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

/* A scan that returns its table's rows as they are need not project them. */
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

/* The column of the stage below that holds this aggregate's state. */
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

/* The plan finds the child's columns by their expressions, and could not tell such twins apart. */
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

/* Those that the input has not computed already, as it has under DISTINCT. */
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

Path *
make_cbt_path(PlannerInfo *root, RelOptInfo *relation, Grouping grouping)
{
	CustomPath *path = makeNode(CustomPath);
	Path *input = grouping.input;
	List *operators = NIL;
	List *collations = NIL;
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
		operators = lappend_oid(operators, lfirst_node(SortGroupClause, cell)->eqop);
		collations = lappend_oid(collations, exprCollation((Node *) key));
	}
	if (grouping.target != input->pathtarget)
		grouping.aggregates = find_aggregates(&grouping);
	estimate = estimate_cbt(root, &grouping);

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
	path->custom_private = list_make4(list_make5(makeInteger(grouping.stage), operators, collations,
												 makeInteger(estimate.usual_body),
												 makeFloat(psprintf("%.1f", estimate.records))),
									  grouping.keys, grouping.aggregates, grouping.having);
	return &path->path;
}

/*
 * The planner needs copies of the child's expressions in the scan tuple, but EXPLAIN can print some
 * only in the node that computes them.  So once planning is over they become references.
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

static void
finish_plans(List *plans)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plans)
	{
		Plan *plan = lfirst(cell);

		if (plan == NULL)
			continue;

		/* Rows that are only grouped are not in the order that the planner arranged for. */
		if (IsA(plan, Agg) && is_ours(outerPlan(plan)))
			forget_presorting((Node *) list_make2(plan->targetlist, plan->qual), NULL);
		if (is_ours(plan))
			refer_to_child((CustomScan *) plan);
		else if (IsA(plan, CustomScan))
			finish_plans(((CustomScan *) plan)->custom_plans);
		else if (IsA(plan, Append))
			finish_plans(((Append *) plan)->appendplans);
		else if (IsA(plan, MergeAppend))
			finish_plans(((MergeAppend *) plan)->mergeplans);
		else if (IsA(plan, SubqueryScan))
			finish_plans(list_make1(((SubqueryScan *) plan)->subplan));
		finish_plans(list_make2(outerPlan(plan), innerPlan(plan)));
	}
}

void
finish_cbt_plans(PlannedStmt *statement)
{
	finish_plans(list_make1(statement->planTree));
	finish_plans(statement->subplans);
}
