/*
 * Finds the plan that a query would have without its sstree; see rival_path.h.
 *
 * We must not read the input relation's pathlist or its cheapest paths.  create_ordered_paths() has
 * given each that needs no sort to add_path(), which frees those that lose and leaves them listed.
 * So we take the path below a sort that has survived, or else plan the scans again.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/clauses.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "am/methods/nearest/rival_path.h"
#include "am/methods/sstree/paths.h"
#include "common/compat.h"

/* The children whose order a path passes on. */
static List *
paths_below(Path *path)
{
	switch (nodeTag(path))
	{
		case T_ProjectionPath:
			return list_make1(((ProjectionPath *) path)->subpath);
		case T_IncrementalSortPath:
			return list_make1(((SortPath *) path)->subpath);
		case T_WindowAggPath:
			return list_make1(((WindowAggPath *) path)->subpath);
		case T_UpperUniquePath:
			return list_make1(((UpperUniquePath *) path)->subpath);
		case T_NestPath:
			return list_make1(((JoinPath *) path)->outerjoinpath);
		case T_MergeAppendPath:
			return ((MergeAppendPath *) path)->subpaths;
		case T_AppendPath:
			return ((AppendPath *) path)->subpaths;
		default:
			return NIL;
	}
}

List *
add_ordered_scans(List *scans, Path *path)
{
	ListCell *cell;

	if (IsA(path, IndexPath))
		return ((IndexPath *) path)->indexorderbys != NIL ? lappend(scans, path) : scans;
	foreach(cell, paths_below(path))
		scans = add_ordered_scans(scans, lfirst(cell));
	return scans;
}

static bool is_volatile(PlannerInfo *root, Node *node);

/*
 * A tree walker that looks inside the subqueries which run for each row, as
 * contain_volatile_functions() does not once they are planned.  The query's own InitPlans are not
 * among them: each runs once for both children.
 */
static bool
has_volatile_subplan(Node *node, void *context)
{
	PlannerInfo *root = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_volatile_subplan, root, 0);
	if (IsA(node, SubPlan))
	{
		PlannerInfo *inner = list_nth(root->glob->subroots, ((SubPlan *) node)->plan_id - 1);

		if (is_volatile(root, (Node *) list_make2(inner->parse, inner->init_plans)))
			return true;
	}
	return expression_tree_walker(node, has_volatile_subplan, root);
}

static bool
is_volatile(PlannerInfo *root, Node *node)
{
	return contain_volatile_functions(node) ||
		   (root->glob->subplans != NIL && has_volatile_subplan(node, root));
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
can_race(PlannerInfo *root, bool has_limit)
{
	Query conditions = *root->parse;

	conditions.targetList = NIL;
	if (!enable_sort || (conditions.hasWindowFuncs && !has_limit) ||
		is_volatile(root, (Node *) &conditions))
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
gather_if_cheaper(PlannerInfo *root, RelOptInfo *input, Path *other)
{
	Path *partial = input->partial_pathlist != NIL ? linitial(input->partial_pathlist) : NULL;
	double rows = other->rows;

	if (partial == NULL || !input->consider_parallel ||
		partial->total_cost + parallel_setup_cost >= other->total_cost ||
		compare_path_costs(partial, other, TOTAL_COST) > 0 ||
		add_ordered_scans(NIL, partial) != NIL)
		return other;
	return &create_gather_path(root, input, partial, partial->pathtarget, NULL, &rows)->path;
}

/* Takes off what create_ordered_paths() put on a path, but for a Gather Merge. */
static Path *
without_sort(const RelOptInfo *output, Path *path)
{
	if (path->parent == output && IsA(path, ProjectionPath))
		path = ((ProjectionPath *) path)->subpath;
	if (path->parent == output && (IsA(path, SortPath) || IsA(path, IncrementalSortPath)))
		path = ((SortPath *) path)->subpath;
	return path;
}

/* NULL if every plan that sorts has lost to an index, as with enable_seqscan off. */
static Path *
find_input_of_sort(PlannerInfo *root, RelOptInfo *input, const RelOptInfo *output)
{
	Path *best = NULL;
	ListCell *cell;

	foreach(cell, output->pathlist)
	{
		Path *path = without_sort(output, lfirst(cell));

		if (add_ordered_scans(NIL, path) == NIL &&
			(best == NULL || compare_path_costs(path, best, TOTAL_COST) < 0))
			best = path;
	}
	return best != NULL ? gather_if_cheaper(root, input, best) : NULL;
}

/* The new paths go to a list of their own, or add_path() would free old ones that are in use. */
static Path *
plan_table_again(PlannerInfo *root, RelOptInfo *table)
{
	RelOptInfo before = *table;
	List *order = root->query_pathkeys;
	ListCell *cell;
	Path *best;

	root->query_pathkeys = table->pathlist = table->indexlist = NIL;
	table->consider_parallel = false;
	foreach(cell, before.indexlist)
		if (!index_is_sstree(lfirst(cell)))
			table->indexlist = lappend(table->indexlist, lfirst(cell));
	add_path(table, create_seqscan_path(root, table, NULL, 0));
	create_index_paths(root, table);
	set_cheapest(table);
	best = table->cheapest_total_path;
	*table = before;
	root->query_pathkeys = order;
	return best;
}

static Path *plan_again(PlannerInfo *root, Path *path);

static Path *
plan_append_again(PlannerInfo *root, Path *path)
{
	List *members = NIL;
	ListCell *cell;
	Path *append;

	foreach(cell, paths_below(path))
		members = lappend(members, plan_again(root, lfirst(cell)));
	append = &create_append_path(root, path->parent, members, NIL, NIL, NULL, 0, false, -1)->path;
	append->pathtarget = path->pathtarget;
	return append;
}

/* The join stays as it is, since only a new search of the join orders could find a better one. */
static Path *
plan_loop_again(PlannerInfo *root, const NestPath *loop)
{
	Path *outer = plan_again(root, loop->jpath.outerjoinpath);
	NestPath *copy = makeNode(NestPath);

	*copy = *loop;
	copy->jpath.outerjoinpath = outer;
	copy->jpath.path.pathkeys = NIL;
	copy->jpath.path.total_cost += outer->total_cost - loop->jpath.outerjoinpath->total_cost;
	inherit_disabled_nodes(&copy->jpath.path, outer);
	return &copy->jpath.path;
}

/*
 * Returns a path with the target of this one's relation.  An Append or a join may lack the
 * distance, which the planner has put in that target only after making them.
 */
static Path *
plan_again(PlannerInfo *root, Path *path)
{
	RelOptInfo *relation = path->parent;

	if (IsA(path, ProjectionPath) || IsA(path, IncrementalSortPath))
		return plan_again(root, linitial(paths_below(path)));
	if (IsA(path, IndexPath))
		return plan_table_again(root, relation);
	if (IsA(path, AppendPath) || IsA(path, MergeAppendPath))
		path = plan_append_again(root, path);
	else if (IsA(path, NestPath))
		path = plan_loop_again(root, (NestPath *) path);
	else
		return relation->cheapest_total_path; /* a member of an Append, and so no sort's input */
	return &create_projection_path(root, relation, path, relation->reltarget)->path;
}

/* Only a plain table's parallel plan is sure to use no sstree. */
static Path *
plan_without_sstree(PlannerInfo *root, RelOptInfo *input, Path *ordered)
{
	bool is_plain_table = IS_SIMPLE_REL(input) && !root->simple_rte_array[input->relid]->inh;
	Path *path = plan_again(root, ordered);

	if (path_is_disabled(path) || add_ordered_scans(NIL, path) != NIL)
		return NULL;
	return is_plain_table ? gather_if_cheaper(root, input, path) : path;
}

static bool
limits_distance(Path *ordered)
{
	ListCell *cell;

	foreach(cell, add_ordered_scans(NIL, ordered))
		if (lfirst_node(IndexPath, cell)->indexclauses != NIL)
			return true;
	return false;
}

/*
 * Where the query limits the distance, the planner's own sort is likely to read the sstree too.
 * That would be no help if the limit takes in far more rows than expected.  But a join's sort
 * comes first all the same, because it may have a far better order of the tables.
 */
Path *
find_rival(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output, Path *ordered, bool has_limit)
{
	Path *rival = NULL;

	if (!can_race(root, has_limit))
		return NULL;
	if (!IS_SIMPLE_REL(input) || !limits_distance(ordered))
		rival = find_input_of_sort(root, input, output);
	if (rival == NULL && !IS_UPPER_REL(input))
		rival = plan_without_sstree(root, input, ordered);
	return rival != NULL && !is_volatile(root, (Node *) rival->pathtarget->exprs) ? rival : NULL;
}
