/*
 * Puts a Nearest Search above each path that gets its ORDER BY from an sstree, if the query has a
 * filter or a join, or if pmaccel.knn_recall lets it stop early.  See nearest.h.
 *
 * The node keeps the path's costs.  So where the planner expects a plain sort to be cheaper, it
 * still chooses that.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/plancache.h"

#include "am/methods/nearest/nearest.h"
#include "am/methods/sstree/paths.h"
#include "am/methods/sstree/round.h"
#include "am/methods/sstree/sort_key.h"
#include "common/compat.h"

#define LEAST_RECALL 0.5

/* The share of the rows that a first round takes to pass a filter without statistics. */
#define GUESSED_SHARE 0.5

/*
 * The rows that an early stop has missed never come.  So it is allowed only if at most this share
 * of the rows is wanted, and not below a window function, which may count them all.
 */
#define MOST_EARLY_SHARE 0.5

static create_upper_paths_hook_type next_hook;

/* Has this backend planned a search that would have had the node at a lower pmaccel.knn_recall? */
static bool has_exact_plans;

/* Adds the index scans, of any method, from which a path takes an order by distance. */
static List *
add_ordered_scans(List *scans, Path *path)
{
	List *children = NIL;
	ListCell *cell;

	if (IsA(path, IndexPath))
		return ((IndexPath *) path)->indexorderbys != NIL ? lappend(scans, path) : scans;
	if (IsA(path, ProjectionPath))
		children = list_make1(((ProjectionPath *) path)->subpath);
	else if (IsA(path, IncrementalSortPath))
		children = list_make1(((SortPath *) path)->subpath);
	else if (IsA(path, WindowAggPath))
		children = list_make1(((WindowAggPath *) path)->subpath);
	else if (IsA(path, UpperUniquePath))
		children = list_make1(((UpperUniquePath *) path)->subpath);
	else if (IsA(path, NestPath))
		children = list_make1(((JoinPath *) path)->outerjoinpath);
	else if (IsA(path, MergeAppendPath))
		children = ((MergeAppendPath *) path)->subpaths;
	else if (IsA(path, AppendPath))
		children = ((AppendPath *) path)->subpaths;
	foreach(cell, children)
		scans = add_ordered_scans(scans, lfirst(cell));
	return scans;
}

/* What the ordered sstree scans below a path have in common. */
typedef struct Scans
{
	int count;
	double entries;
	bool have_filter; /* beside a limit on the distance, at which they stop by themselves */
	bool have_guess;  /* a filter whose estimate is only a default */
} Scans;

static bool
has_statistics(PlannerInfo *root, const RelOptInfo *table, Node *condition)
{
	List *operands = list_make1(condition);
	bool found = false;
	ListCell *cell;

	if (IsA(condition, OpExpr))
		operands = ((OpExpr *) condition)->args;
	else if (IsA(condition, ScalarArrayOpExpr))
		operands = ((ScalarArrayOpExpr *) condition)->args;
	foreach(cell, operands)
	{
		VariableStatData variable;

		examine_variable(root, lfirst(cell), (int) table->relid, &variable);
		found |= HeapTupleIsValid(variable.statsTuple);
		ReleaseVariableStats(variable);
	}
	return found;
}

static Scans
describe_scans(PlannerInfo *root, Path *path)
{
	Scans scans = {0};
	ListCell *cell;

	foreach(cell, add_ordered_scans(NIL, path))
	{
		const IndexPath *scan = lfirst(cell);
		ListCell *condition;

		if (!index_is_sstree(scan->indexinfo))
			continue;
		scans.count++;
		scans.entries += scan->indexinfo->tuples;
		scans.have_filter |=
			list_length(scan->indexinfo->indrestrictinfo) > list_length(scan->indexclauses);
		foreach(condition, scan->indexinfo->indrestrictinfo)
			scans.have_guess |= !has_statistics(
				root, scan->indexinfo->rel, (Node *) lfirst_node(RestrictInfo, condition)->clause);
	}
	return scans;
}

/* The LIMIT and the OFFSET, if they say how many rows will be read.  A locked row may be skipped.
 */
static List *
find_limit(const Query *query)
{
	List *limit = list_make2(query->limitCount, query->limitOffset);

	if (query->limitCount == NULL || query->limitOption != LIMIT_OPTION_COUNT ||
		query->rowMarks != NIL || contain_subplans((Node *) limit) ||
		contain_volatile_functions((Node *) limit))
		return NIL;
	return limit;
}

/* A subquery's plan can be made only once, and other kinds of scan may not repeat their rows. */
static bool
can_scan_twice(const RangeTblEntry *entry)
{
	if (entry->rtekind == RTE_RELATION)
		return entry->relkind != RELKIND_FOREIGN_TABLE && entry->tablesample == NULL;
	if (entry->rtekind == RTE_SUBQUERY)
		return entry->inh;
	return entry->rtekind != RTE_CTE || !entry->self_reference;
}

/*
 * Can the query's rows be computed by two plans, and either's be used?  Without a limit we may
 * return some rows of each, which a window function would number in two ways.
 */
static bool
can_race(PlannerInfo *root, const Path *rival, bool has_limit)
{
	Query conditions = *root->parse;

	conditions.targetList = NIL;
	if (!enable_sort || (conditions.hasWindowFuncs && !has_limit) ||
		contain_volatile_functions((Node *) &conditions) ||
		contain_volatile_functions((Node *) rival->pathtarget->exprs))
		return false;
	for (int i = 1; i < root->simple_rel_array_size; i++)
		if (root->simple_rel_array[i] != NULL && !can_scan_twice(root->simple_rte_array[i]))
			return false;
	return true;
}

/*
 * The stock plan would sort in its parallel workers, and so send the leader few rows.  Our rival
 * sends all that pass the filter, but those are few too whenever it wins.
 */
static Path *
gather_if_cheaper(PlannerInfo *root, RelOptInfo *input, Path *serial)
{
	Path *partial = input->partial_pathlist != NIL ? linitial(input->partial_pathlist) : NULL;
	double rows = serial->rows;

	if (partial == NULL || !input->consider_parallel ||
		partial->total_cost + parallel_setup_cost >= serial->total_cost ||
		compare_path_costs(partial, serial, TOTAL_COST) > 0 ||
		!equal(partial->pathtarget->exprs, serial->pathtarget->exprs) ||
		add_ordered_scans(NIL, partial) != NIL)
		return serial;
	return &create_gather_path(root, input, partial, partial->pathtarget, NULL, &rows)->path;
}

/*
 * create_ordered_paths() gives an input path that needs no sort to add_path(), which frees it if it
 * loses there.  It stays in the input's list, and may be its cheapest.  Its memory may since have
 * been wiped, or been used for a path of the output.
 */
static bool
is_still_a_path(PlannerInfo *root, const RelOptInfo *input, const RelOptInfo *output, Path *path)
{
	return path->parent == input && (list_member_ptr(output->pathlist, path) ||
									 !pathkeys_contained_in(root->sort_pathkeys, path->pathkeys));
}

/*
 * NULL if settings such as enable_seqscan have left no plan but those with an order.  Call it
 * before any path is made, which could take the place of a freed one.
 */
static Path *
find_rival(PlannerInfo *root, RelOptInfo *input, const RelOptInfo *output)
{
	Path *best = NULL;
	ListCell *cell;

	foreach(cell, input->pathlist)
	{
		Path *path = lfirst(cell);

		if (is_still_a_path(root, input, output, path) && path->param_info == NULL &&
			add_ordered_scans(NIL, path) == NIL &&
			(best == NULL || compare_path_costs(path, best, TOTAL_COST) < 0))
			best = path;
	}
	return best != NULL ? gather_if_cheaper(root, input, best) : NULL;
}

/* NIL if the target lacks one of them. */
static List *
describe_keys(PlannerInfo *root, const PathTarget *target)
{
	List *columns = make_tlist_from_pathtarget((PathTarget *) target);
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, root->parse->sortClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);
		const TargetEntry *column = tlist_member((Expr *) key, columns);

		if (column == NULL)
			return NIL;
		keys = lappend(keys, list_make4_oid(column->resno, clause->sortop, exprCollation(key),
											clause->nulls_first));
	}
	return keys;
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *target, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, target)
		columns = lappend(
			columns, makeTargetEntry((Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)),
									 (AttrNumber) (foreach_current_index(cell) + 1), NULL, false));
	plan->methods = &nearest_scan_methods;
	plan->scan.plan.targetlist = target;
	plan->custom_scan_tlist = copyObject(target);
	plan->custom_private = lappend(list_copy(path->custom_private), columns);
	outerPlan(plan) = linitial(children);
	innerPlan(plan) = list_length(children) > 1 ? lsecond(children) : NULL;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = NEAREST_NODE_NAME,
											   .PlanCustomPath = make_plan};

/* Both children must give the same columns.  Those that the sort does not need are added above. */
static Path *
make_path(PlannerInfo *root, Path *ordered, Path *rival, List *limit, double share)
{
	PathTarget *target = rival != NULL ? rival->pathtarget : ordered->pathtarget;
	bool needs_projection = !equal(target->exprs, ordered->pathtarget->exprs);
	CustomPath *path = makeNode(CustomPath);
	List *keys = describe_keys(root, target);
	double early = root->parse->hasWindowFuncs ? 0 : MOST_EARLY_SHARE * ordered->rows;
	Path *outer = ordered;

	if (keys == NIL || (needs_projection && !IsA(ordered, ProjectionPath)))
		return ordered;
	if (needs_projection)
		outer = &create_projection_path(root, ordered->parent, ordered, target)->path;

	/* Under a limit the node compares none of the outer child's rows. */
	if (limit != NIL && !needs_projection)
		outer = sort_key_omit(root, outer);
	path->path = *outer;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.pathtarget = needs_projection ? target : ordered->pathtarget;
	path->path.parallel_aware = path->path.parallel_safe = false;
	path->methods = &path_methods;
	path->custom_paths = rival != NULL ? list_make2(outer, rival) : list_make1(outer);
	path->custom_private =
		list_make4(keys, limit, makeFloat(psprintf("%e", share)), makeFloat(psprintf("%e", early)));
	if (!needs_projection)
		return &path->path;
	return &create_projection_path(root, ordered->parent, &path->path, ordered->pathtarget)->path;
}

static Path *
supervise(PlannerInfo *root, Path *ordered, Path *rival)
{
	Scans scans = describe_scans(root, ordered);
	bool has_join = bms_membership(root->all_baserels) == BMS_MULTIPLE;
	List *limit;
	double share;

	if (scans.count == 0)
		return ordered;
	limit = find_limit(root->parse);
	if (rival != NULL && !((scans.have_filter || has_join) && can_race(root, rival, limit != NIL)))
		rival = NULL;
	if (rival == NULL && (limit == NIL || sstree_recall == 1))
	{
		has_exact_plans |= limit != NIL;
		return ordered;
	}
	share = scans.have_guess ? GUESSED_SHARE
							 : Min(ordered->rows / Max(scans.entries, 1) * scans.count, 1);
	return make_path(root, ordered, rival, limit, share);
}

/* A scan that is ended early must not feed an aggregate, which might fail on part of a group. */
static void
supervise_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
				void *extra)
{
	const Query *query = root->parse;
	List *scans = NIL;
	ListCell *cell;
	Path *rival;

	if (next_hook != NULL)
		next_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_ORDERED || query->hasAggs || query->groupClause != NIL ||
		query->groupingSets != NIL || query->hasTargetSRFs || query->setOperations != NULL)
		return;
	foreach(cell, output->pathlist)
		scans = add_ordered_scans(scans, lfirst(cell));
	if (scans == NIL)
		return;
	rival = find_rival(root, input, output);
	foreach(cell, output->pathlist)
		lfirst(cell) = supervise(root, lfirst(cell), rival);
}

/* The node reads the setting as it runs, so only the plans that lack it must be made again. */
static void
assign_recall(double recall, void *extra)
{
	if (recall < 1 && has_exact_plans)
	{
		ResetPlanCache();
		has_exact_plans = false;
	}
}

void
nearest_init(void)
{
	DefineCustomRealVariable(
		"pmaccel.knn_recall", "Sets the share of the true neighbours that an sstree must find.",
		"Below 1, a search with a LIMIT may stop early, and reaches this share on average.",
		&sstree_recall, 1, LEAST_RECALL, 1, PGC_USERSET, GUC_EXPLAIN, NULL, assign_recall, NULL);
	RegisterCustomScanMethods(&nearest_scan_methods);
	next_hook = create_upper_paths_hook;
	create_upper_paths_hook = supervise_paths;
}
