/*
 * Decides which queries the node can run, and in which shapes of plan.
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

/* False if another library has gone round plan_query, which must finish our plans. */
static bool is_planning = false;

/* A query's grouping step, and the paths found for it. */
typedef struct Offer
{
	PlannerInfo *root;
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

/* The cheap tests come first, for the sake of small queries. */
static bool
is_worth_offering(Offer *offer, List *clauses, List *target_list)
{
	Path *input = offer->input->cheapest_total_path;

	if (mode == MODE_AUTO && (!enable_hashagg || are_few_groups(input->rows)))
		return false;
	if (clauses == NIL || !grouping_is_hashable(clauses))
		return false;
	offer->key_expressions = get_sortgrouplist_exprs(clauses, target_list);
	offer->whole = (Grouping){.clauses = clauses, .input = input};
	offer->whole.groups = count_groups(offer, input);
	if (mode == MODE_AUTO && are_few_groups(offer->whole.groups))
		return false;
	return OidIsValid(get_extension_oid("pmaccel", true));
}

static void
offer_path(Offer *offer, Path *path)
{
	if (path != NULL)
		offer->paths = lappend(offer->paths, path);
}

/* Finds what only a stock Agg node can compute. */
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

/* A sorted Agg needs only that each group's rows come together. */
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

/* Unlike fetch_upper_rel, makes none. */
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
	Grouping partial = {.stage = STAGE_PARTIAL, .clauses = offer->whole.clauses, .target = target};
	Path *path;
	double rows;

	if (!offer->output->consider_parallel || offer->input->partial_pathlist == NIL)
		return;
	partial.input = linitial(offer->input->partial_pathlist);
	partial.groups = count_groups(offer, partial.input);
	path = make_cbt_path(offer->root, partial_relation, partial);
	if (path == NULL)
		return;
	rows = gathered_rows(path);
	offer_finalizing(offer, (Path *) create_gather_path(offer->root, partial_relation, path, target,
														NULL, &rows));
}

/* The stock planner has made the relation of partial states if the query allows them. */
static void
offer_two_stages(Offer *offer)
{
	RelOptInfo *partial =
		find_upper_relation(offer->root, UPPERREL_PARTIAL_GROUP_AGG, offer->output->relids);

	if (partial == NULL)
		return;
	offer_parallel(offer, partial, partial->reltarget);
	if (partial->cheapest_total_path != NULL)
		offer_finalizing(offer, partial->cheapest_total_path);
}

/* NIL unless each partition has been grouped by itself. */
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
	else if (mode == MODE_FORCE || !is_a_gamble(offer->root, &offer->whole, offer->key_expressions,
												linitial(offer->output->pathlist)))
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

	/* Rows that are grouped already are probably distinct, as the stock planner also supposes. */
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
	Offer offer = {.root = root, .input = input, .output = output};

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
