/*
 * Adds the index paths that the planner does not find by itself; see paths.h.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"

#include "am/methods/sstree/distance_limit.h"
#include "am/methods/sstree/implicit_cast.h"
#include "am/methods/sstree/paths.h"
#include "am/methods/sstree/sstree_method.h"

bool paths_must_be_exact;

static set_rel_pathlist_hook_type next_path_hook;
static get_relation_info_hook_type next_info_hook;

bool
index_is_sstree(const IndexOptInfo *index)
{
	return (amcostestimate_function) index->amcostestimate == sstree_estimate_cost;
}

static IndexPath *
find_ordered_path(const IndexOptInfo *index)
{
	ListCell *cell;

	foreach(cell, index->rel->pathlist)
	{
		IndexPath *path = lfirst(cell);

		if (IsA(path, IndexPath) && path->indexinfo == index && path->indexorderbys != NIL)
			return path;
	}
	return NULL;
}

static bool
orders_by(const IndexPath *path, const DistanceCall *wanted)
{
	DistanceCall order;

	return match_distance(path->indexinfo, linitial(path->indexorderbys), &order) &&
		   order.metric == wanted->metric && equal(order.query, wanted->query);
}

/*
 * For "ORDER BY distance, id", an incremental sort can break the ties of an index scan.  PostgreSQL
 * 15 offers an index all keys or none, so it is asked again about the first alone.
 */
static void
add_path_for_first_key(PlannerInfo *root, IndexOptInfo *index)
{
	List *keys = root->query_pathkeys;
	List *indexes = index->rel->indexlist;

	if (list_length(keys) < 2 || find_ordered_path(index) != NULL)
		return;
	root->query_pathkeys = list_make1(linitial(keys));
	index->rel->indexlist = list_make1(index);
	create_index_paths(root, index->rel);
	index->rel->indexlist = indexes;
	root->query_pathkeys = keys;
}

/* How often a nested loop will run the scan: as the planner has it, the smallest outer table. */
static double
count_loops(PlannerInfo *root, Relids outer)
{
	double loops = 0;

	for (int i = -1; (i = bms_next_member(outer, i)) >= 0;)
	{
		RelOptInfo *table = i < root->simple_rel_array_size ? root->simple_rel_array[i] : NULL;

		if (table != NULL && table->rows > 0 && (loops == 0 || table->rows < loops))
			loops = table->rows;
	}
	return Max(loops, 1);
}

/*
 * The planner took a third of the rows to pass the condition.  Its paths for the table are made by
 * now, but no join is.
 */
static void
correct_row_estimate(PlannerInfo *root, RelOptInfo *table, RestrictInfo *condition,
					 Selectivity share)
{
	double old_rows = table->rows;
	ListCell *cell;

	condition->norm_selec = share;
	table->rows = clamp_row_est(
		table->tuples * clauselist_selectivity(root, table->baserestrictinfo, 0, JOIN_INNER, NULL));
	foreach(cell, list_concat_copy(table->pathlist, table->partial_pathlist))
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL)
			path->rows = path->parallel_workers == 0
							 ? table->rows
							 : clamp_row_est(path->rows / old_rows * table->rows);
	}
}

/* cost.c reads the share from the clause. */
static void
estimate_ball(PlannerInfo *root, IndexOptInfo *index, IndexClause *clause,
			  const DistanceLimit *limit)
{
	Selectivity share = estimate_distance_limit(root, index, limit);

	linitial_node(RestrictInfo, clause->indexquals)->norm_selec = share;
	if (share >= 0 && limit->is_one_sided &&
		list_member_ptr(index->rel->baserestrictinfo, clause->rinfo))
		correct_row_estimate(root, index->rel, clause->rinfo, share);
}

static void
add_ball_paths(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *condition)
{
	RelOptInfo *table = index->rel;
	DistanceLimit limit;
	IndexPath *ordered;
	IndexPath *path;
	IndexClause *clause;
	List *clauses;
	Relids outer;
	double loops;

	if (!match_distance_limit(root, index, condition, &limit) ||
		(clause = make_ball_clause(root, index, condition, &limit)) == NULL)
		return;
	estimate_ball(root, index, clause, &limit);
	clauses = list_make1(clause);
	outer = bms_difference(condition->clause_relids, table->relids);
	outer = bms_add_members(outer, table->lateral_relids);
	outer = bms_is_empty(outer) ? NULL : outer;
	loops = count_loops(root, outer);

	ordered = find_ordered_path(index);
	if (ordered != NULL && orders_by(ordered, &limit.distance))
		add_path(table, &create_index_path(root, index, clauses, ordered->indexorderbys,
										   ordered->indexorderbycols, ordered->path.pathkeys,
										   ForwardScanDirection, false, outer, loops, false)
							 ->path);
	path = create_index_path(root, index, clauses, NIL, NIL, NIL, ForwardScanDirection, false,
							 outer, loops, false);

	/* A lossy bitmap would test the ball on every row of a page, indexed or not, before the policy.
	 */
	if (!limit.is_guarded)
		add_path(table, &create_bitmap_heap_path(root, table, &path->path, outer, loops, 0)->path);
	add_path(table, &path->path);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *table, Index number, RangeTblEntry *entry)
{
	ListCell *index_cell;
	ListCell *cell;

	if (next_path_hook != NULL)
		next_path_hook(root, table, number, entry);
	if (entry->inh || entry->tablesample != NULL || table->indexlist == NIL || IS_DUMMY_REL(table))
		return;
	foreach(index_cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(index_cell);

		if (!index_is_sstree(index) || (index->indpred != NIL && !index->predOK))
			continue;
		add_path_for_first_key(root, index);
		foreach(cell, index->indrestrictinfo)
			add_ball_paths(root, index, lfirst(cell));
		foreach(cell, table->joininfo)
			if (join_clause_is_movable_to(lfirst(cell), table))
				add_ball_paths(root, index, lfirst(cell));
	}
}

/*
 * Only add_ball_paths() may make a bitmap scan of an sstree.  The planner would also make one of a
 * whole partial index, and give it the low cost of the ordered scan that it derived it from.  This
 * is also where paths_must_be_exact takes effect.
 */
static void
restrict_indexes(PlannerInfo *root, Oid table_oid, bool is_parent, RelOptInfo *table)
{
	ListCell *cell;

	if (next_info_hook != NULL)
		next_info_hook(root, table_oid, is_parent, table);
	foreach(cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index_is_sstree(index))
			index->amhasgetbitmap = false;
		else if (paths_must_be_exact)
			index->amcanorderbyop = false;
	}
}

void
sstree_paths_init(void)
{
	next_path_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_paths;
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = restrict_indexes;
	implicit_cast_init();
}
