/*
 * Makes the shapes of plan in which CBT Aggregate can run a grouping step, and adds them to the
 * step's relation.  hooks.c calls offer_grouping().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "utils/syscache.h"

#include "agg/plan/path.h"
#include "agg/records/catalog.h"
#include "common/compat.h"

static void
offer_path(Offer *offer, Path *path)
{
	if (path != NULL)
		offer->paths = lappend(offer->paths, path);
}

/*
 * A tree walker that finds what only a stock Agg node can compute: GROUPING(), and aggregates with
 * DISTINCT, ORDER BY or WITHIN GROUP.
 */
static bool
needs_rows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
	{
		Aggref *aggref = (Aggref *) node;

		return aggref->aggkind != AGGKIND_NORMAL || aggref->aggorder != NIL ||
			   aggref->aggdistinct != NIL;
	}
	return IsA(node, GroupingFunc) || expression_tree_walker(node, needs_rows, context);
}

/*
 * Offers a stock GroupAggregate on top of our node in STAGE_ROWS.  An AGG_SORTED node only compares
 * each row with the one before, so it needs the rows of a group to be adjacent, and not sorted.
 */
static void
offer_grouped_rows(Offer *offer)
{
	Grouping rows = offer->whole;
	AggClauseCosts costs = {0};
	Path *path;

	rows.stage = STAGE_ROWS;
	rows.target = NULL;
	rows.having = NIL;
	path = make_cbt_path(offer->root, offer->output, rows);
	if (path == NULL)
		return;
	get_agg_clause_costs(offer->root, AGGSPLIT_SIMPLE, &costs);
	offer_path(offer, (Path *) create_agg_path(
						  offer->root, offer->output, path, offer->whole.target, AGG_SORTED,
						  AGGSPLIT_SIMPLE, rows.clauses, offer->whole.having, &costs, rows.groups));
}

/* Like fetch_upper_rel(), but returns NULL instead of creating the relation. */
static RelOptInfo *
find_upper_relation(PlannerInfo *root, UpperRelationKind kind, Relids relids)
{
	ListCell *cell;

	foreach(cell, root->upper_rels[kind])
		if (bms_equal(lfirst_node(RelOptInfo, cell)->relids, relids))
			return lfirst(cell);
	return NULL;
}

static void
offer_finalizing(Offer *offer, Path *states)
{
	Grouping final = offer->whole;

	final.stage = STAGE_FINALIZE;
	final.input = states;
	final.likely_groups = final.groups;
	offer_path(offer, make_cbt_path(offer->root, offer->output, final));
}

static void
offer_parallel(Offer *offer, RelOptInfo *partial_relation, PathTarget *target)
{
	Grouping partial = offer->whole;
	Path *path;
	double rows;

	if (!offer->output->consider_parallel || offer->partial_input == NULL)
		return;
	partial.stage = STAGE_PARTIAL;
	partial.target = target;
	partial.having = NIL;
	partial.input = offer->partial_input;
	partial.groups = partial.likely_groups =
		count_groups(offer->root, partial.keys, partial.sets, partial.input->rows);
	path = make_cbt_path(offer->root, partial_relation, partial);
	if (path == NULL)
		return;
	rows = gathered_rows(path);
	offer_finalizing(offer, (Path *) create_gather_path(offer->root, partial_relation, path, target,
														NULL, &rows));
}

/*
 * array_agg_serialize() passes the elements through their type's send function.  Text is thereby
 * converted to client_encoding, which a parallel worker does not share with its leader.  A stock
 * plan that aggregates in one stage has no such fault, so we must not replace it by one that has.
 */
static bool
serializes_through_send(Node *node, void *context)
{
	HeapTuple tuple;
	Oid function;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, serializes_through_send, context);
	tuple = look_up_aggregate((Aggref *) node);
	function = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggserialfn;
	ReleaseSysCache(tuple);
	return OidIsValid(function) && function == fmgr_internal_function("array_agg_serialize");
}

/*
 * Offers plans that combine partial states.  The stock planner creates the relation of partial
 * states only if every aggregate of the query allows that, so we rely on its decision.
 */
static void
offer_two_stages(Offer *offer)
{
	RelOptInfo *partial =
		find_upper_relation(offer->root, UPPERREL_PARTIAL_GROUP_AGG, offer->output->relids);

	if (partial == NULL || serializes_through_send((Node *) partial->reltarget->exprs, NULL))
		return;
	if (!offer->whole.uses_fast_paths)
		offer_parallel(offer, partial, partial->reltarget);

	/* With the fast paths, only the states of partitions are worth it; offer_shared() does better.
	 */
	if (partial->cheapest_total_path != NULL &&
		(!offer->whole.uses_fast_paths ||
		 (enable_partitionwise_aggregate && IS_PARTITIONED_REL(offer->input))))
		offer_finalizing(offer, partial->cheapest_total_path);
}

/* Returns the grouped relation of each partition, or NIL unless the plan is fully partitionwise. */
static List *
grouped_partitions(const Offer *offer)
{
	List *partitions = NIL;

	if (!IS_PARTITIONED_REL(offer->input))
		return NIL;
	for (int i = -1; (i = bms_next_member(offer->input->live_parts, i)) >= 0;)
	{
		RelOptInfo *partition = offer->input->part_rels[i];
		RelOptInfo *grouped;

		if (IS_DUMMY_REL(partition))
			continue;
		grouped = find_upper_relation(offer->root, UPPERREL_GROUP_AGG, partition->relids);
		if (grouped == NULL || grouped->cheapest_total_path == NULL)
			return NIL;
		partitions = lappend(partitions, grouped);
	}
	return partitions;
}

/*
 * The planner will price a sort by the rows that our path reports.  If fewer are likely, and the
 * query wants them in the order of its keys, we add that sort ourselves.
 */
static bool
should_offer_order(const Offer *offer)
{
	PlannerInfo *root = offer->root;

	return offer->step == UPPERREL_GROUP_AGG && offer->whole.likely_groups < offer->whole.groups &&
		   !IS_OTHER_REL(offer->input) && root->parse->groupingSets == NIL &&
		   !root->parse->hasWindowFuncs && root->sort_pathkeys != NIL &&
		   list_length(root->sort_pathkeys) <= list_length(offer->whole.keys) &&
		   pathkeys_contained_in(root->sort_pathkeys, root->group_pathkeys);
}

/* Offers our node, with a Gather or a Sort above it if it needs one, priced for the likely rows. */
static void
offer_with_likely_rows(Offer *offer, Path *node, double rows, bool is_ordered)
{
	PlannerInfo *root = offer->root;
	double share = offer->whole.likely_groups / offer->whole.groups;
	double likely_rows = clamp_row_est(rows * share);
	double node_rows = node->rows;
	Path *path = node;

	if (is_ordered)
	{
		node->rows = clamp_row_est(node_rows * share);
		path = (Path *) create_sort_path(root, offer->output, node, root->sort_pathkeys, -1);
		path->rows = node->rows = node_rows;
	}
	if (node->parallel_aware && is_ordered)
		path = (Path *) create_gather_merge_path(root, offer->output, path, path->pathtarget,
												 path->pathkeys, NULL, &likely_rows);
	else if (node->parallel_aware)
		path = (Path *) create_gather_path(root, offer->output, path, path->pathtarget, NULL,
										   &likely_rows);
	path->rows = rows;
	offer_path(offer, path);
}

/* add_path() frees a path that it rejects, so each of these has a node of its own. */
static void
offer_fast(Offer *offer, Grouping grouping)
{
	for (int is_ordered = false; is_ordered <= (int) should_offer_order(offer); is_ordered++)
	{
		Path *node = make_cbt_path(offer->root, offer->output, grouping);

		if (node != NULL)
			offer_with_likely_rows(
				offer, node, clamp_row_est(node->rows * Max(grouping.processes, 1)), is_ordered);
	}
}

static void
offer_shared(Offer *offer)
{
	Grouping shared = offer->whole;

	if (!offer->output->consider_parallel || offer->partial_input == NULL)
		return;
	shared.stage = STAGE_SHARED;
	shared.input = offer->partial_input;
	shared.processes = Max(offer->whole.input->rows / clamp_row_est(shared.input->rows), 1);
	offer_fast(offer, shared);

	/* With this a later sort, or an outer query, can go on in parallel. */
	if (offer->step != UPPERREL_SETOP)
		offer->partial_path = make_cbt_path(offer->root, offer->output, shared);
}

/*
 * Without the fast paths the node gains only where a hash table would spill, or a sort.  So it is
 * offered only for many groups, and in place of hashing only if statistics promise them.
 */
static void
offer_general(Offer *offer)
{
	Grouping *whole = &offer->whole;

	if (whole->keys == NIL || offer->root->parse->groupingSets != NIL ||
		(!whole->is_forced && are_few_groups(whole->groups)))
		return;
	if (needs_rows((Node *) list_make2(whole->aggregates, whole->groupings), NULL))
		offer_grouped_rows(offer);
	else if (whole->is_forced || !are_few_groups(count_known_groups(offer->root, whole)))
	{
		offer_path(offer, make_cbt_path(offer->root, offer->output, *whole));
		offer_two_stages(offer);
	}
}

static void
make_paths(Offer *offer)
{
	Grouping *whole = &offer->whole;

	if (!whole->uses_fast_paths)
	{
		offer_general(offer);
		return;
	}
	offer_fast(offer, *whole);
	offer_shared(offer);
	if (offer->step == UPPERREL_GROUP_AGG && offer->root->parse->groupingSets == NIL &&
		whole->groupings == NIL && (whole->is_forced || !are_few_groups(whole->groups)))
		offer_two_stages(offer);
}

/*
 * The planner may yet prefer a stock path that we cannot match, such as an index scan whose order a
 * later step can use.  A cheaper path of ours would change that choice.  So we take the place of
 * the cheapest stock path at that path's own price, and are chosen exactly where it would have
 * been.
 */
static void
take_place_of_cheapest(Offer *offer)
{
	Path *stock = linitial(offer->output->pathlist);
	Path *best = stock;
	ListCell *cell;

	if (stock->pathkeys != NIL || displaced_by_path(stock) == offer->whole.displaced)
		return;
	offer->whole.displaced = displaced_by_path(stock);
	make_paths(offer);
	foreach(cell, offer->paths)
	{
		Path *path = lfirst(cell);

		if (path->pathkeys == NIL && (path->parallel_safe || !stock->parallel_safe) &&
			compare_path_costs(path, best, TOTAL_COST) < 0)
			best = path;
	}
	best->rows = stock->rows;
	best->startup_cost = stock->startup_cost;
	best->total_cost = stock->total_cost;
	best->parallel_safe = stock->parallel_safe;
	linitial(offer->output->pathlist) = best;
}

/*
 * Under pmaccel.cbt = force we drop the stock paths.  That also drops the Append of a partitionwise
 * plan, whose partitions have our node by now, so we make that Append again.
 */
static void
drop_stock_paths(Offer *offer)
{
	List *partitions = offer->step == UPPERREL_GROUP_AGG ? grouped_partitions(offer) : NIL;

	offer->output->pathlist = NIL;
	offer->output->partial_pathlist = NIL;
	if (partitions != NIL)
		add_paths_to_append_rel(offer->root, offer->output, partitions);
}

void
offer_grouping(Offer *offer)
{
	ListCell *cell;

	offer->whole.displaced = find_displaced(offer->root, offer->output, offer->step);
	make_paths(offer);
	if (offer->paths == NIL)
	{
		if (!offer->whole.is_forced)
			take_place_of_cheapest(offer);
		return;
	}
	if (offer->whole.is_forced)
		drop_stock_paths(offer);
	foreach(cell, offer->paths)
		add_path(offer->output, lfirst(cell));
	if (offer->partial_path != NULL)
		add_partial_path(offer->output, offer->partial_path);
}
