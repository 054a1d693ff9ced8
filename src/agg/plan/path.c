/*
 * Makes the path of one CBT Aggregate node, for offer.c.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "agg/plan/path.h"
#include "common/compat.h"
#include "common/equality.h"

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

/* Finds the distinct Aggrefs and GroupingFuncs of the target list and the HAVING clause. */
static void
find_aggregates(Grouping *grouping)
{
	List *found = pull_var_clause((Node *) list_make2(grouping->target->exprs, grouping->having),
								  PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
									  PVC_INCLUDE_PLACEHOLDERS);
	ListCell *cell;

	foreach(cell, found)
	{
		if (IsA(lfirst(cell), Aggref))
			grouping->aggregates = list_append_unique(grouping->aggregates, lfirst(cell));
		else if (IsA(lfirst(cell), GroupingFunc))
			grouping->groupings = list_append_unique(grouping->groupings, lfirst(cell));
	}
}

/*
 * A grouping set makes a key null by its column of the scan tuple.  So each key needs a column of
 * its own that the output really reads, which a constant or the twin of another key has not.
 */
static bool
can_make_keys_null(List *keys)
{
	ListCell *cell;

	foreach(cell, keys)
		if (!contain_var_clause(lfirst(cell)))
			return false;
	return list_length(list_concat_unique(NIL, keys)) == list_length(keys);
}

/* Returns the numbers of the keys that a GROUPING() names, or NIL if the planner dropped one. */
static List *
keys_named(const Grouping *grouping, const GroupingFunc *function)
{
	List *numbers = NIL;
	ListCell *reference;
	ListCell *cell;

	foreach(reference, function->refs)
		foreach(cell, grouping->clauses)
			if (lfirst_node(SortGroupClause, cell)->tleSortGroupRef ==
				(Index) lfirst_int(reference))
				numbers = lappend_int(numbers, foreach_current_index(cell));
	return list_length(numbers) == list_length(function->refs) ? numbers : NIL;
}

bool
complete_grouping(PlannerInfo *root, Grouping *grouping)
{
	Path *input = grouping->input;
	ListCell *cell;

	grouping->keys = grouping->aggregates = grouping->groupings = NIL;
	if (input->param_info != NULL || has_volatile_twins(input->pathtarget))
		return false;
	foreach(cell, grouping->clauses)
	{
		Expr *key = find_key(input->pathtarget, lfirst(cell));

		if (key == NULL ||
			type_hash_splits_equal_values(exprType((Node *) key), exprCollation((Node *) key)))
			return false;
		grouping->keys = lappend(grouping->keys, key);
	}
	if (list_length(grouping->sets) > 1 && !can_make_keys_null(grouping->keys))
		return false;

	/* Under DISTINCT and in STAGE_ROWS, any Aggref is a column that the input has computed. */
	if (grouping->target != NULL)
		find_aggregates(grouping);
	grouping->uses_fast_paths =
		grouping->stage != STAGE_ROWS && should_use_fast_paths(root, grouping);
	foreach(cell, grouping->groupings)
		grouping->uses_fast_paths &= keys_named(grouping, lfirst(cell)) != NIL;
	return true;
}

List *
keys_of_set(List *keys, List *set)
{
	List *chosen = NIL;
	ListCell *cell;

	foreach(cell, set)
		chosen = lappend(chosen, list_nth(keys, lfirst_int(cell)));
	return chosen;
}

/* A GROUPING() has a bit for each of its keys, which is set where the grouping set lacks it. */
static List *
values_of_grouping(const Grouping *grouping, const GroupingFunc *function)
{
	List *numbers = keys_named(grouping, function);
	List *values = NIL;
	ListCell *set;
	ListCell *cell;

	foreach(set, grouping->sets)
	{
		int value = 0;

		foreach(cell, numbers)
			value = value << 1 | !list_member_int(lfirst(set), lfirst_int(cell));
		values = lappend_int(values, value);
	}
	return values;
}

static Float *
float_node(double value)
{
	return makeFloat(psprintf("%.1f", value));
}

/* Makes the plan's custom_private, whose items stage.h names. */
static List *
make_private(const Grouping *grouping, const TreeSize *size)
{
	List *operators = NIL;
	List *collations = NIL;
	List *groupings = NIL;
	List *sizes = list_make5(float_node(size->table_entry), makeInteger(size->usual_body),
							 float_node(size->records), makeInteger(size->side_body),
							 float_node(size->side_records));
	ListCell *cell;

	foreach(cell, grouping->clauses)
		operators = lappend_oid(operators, lfirst_node(SortGroupClause, cell)->eqop);
	foreach(cell, grouping->keys)
		collations = lappend_oid(collations, exprCollation(lfirst(cell)));
	foreach(cell, grouping->groupings)
		groupings = lappend(groupings, values_of_grouping(grouping, lfirst(cell)));
	return list_concat(list_make5(makeInteger(grouping->stage), operators, collations, sizes,
								  makeBoolean(grouping->uses_fast_paths)),
					   list_make5(makeInteger(grouping->displaced), grouping->sets, groupings,
								  makeBoolean(false), makeBoolean(false)));
}

Path *
make_cbt_path(PlannerInfo *root, RelOptInfo *relation, Grouping grouping)
{
	CustomPath *path = makeNode(CustomPath);
	Path *input = grouping.input;
	List *grouping_keys = NIL;
	Estimate estimate;
	ListCell *cell;

	if (!complete_grouping(root, &grouping) ||
		(grouping.stage == STAGE_SHARED && !grouping.uses_fast_paths) ||
		(!grouping.is_forced && !can_match_displaced(root, &grouping)))
		return NULL;
	estimate = estimate_cbt(root, &grouping);

	/* Where the group table holds every group, the node would only imitate HashAggregate. */
	if (estimate.table_holds_all && !grouping.is_forced)
		return NULL;

	path->path.pathtype = T_CustomScan;
	path->path.parent = relation;
	path->path.pathtarget = grouping.target != NULL ? grouping.target : input->pathtarget;
	path->path.parallel_aware = grouping.stage == STAGE_PARTIAL || grouping.stage == STAGE_SHARED;
	path->path.parallel_safe = relation->consider_parallel && input->parallel_safe;
	path->path.parallel_workers = input->parallel_workers;
	path->path.rows = estimate.rows;
	path->path.startup_cost = estimate.startup;
	path->path.total_cost = estimate.total;
	inherit_disabled_nodes(&path->path, input);
	path->methods = &cbt_path_methods;
	path->custom_paths = list_make1(input);
	foreach(cell, grouping.groupings)
		grouping_keys =
			lappend(grouping_keys, keys_of_set(grouping.keys, keys_named(&grouping, lfirst(cell))));
	path->custom_private = list_make5(make_private(&grouping, &estimate.tree), grouping.keys,
									  grouping.aggregates, grouping.groupings, grouping_keys);
	path->custom_private = lappend(path->custom_private, grouping.having);
	return &path->path;
}
