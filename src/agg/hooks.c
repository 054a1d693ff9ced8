/*
 * The planner hooks, which decide which queries CBT Aggregate can run and in which shapes of plan.
 *
 * The planner calls offer_paths() when it has made the stock paths for a GROUP BY or a DISTINCT.
 * We add ours beside them, and add_path() keeps whichever are cheaper.  plan_query() wraps the
 * whole planner, so that plan.c can adjust our nodes once the plan is complete.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/syscache.h"

#include "agg/general_aggregate.h"
#include "agg/hooks.h"
#include "agg/path.h"
#include "common/compat.h"

typedef enum CbtMode
{
	MODE_OFF,
	MODE_AUTO,
	MODE_FORCE
} CbtMode;

static const struct config_enum_entry modes[] = {
	{"auto", MODE_AUTO, false}, {"off", MODE_OFF, false}, {"force", MODE_FORCE, false}, {NULL}};

static int mode = MODE_AUTO;
static create_upper_paths_hook_type next_paths_hook;
static planner_hook_type next_planner;

/*
 * True inside plan_query().  If another library calls standard_planner() directly, nobody would
 * call finish_cbt_plans() on the result, so we offer no path then.
 */
static bool is_planning = false;

/* A query's grouping step, and the paths found for it. */
typedef struct Offer
{
	PlannerInfo *root;
	UpperRelationKind step;
	RelOptInfo *input;
	RelOptInfo *output;
	List *key_expressions;
	Grouping whole;
	List *paths;
} Offer;

static double
count_groups(const Offer *offer, const Path *input)
{
	return estimate_num_groups(offer->root, offer->key_expressions, input->rows, NULL, NULL);
}

/*
 * Decides whether to make any path, and if so fills in offer->whole.  The cheap tests come first,
 * so that small queries take no longer to plan.
 */
static bool
is_worth_offering(Offer *offer, List *clauses, List *target_list)
{
	Path *input = offer->input->cheapest_total_path;

	if (mode == MODE_AUTO && (!enable_hashagg || are_few_groups(input->rows)))
		return false;
	if (clauses == NIL || !grouping_is_hashable(clauses))
		return false;
	offer->key_expressions = get_sortgrouplist_exprs(clauses, target_list);
	offer->whole = (Grouping){.clauses = clauses, .input = input, .is_forced = mode == MODE_FORCE};
	offer->whole.groups = count_groups(offer, input);
	if (mode == MODE_AUTO && are_few_groups(offer->whole.groups))
		return false;
	if (!OidIsValid(get_extension_oid("pmaccel", true)))
		return false;
	offer->whole.displaced = find_displaced(offer->root, offer->output, offer->step);
	return true;
}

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
	rows.target = rows.input->pathtarget;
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
	offer_path(offer, make_cbt_path(offer->root, offer->output, final));
}

static void
offer_parallel(Offer *offer, RelOptInfo *partial_relation, PathTarget *target)
{
	Grouping partial = offer->whole;
	Path *path;
	double rows;

	if (!offer->output->consider_parallel || offer->input->partial_pathlist == NIL)
		return;
	partial.stage = STAGE_PARTIAL;
	partial.target = target;
	partial.having = NIL;
	partial.input = linitial(offer->input->partial_pathlist);
	partial.groups = count_groups(offer, partial.input);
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
	offer_parallel(offer, partial, partial->reltarget);
	if (partial->cheapest_total_path != NULL)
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
 * Under pmaccel.cbt = force we drop the stock paths.  That also drops the Append of a partitionwise
 * plan, whose partitions have our node by now, so we make that Append again.
 */
static void
add_offered_paths(Offer *offer, List *partitions)
{
	ListCell *cell;

	if (mode == MODE_FORCE && offer->paths != NIL)
	{
		offer->output->pathlist = NIL;
		offer->output->partial_pathlist = NIL;
		if (partitions != NIL)
			add_paths_to_append_rel(offer->root, offer->output, partitions);
	}
	foreach(cell, offer->paths)
		add_path(offer->output, lfirst(cell));
}

static void
offer_group_by(Offer *offer, GroupPathExtraData *extra)
{
	if (offer->root->parse->groupingSets != NIL ||
		!is_worth_offering(offer, group_clauses(offer->root), extra->targetList))
		return;
	offer->whole.target = offer->output->reltarget;
	offer->whole.having = (List *) extra->havingQual;
	if (needs_rows((Node *) list_make2(offer->whole.target->exprs, offer->whole.having), NULL))
		offer_grouped_rows(offer);
	else if (mode == MODE_FORCE ||
			 !may_lose_to_hashing(offer->root, &offer->whole, offer->key_expressions))
	{
		offer_path(offer, make_cbt_path(offer->root, offer->output, offer->whole));
		offer_two_stages(offer);
	}
	add_offered_paths(offer, mode == MODE_FORCE ? grouped_partitions(offer) : NIL);
}

static void
offer_distinct(Offer *offer)
{
	Query *query = offer->root->parse;

	if (query->hasDistinctOn ||
		!is_worth_offering(offer, distinct_clauses(offer->root), query->targetList))
		return;

	/*
	 * Like create_final_distinct_paths(), suppose that rows which are already grouped are distinct.
	 */
	if (query->groupClause != NIL || query->groupingSets != NIL || query->hasAggs ||
		offer->root->hasHavingQual)
		offer->whole.groups = offer->whole.input->rows;
	offer->whole.target = offer->whole.input->pathtarget;
	offer_path(offer, make_cbt_path(offer->root, offer->output, offer->whole));
	add_offered_paths(offer, NIL);
}

static void
offer_paths(PlannerInfo *root, UpperRelationKind step, RelOptInfo *input, RelOptInfo *output,
			void *extra)
{
	Offer offer = {.root = root, .step = step, .input = input, .output = output};

	if (next_paths_hook != NULL)
		next_paths_hook(root, step, input, output, extra);
	if (mode == MODE_OFF || !is_planning)
		return;
	if (step == UPPERREL_GROUP_AGG)
		offer_group_by(&offer, extra);
	else if (step == UPPERREL_DISTINCT && input->cheapest_total_path != NULL)
		offer_distinct(&offer);
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	uint64 made_before = cbt_plans_made;
	bool was_planning = is_planning;
	PlannedStmt *volatile statement = NULL;

	is_planning = true;
	PG_TRY();
	{
		statement = next_planner != NULL ? next_planner(query, text, options, parameters)
										 : standard_planner(query, text, options, parameters);
	}
	PG_FINALLY();
	{
		is_planning = was_planning;
	}
	PG_END_TRY();
	if (cbt_plans_made != made_before)
		finish_cbt_plans(statement);
	return statement;
}

void
aggregate_hooks_init(void)
{
	DefineCustomEnumVariable("pmaccel.cbt", "Sets when the planner uses CBT Aggregate.",
							 "\"auto\" goes by cost, and \"force\" takes every grouping that the "
							 "node can run.",
							 &mode, MODE_AUTO, modes, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	RegisterCustomScanMethods(&cbt_scan_methods);
	next_paths_hook = create_upper_paths_hook;
	create_upper_paths_hook = offer_paths;
	next_planner = planner_hook;
	planner_hook = plan_query;
}
