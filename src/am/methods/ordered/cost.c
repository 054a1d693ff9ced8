/*
 * Estimates a scan of b3tree or buckethash; see cost.h.  The terms are those of btcostestimate(),
 * so that the planner compares the two fairly.  The constants are lower where the benchmarks show
 * less work.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"

#include "am/methods/ordered/column.h"
#include "am/methods/ordered/cost.h"
#include "am/methods/ordered/pattern.h"
#include "am/methods/page_cost.h"
#include "common/compat.h"
#include "common/statistics.h"

/* Later columns may order rows differently from the first. */
#define MULTICOLUMN_CORRELATION_SHARE 0.75

/* The conditions that narrow what is read, as opposed to those that filter it. */
typedef struct Bounds
{
	List *conditions;
	double ranges;
	int columns;        /* that have been looked at */
	int equal_columns;  /* the last with an equality is the one before this */
	bool finds_one_row; /* if the index is unique and all its columns are equal */
} Bounds;

static bool
pattern_has_prefix(PlannerInfo *root, const OpExpr *match, int strategy)
{
	const Const *pattern = (Const *) estimate_expression_value(root, lsecond(match->args));

	return IsA(pattern, Const) && !pattern->constisnull &&
		   VARSIZE(pattern_prefix(strategy, pattern->constvalue, match->inputcollid)) > VARHDRSZ;
}

/* Returns true for an equality. */
static bool
add_bound(PlannerInfo *root, Bounds *bounds, RestrictInfo *condition, Oid family)
{
	Expr *clause = condition->clause;
	int strategy = InvalidStrategy;

	if (IsA(clause, OpExpr))
		strategy = get_op_opfamily_strategy(((OpExpr *) clause)->opno, family);
	else if (IsA(clause, ScalarArrayOpExpr))
		strategy = get_op_opfamily_strategy(((ScalarArrayOpExpr *) clause)->opno, family);
	else if (IsA(clause, NullTest) && ((NullTest *) clause)->nulltesttype == IS_NULL)
	{
		strategy = BTEqualStrategyNumber;
		bounds->finds_one_row = false;
	}
	if (strategy > BTMaxStrategyNumber &&
		!(IsA(clause, OpExpr) && pattern_has_prefix(root, (OpExpr *) clause, strategy)))
		return false;
	if (strategy == BTEqualStrategyNumber && IsA(clause, ScalarArrayOpExpr))
		bounds->ranges *=
			Max(1, estimate_array_length(root, lsecond(((ScalarArrayOpExpr *) clause)->args)));
	bounds->conditions = lappend(bounds->conditions, condition);
	return strategy == BTEqualStrategyNumber;
}

static Selectivity
share_matching(PlannerInfo *root, IndexOptInfo *index, List *conditions)
{
	return clauselist_selectivity(root, add_predicate_to_index_quals(index, conditions),
								  (int) index->rel->relid, JOIN_INNER, NULL);
}

static double
index_correlation(PlannerInfo *root, const IndexOptInfo *index)
{
	Oid less = get_opfamily_member(index->opfamily[0], index->opcintype[0], index->opcintype[0],
								   BTLessStrategyNumber);
	double correlation = OidIsValid(less) ? first_column_correlation(root, index, less) : 0;

	return index->nkeycolumns > 1 ? correlation * MULTICOLUMN_CORRELATION_SHARE : correlation;
}

typedef struct Estimate
{
	PlannerInfo *root;
	IndexOptInfo *index;
	double loops;
	List *conditions;
	Selectivity selectivity; /* of all those */
	double indexed;
	Cost descent;

	/* Of the best way so far. */
	Cost cost;
	double pages;
} Estimate;

/* The scan may use these bounds and test the other conditions.  It does so if that is cheaper. */
static void
consider_bounds(Estimate *estimate, const Bounds *bounds)
{
	IndexOptInfo *index = estimate->index;
	int tests = list_length(estimate->conditions);
	Selectivity share = list_length(bounds->conditions) == tests
							? estimate->selectivity
							: share_matching(estimate->root, index, bounds->conditions);
	double entries = bounds->finds_one_row && bounds->equal_columns == index->nkeycolumns
						 ? 1
						 : clamp_row_est(share * index->rel->tuples / bounds->ranges);
	double pages = ceil(Min(1, entries / estimate->indexed) * index->pages);
	Cost cost =
		(bounds->ranges - 1) * estimate->descent +
		scattered_pages_cost(estimate->root, index, pages, bounds->ranges, estimate->loops) +
		entries * bounds->ranges * (cpu_index_tuple_cost + cpu_operator_cost * tests);

	if (cost < estimate->cost)
	{
		estimate->cost = cost;
		estimate->pages = pages;
	}
}

/* How many values a scan must skip through in a column, or zero if we have no statistics. */
static double
values_to_skip(const Estimate *estimate, int column, List *its_conditions)
{
	PlannerInfo *root = estimate->root;
	int relation = (int) estimate->index->rel->relid;
	VariableStatData variable;
	bool is_guess;
	double values;

	examine_variable(root,
					 (Node *) list_nth_node(TargetEntry, estimate->index->indextlist, column)->expr,
					 relation, &variable);
	values = get_variable_numdistinct(&variable, &is_guess);
	ReleaseVariableStats(variable);
	if (is_guess)
		return 0;
	return clamp_row_est(values *
						 clauselist_selectivity(root, its_conditions, relation, JOIN_INNER, NULL));
}

/* Adds the conditions on the next column.  */
static void
add_column(const Estimate *estimate, const IndexPath *path, Bounds *bounds)
{
	int column = bounds->columns++;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);
		ListCell *part;

		foreach(part, clause->indexcol == column ? clause->indexquals : NIL)
			if (add_bound(estimate->root, bounds, lfirst(part), estimate->index->opfamily[column]))
				bounds->equal_columns = column + 1;
	}
}

/* Goes through the columns, and considers stopping wherever the next one multiplies the ranges. */
static void
consider_all_bounds(Estimate *estimate, const IndexPath *path)
{
	int last =
		path->indexclauses != NIL ? llast_node(IndexClause, path->indexclauses)->indexcol : 0;
	Bounds bounds = {.ranges = 1, .finds_one_row = estimate->index->unique};

	while (bounds.columns <= last)
	{
		Bounds before = bounds;
		double values;

		before.conditions = list_copy(bounds.conditions);
		add_column(estimate, path, &bounds);
		if (bounds.ranges > before.ranges && before.columns > 0)
			consider_bounds(estimate, &before);
		if (bounds.equal_columns == bounds.columns || bounds.columns > last)
			continue;
		bounds.finds_one_row = false;
		consider_bounds(estimate, &bounds);
		values = values_to_skip(estimate, before.columns,
								list_copy_tail(bounds.conditions, list_length(before.conditions)));
		if (values == 0)
			return;
		bounds.ranges *= values;
	}
	consider_bounds(estimate, &bounds);
}

static bool
begins_with_equality(const Estimate *estimate, const IndexPath *path)
{
	Bounds bounds = {.ranges = 1};

	add_column(estimate, path, &bounds);
	return bounds.equal_columns > 0;
}

void
estimate_key_scan(const SearchEffort *effort, PlannerInfo *root, IndexPath *path, double loop_count,
				  Cost *startup, Cost *total, Selectivity *selectivity, double *correlation,
				  double *pages)
{
	IndexOptInfo *index = path->indexinfo;
	Estimate estimate = {.root = root,
						 .index = index,
						 .loops = loop_count,
						 .conditions = get_quals_from_indexclauses(path->indexclauses),
						 .indexed = Max(1, index->rel->tuples * share_matching(root, index, NIL)),
						 .cost = INFINITY};
	double operators =
		effort->for_one_key != effort->for_a_range && begins_with_equality(&estimate, path)
			? effort->for_one_key
			: effort->for_a_range;

	estimate.descent =
		(operators + effort->for_each_doubling * pg_ceil_log2_64((uint64) estimate.indexed)) *
		cpu_operator_cost;
	estimate.selectivity = share_matching(root, index, estimate.conditions);
	consider_all_bounds(&estimate, path);
	*selectivity = estimate.selectivity;
	*pages = estimate.pages;
	*correlation = index_correlation(root, index);
	*startup = index_other_operands_eval_cost(root, estimate.conditions) + estimate.descent;
	*total = *startup + estimate.cost;
}
