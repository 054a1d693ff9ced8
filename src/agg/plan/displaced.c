/*
 * Keeps CBT Aggregate from needing much more memory or temporary space than the stock plan that it
 * would displace.  offer.c asks how that plan holds its groups, and path.c and cost.c ask what the
 * node may therefore do.
 */
#include "postgres.h"

#include <float.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "agg/plan/path.h"
#include "agg/records/catalog.h"

/* add_path() takes costs within this factor for equal, and may then keep either path. */
#define COST_FUZZ 1.01

/*
 * The sort that an ordered path saves may come after a join or an Append, and so have more rows
 * than our groups.  We allow for one that costs this many times as much.
 */
#define LATER_SORT_FACTOR 4

/* Returns NIL at a scan or a join. */
static List *
paths_below(const Path *path)
{
	switch (nodeTag(path))
	{
		case T_AggPath:
			return list_make1(((const AggPath *) path)->subpath);
		case T_AppendPath:
			return ((const AppendPath *) path)->subpaths;
		case T_MergeAppendPath:
			return ((const MergeAppendPath *) path)->subpaths;
		case T_GatherMergePath:
			return list_make1(((const GatherMergePath *) path)->subpath);
		case T_GatherPath:
			return list_make1(((const GatherPath *) path)->subpath);
		case T_GroupPath:
			return list_make1(((const GroupPath *) path)->subpath);
		case T_IncrementalSortPath:
		case T_SortPath:
			return list_make1(((const SortPath *) path)->subpath);
		case T_ProjectionPath:
			return list_make1(((const ProjectionPath *) path)->subpath);
		case T_UpperUniquePath:
			return list_make1(((const UpperUniquePath *) path)->subpath);
		default:
			return NIL;
	}
}

/* The first chain of sets that is not hashed reads the input's order, and each other one sorts. */
static Displaced
classify_sets(const GroupingSetsPath *path)
{
	Displaced displaced = 0;
	bool is_first = true;
	ListCell *cell;

	foreach(cell, path->rollups)
	{
		RollupData *rollup = lfirst(cell);

		if (rollup->is_hashed)
			displaced |= DISPLACED_HASH;
		else if (rollup->groupClause != NIL)
		{
			displaced |= is_first ? displaced_by_path(path->subpath) : DISPLACED_SORT;
			is_first = false;
		}
	}
	return displaced != 0 ? displaced : DISPLACED_SORT;
}

/* "otherwise" is the answer for a branch that has neither a hash table nor a sort. */
static Displaced
classify_path(const Path *path, Displaced otherwise)
{
	Displaced displaced = 0;
	ListCell *cell;

	check_stack_depth();
	if (IsA(path, AggPath) && ((const AggPath *) path)->aggstrategy == AGG_HASHED)
		return DISPLACED_HASH;
	if (IsA(path, GroupingSetsPath))
		return classify_sets((const GroupingSetsPath *) path);

	/* We displace an Agg without keys only if it sorts for itself, unless its input is in order. */
	if (IsA(path, AggPath) && ((const AggPath *) path)->aggstrategy == AGG_PLAIN &&
		((const AggPath *) path)->subpath->pathkeys == NIL)
		return DISPLACED_SORT;
	if (IsA(path, SortPath))
		otherwise = DISPLACED_SORT;
	foreach(cell, paths_below(path))
		displaced |= classify_path(lfirst(cell), otherwise);
	return displaced != 0 ? displaced : otherwise;
}

Displaced
displaced_by_path(const Path *path)
{
	return classify_path(path, DISPLACED_STREAM);
}

/* Whether the planner might take "path" over "other", to get this fraction of their rows. */
static bool
may_win(Path *path, const Path *other, double fraction)
{
	Path bound = *other;

	bound.startup_cost *= COST_FUZZ;
	bound.total_cost *= COST_FUZZ;
	return compare_fractional_path_costs(path, &bound, fraction) <= 0;
}

/*
 * Adds the sort that create_ordered_paths() would.  Under a constant LIMIT that sort keeps only the
 * first rows.  root->limit_tuples does not say how many, since it is -1 in a query that groups.
 */
static Path *
add_final_sort(PlannerInfo *root, RelOptInfo *relation, Path *path)
{
	List *order = root->sort_pathkeys;
	bool has_limit = root->parse->limitCount != NULL && root->tuple_fraction >= 1;
	double limit = has_limit ? root->tuple_fraction : -1;
	int presorted;

	if (pathkeys_count_contained_in(order, path->pathkeys, &presorted))
		return path;
	if (presorted > 0 && enable_incremental_sort)
		return (Path *) create_incremental_sort_path(root, relation, path, order, presorted, limit);
	return (Path *) create_sort_path(root, relation, path, order, limit);
}

/*
 * Classifies the paths that are best for the query's own ORDER BY and LIMIT.  One that is sorted or
 * starts early may then beat the cheapest.
 */
static Displaced
classify_best_paths(PlannerInfo *root, RelOptInfo *relation)
{
	double rows = clamp_row_est(((Path *) linitial(relation->pathlist))->rows);
	double wanted = root->tuple_fraction; /* from 1 up, it is a number of rows */
	double fraction = wanted >= 1 ? wanted / rows : wanted;
	Displaced displaced = 0;
	List *finished = NIL;
	Path *best = NULL;
	ListCell *cell;

	foreach(cell, relation->pathlist)
	{
		Path *path = add_final_sort(root, relation, lfirst(cell));

		finished = lappend(finished, path);
		if (best == NULL || compare_fractional_path_costs(path, best, fraction) < 0)
			best = path;
	}
	foreach(cell, relation->pathlist)
		if (may_win(list_nth(finished, foreach_current_index(cell)), best, fraction))
			displaced |= displaced_by_path(lfirst(cell));
	return displaced;
}

/*
 * Whether an expression of the outer query may be one of this query's keys.  We cannot tell which
 * of its subqueries this is, nor in which order a branch of UNION ALL has its columns.
 */
static bool
may_be_our_key(PlannerInfo *root, Expr *expression)
{
	RangeTblEntry *source;
	TargetEntry *column;

	while (IsA(expression, RelabelType))
		expression = ((RelabelType *) expression)->arg;
	if (!IsA(expression, Var) || ((Var *) expression)->varno <= 0)
		return false;
	source = planner_rt_fetch(((Var *) expression)->varno, root->parent_root);
	column = get_tle_by_resno(root->processed_tlist, ((Var *) expression)->varattno);
	return source->rtekind == RTE_SUBQUERY &&
		   (source->inh || (column != NULL && column->ressortgroupref != 0));
}

/*
 * The outer query has an equivalence class for each column by which it may sort, group or merge.
 * convert_subquery_pathkeys() forgets any other order.
 */
static bool
outer_query_may_use_order(PlannerInfo *root)
{
	ListCell *class_cell;
	ListCell *cell;

	if (root->parent_root == NULL || root->sort_pathkeys != NIL)
		return false;
	if (root->parent_root->parse->setOperations != NULL)
		return true;
	foreach(class_cell, root->parent_root->eq_classes)
		foreach(cell, lfirst_node(EquivalenceClass, class_cell)->ec_members)
			if (may_be_our_key(root, lfirst_node(EquivalenceMember, cell)->em_expr))
				return true;
	return false;
}

static bool
may_stop_early(const PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
		if (root->tuple_fraction > 0)
			return true;
	return false;
}

/*
 * A window, a DISTINCT or an outer query chooses among the paths only after we have added ours.  It
 * takes either the cheapest, or one whose order it can use and that beats sorting the cheapest.
 */
static Displaced
classify_later_choices(PlannerInfo *root, RelOptInfo *relation, bool is_last_step)
{
	Path *cheapest = linitial(relation->pathlist);
	bool any_order = outer_query_may_use_order(root);
	List *useful = list_concat(list_concat_copy(root->window_pathkeys, root->distinct_pathkeys),
							   root->sort_pathkeys);
	Displaced displaced;
	ListCell *cell;

	if (is_last_step && !any_order)
		return 0;
	displaced = displaced_by_path(cheapest);
	for_each_from(cell, relation->pathlist, 1)
	{
		Path *path = lfirst(cell);
		Path *sorted;

		if (path->pathkeys == NIL ||
			!(any_order || list_member_ptr(useful, linitial(path->pathkeys))))
			continue;
		sorted = (Path *) create_sort_path(root, relation, cheapest, path->pathkeys, -1);
		sorted->total_cost += (LATER_SORT_FACTOR - 1) * (sorted->total_cost - cheapest->total_cost);
		if (may_win(path, sorted, 1) || (may_stop_early(root) && may_win(path, sorted, DBL_MIN)))
			displaced |= displaced_by_path(path);
	}
	return displaced;
}

Displaced
find_displaced(PlannerInfo *root, RelOptInfo *relation, UpperRelationKind step)
{
	bool is_last_step = step == UPPERREL_DISTINCT ||
						(!root->parse->hasWindowFuncs && root->parse->distinctClause == NIL);
	Displaced displaced = 0;
	ListCell *cell;

	/* The planner has yet to work out which order the query wants of a UNION. */
	if (step == UPPERREL_SETOP)
	{
		foreach(cell, relation->pathlist)
			displaced |= displaced_by_path(lfirst(cell));
		return displaced;
	}
	return classify_best_paths(root, relation) |
		   classify_later_choices(root, relation, is_last_step);
}

/*
 * Whether the state may grow after its first row.  That of array_agg grows with each row, and that
 * of max(text) when a longer value arrives.  Of an aggregate that is not built in we know only the
 * state's type.
 */
static bool
state_may_grow(const Aggref *aggref)
{
	HeapTuple tuple;
	Form_pg_aggregate form;
	bool holds_sums;

	if (aggref->aggtranstype != INTERNALOID && get_typlen(aggref->aggtranstype) > 0)
		return false;
	if (aggref->aggfnoid >= FirstUnpinnedObjectId)
		return true;

	/* Built-in sums, averages and statistics declare their state's size, or keep it in an array. */
	tuple = look_up_aggregate(aggref);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	holds_sums = form->aggtransspace > 0 || type_is_array(form->aggtranstype);
	ReleaseSysCache(tuple);
	return !holds_sums;
}

static bool
any_state_may_grow(const Grouping *grouping)
{
	ListCell *cell;

	foreach(cell, grouping->aggregates)
		if (state_may_grow(lfirst(cell)))
			return true;
	return false;
}

bool
can_match_displaced(PlannerInfo *root, const Grouping *grouping)
{
	/* A plan that reads its rows in order needs no memory or file, however wrong its estimates. */
	if ((grouping->displaced & DISPLACED_STREAM) != 0)
		return false;
	if (grouping->uses_fast_paths)
		return copies_fit_displaced(root, grouping);
	if (grouping->displaced == DISPLACED_SORT)
		return true;

	/*
	 * Without a group table the node stores every row, as HashAggregate does not.  It has none in
	 * STAGE_ROWS, nor for states that may grow if the stock plan might sort.
	 */
	return grouping->stage != STAGE_ROWS &&
		   (grouping->displaced == DISPLACED_HASH || !any_state_may_grow(grouping));
}

/*
 * Like HashAggregate, the group table cannot stop the states that it has admitted from growing past
 * the memory limit.  So of states that may grow, it admits no more than the displaced plan would:
 * as many as HashAggregate expects to fit, or none in place of a plan that has one group in hand.
 * Of other states it admits as many as do fit.
 */
double
group_table_entry(const Grouping *grouping, double hashed_bytes)
{
	if (!any_state_may_grow(grouping))
		return 1;
	return grouping->displaced == DISPLACED_HASH ? hashed_bytes : 0;
}
