/*
 * Makes the CustomScan plan when the planner has chosen a path of CBT Aggregate.  finish.c makes
 * the last changes, after set_plan_references().
 *
 * records/stage.h describes the plan that results.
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

#include "agg/plan/path.h"
#include "common/compat.h"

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

/* The keys, and the form in which the target list and HAVING have each. */
typedef struct Labels
{
	PlannerInfo *root;
	List *keys;
	List *forms;
	Bitmapset *found; /* the keys that have been met */
} Labels;

/*
 * A tree walker that stops at a key which it has already met in another form, or at a column that
 * is outside any key and does not depend on a primary key.
 */
static bool
find_forms(Node *node, void *context)
{
	Labels *labels = context;
	Node *unmarked;
	ListCell *cell;

	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc))
		return false;
	unmarked = without_grouping_marks(labels->root, node);
	foreach(cell, labels->keys)
	{
		int number = foreach_current_index(cell);

		if (!equal(lfirst(cell), unmarked))
			continue;
		if (bms_is_member(number, labels->found))
			return !equal(node, list_nth(labels->forms, number));
		labels->found = bms_add_member(labels->found, number);
		lfirst(list_nth_cell(labels->forms, number)) = node;
		return false;
	}
	if (IsA(node, Var))
		return labels->root->parse->constraintDeps == NIL || !equal(node, unmarked);
	return IsA(node, PlaceHolderVar) || expression_tree_walker(node, find_forms, labels);
}

/*
 * Under grouping sets, the target list and HAVING must read each key from our one column for it.
 * But the planner may simplify an expression of one key into the double of another, with other
 * marks than that key has.  Each mention of a key may get a plan of its own for a subquery in it,
 * or on 18 a PlaceHolderVar of its own.  And below a window the planner asks for a key's columns.
 */
bool
reads_more_than_keys(PlannerInfo *root, const Grouping *grouping)
{
	Labels labels = {root, grouping->keys, list_copy(grouping->keys), NULL};

	return root->parse->groupingSets != NIL &&
		   find_forms((Node *) list_make2(grouping->target->exprs, grouping->having), &labels);
}

/*
 * From 18 on, a key that a grouping set can make null is marked so in the target list and in
 * HAVING, and no longer equal() to the child's column.  set_plan_references() removes the marks for
 * an Agg, and not for us.  So this mutator gives the key that form in our other expressions too.
 */
static Node *
with_marked_keys(Node *node, void *context)
{
	Labels *labels = context;
	ListCell *key;
	ListCell *form;

	forboth(key, labels->keys, form, labels->forms)
		if (equal(node, lfirst(key)))
			return copyObject(lfirst(form));
	return expression_tree_mutator(node, with_marked_keys, labels);
}

/* Returns the plan's custom_exprs. */
static List *
list_expressions(const CustomPath *path, Stage stage)
{
	List *arguments = NIL;
	List *filters = NIL;
	ListCell *cell;

	foreach(cell, (List *) list_nth(path->custom_private, PATH_AGGREGATES))
	{
		Aggref *aggref = lfirst(cell);
		bool finalizes = stage == STAGE_FINALIZE;

		arguments = lappend(arguments, finalizes ? list_make1(partial_form(aggref))
												 : get_tlist_exprs(aggref->args, true));
		filters = lappend(filters, finalizes ? NULL : aggref->aggfilter);
	}
	return list_make4(list_nth(path->custom_private, PATH_KEYS), arguments, filters,
					  list_nth(path->custom_private, PATH_GROUPING_KEYS));
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *target, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	Plan *child = linitial(children);
	List *columns;
	ListCell *cell;

	plan->methods = &cbt_scan_methods;
	plan->custom_private = list_nth(path->custom_private, PATH_FOR_PLAN);
	plan->custom_exprs = list_expressions(path, plan_stage(plan));
	plan->scan.plan.targetlist = target;
	plan->scan.plan.qual = order_clauses(root, list_nth(path->custom_private, PATH_HAVING));
	outerPlan(plan) = child;
	avoid_projection(root, child);
	columns = get_tlist_exprs(child->targetlist, true);
	if (root->parse->groupingSets != NIL)
	{
		List *keys = list_nth(path->custom_private, PATH_KEYS);
		Labels labels = {root, keys, list_copy(keys), NULL};

		find_forms((Node *) list_make2(target, plan->scan.plan.qual), &labels);
		columns = (List *) with_marked_keys((Node *) columns, &labels);
		plan->custom_exprs = (List *) with_marked_keys((Node *) plan->custom_exprs, &labels);
	}
	columns = list_concat(columns, list_nth(path->custom_private, PATH_AGGREGATES));
	columns = list_concat(columns, list_nth(path->custom_private, PATH_GROUPINGS));
	foreach(cell, columns)
		plan->custom_scan_tlist = lappend(
			plan->custom_scan_tlist, makeTargetEntry(copyObject(lfirst(cell)),
													 foreach_current_index(cell) + 1, NULL, false));
	cbt_plans_made++;
	return &plan->scan.plan;
}

const CustomPathMethods cbt_path_methods = {.CustomName = CBT_NODE_NAME,
											.PlanCustomPath = make_plan};
