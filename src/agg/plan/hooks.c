/*
 * The planner hooks, which decide which queries CBT Aggregate can run.
 *
 * The planner calls offer_paths() when it has made the stock paths for a GROUP BY, a DISTINCT or a
 * UNION.  We describe the step to offer.c, which adds our paths beside them.  plan_query() wraps
 * the whole planner, so that finish.c can adjust our nodes once the plan is complete.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "parser/parse_oper.h"

#include "agg/plan/hooks.h"
#include "agg/plan/path.h"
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

/* The cheap tests come first, so that small queries take no longer to plan. */
static bool
is_worth_offering(const Path *input, List *clauses)
{
	if (input == NULL || (mode == MODE_AUTO && (!enable_hashagg || are_few_rows(input->rows))))
		return false;
	return grouping_is_hashable(clauses) && OidIsValid(get_extension_oid("pmaccel", true));
}

/* Returns each grouping set as the numbers of its clauses.  A plain GROUP BY is one set. */
static List *
number_sets(List *clauses, List *sets_of_references)
{
	List *sets = NIL;
	ListCell *cell;

	for (int i = 0; i < Max(list_length(sets_of_references), 1); i++)
	{
		List *set = NIL;

		foreach(cell, clauses)
			if (sets_of_references == NIL ||
				list_member_int(list_nth(sets_of_references, i),
								(int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef))
				set = lappend_int(set, foreach_current_index(cell));
		sets = lappend(sets, set);
	}
	return sets;
}

/* Fills in what all steps have in common.  Returns false if the node cannot take the input. */
static bool
describe(Offer *offer, Path *input, List *clauses, List *sets_of_references)
{
	offer->whole.input = input;
	offer->whole.clauses = clauses;
	offer->whole.sets = number_sets(clauses, sets_of_references);
	offer->whole.is_forced = mode == MODE_FORCE;
	if (offer->input != NULL && offer->input->partial_pathlist != NIL)
		offer->partial_input = linitial(offer->input->partial_pathlist);
	return complete_grouping(offer->root, &offer->whole);
}

static void
estimate_groups(Offer *offer)
{
	Grouping *whole = &offer->whole;

	whole->groups = count_groups(offer->root, whole->keys, whole->sets, whole->input->rows);
	whole->likely_groups = count_likely_groups(offer->root, whole);
}

static void
offer_group_by(Offer *offer, GroupPathExtraData *extra)
{
	PlannerInfo *root = offer->root;
	Path *input = offer->input->cheapest_total_path;
	List *clauses = group_clauses(root);

	/*
	 * Without keys, only DISTINCT and percentiles leave anything to group.  If the planner has
	 * dropped all keys as constant, an empty input must give no group, and ours would.
	 */
	if (clauses == NIL && (root->numOrderedAggs == 0 || root->parse->groupClause != NIL))
		return;
	offer->whole.target = offer->output->reltarget;
	offer->whole.having = (List *) extra->havingQual;
	if (!is_worth_offering(input, clauses) ||
		!describe(offer, input, clauses, root->parse->groupingSets) ||
		reads_more_than_keys(root, &offer->whole))
		return;
	estimate_groups(offer);
	offer_grouping(offer);
}

static void
offer_distinct(Offer *offer)
{
	Query *query = offer->root->parse;
	Path *input = offer->input->cheapest_total_path;
	List *clauses = distinct_clauses(offer->root);

	/*
	 * Grouping sets may have made a constant null, or just one of two equal expressions.  But
	 * set_plan_references() would give us the constant itself, or the first of those columns twice.
	 */
	if (query->groupingSets != NIL)
		return;
	if (query->hasDistinctOn || clauses == NIL || !is_worth_offering(input, clauses) ||
		!describe(offer, input, clauses, NIL))
		return;

	/*
	 * Like create_final_distinct_paths(), suppose that rows which are already grouped are distinct.
	 */
	if (query->groupClause != NIL || query->hasAggs || offer->root->hasHavingQual)
		offer->whole.groups = offer->whole.likely_groups = input->rows;
	else
		estimate_groups(offer);
	offer_grouping(offer);
}

/* Returns the rows from which a path of a UNION removes duplicates, or NULL for any other path. */
static Path *
input_of_union(const Path *path)
{
	Path *input = IsA(path, AggPath)           ? ((const AggPath *) path)->subpath
				  : IsA(path, UpperUniquePath) ? ((const UpperUniquePath *) path)->subpath
											   : NULL;

	return input != NULL && IsA(input, SortPath) ? ((SortPath *) input)->subpath : input;
}

/* A UNION compares all its columns, by the operators that the parser finds for their types. */
static List *
clauses_of_union(const PathTarget *columns)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, columns->exprs)
	{
		SortGroupClause *clause = makeNode(SortGroupClause);

		clause->tleSortGroupRef = get_pathtarget_sortgroupref(columns, foreach_current_index(cell));
		if (clause->tleSortGroupRef == 0)
			return NIL;
		get_sort_group_operators(exprType(lfirst(cell)), false, false, false, &clause->sortop,
								 &clause->eqop, NULL, &clause->hashable);
		clauses = lappend(clauses, clause);
	}
	return clauses;
}

/* The hook has no input relation for a set operation, so we look under the stock path. */
static void
offer_union(Offer *offer)
{
	Path *stock = linitial(offer->output->pathlist);
	Path *input = input_of_union(stock);
	List *clauses = input != NULL ? clauses_of_union(input->pathtarget) : NIL;

	/*
	 * A set operation above may want the rows converted, or marked with a flag.  The planner has
	 * then put that in the target of a stock Agg, and our node would return them as they were.
	 */
	if (clauses == NIL || !equal(stock->pathtarget->exprs, input->pathtarget->exprs))
		return;
	if (!is_worth_offering(input, clauses) || !describe(offer, input, clauses, NIL))
		return;
	if (IsA(input, GatherPath))
		offer->partial_input = ((GatherPath *) input)->subpath;
	offer->whole.groups = offer->whole.likely_groups = stock->rows;
	offer_grouping(offer);
}

static void
offer_paths(PlannerInfo *root, UpperRelationKind step, RelOptInfo *input, RelOptInfo *output,
			void *extra)
{
	Offer offer = {.root = root, .step = step, .input = input, .output = output};

	if (next_paths_hook != NULL)
		next_paths_hook(root, step, input, output, extra);
	if (mode == MODE_OFF || !is_planning || output->pathlist == NIL)
		return;
	if (step == UPPERREL_GROUP_AGG)
		offer_group_by(&offer, extra);
	else if (step == UPPERREL_DISTINCT)
		offer_distinct(&offer);
	else if (step == UPPERREL_SETOP)
		offer_union(&offer);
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
