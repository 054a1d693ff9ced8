/*
 * Puts a Nearest Search above each path that gets its ORDER BY from an sstree, if the query has a
 * filter or a join, or if pmaccel.knn_recall lets it stop early.  See nearest.h.
 *
 * The node keeps the path's costs.  So where the planner expects a plain sort to be cheaper, it
 * still chooses that.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/plancache.h"

#include "am/methods/nearest/nearest.h"
#include "am/methods/nearest/rival_path.h"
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
supervise(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output, Path *ordered)
{
	Scans scans = describe_scans(root, ordered);
	bool has_join = bms_membership(root->all_baserels) == BMS_MULTIPLE;
	Path *rival = NULL;
	List *limit;
	double share;

	if (scans.count == 0)
		return ordered;
	limit = find_limit(root->parse);
	if (scans.have_filter || has_join)
		rival = find_rival(root, input, output, ordered, limit != NIL);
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
	List *paths = NIL;
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_ORDERED || query->hasAggs || query->groupClause != NIL ||
		query->groupingSets != NIL || query->hasTargetSRFs || query->setOperations != NULL)
		return;
	foreach(cell, output->pathlist)
		paths = lappend(paths, supervise(root, input, output, lfirst(cell)));
	output->pathlist = paths;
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
