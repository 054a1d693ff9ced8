/*
 * Estimates a scan of b3tree or buckethash; see cost.h.  The terms are those of btcostestimate(),
 * so that the planner compares the two fairly.  The constants are lower where the benchmarks show
 * less work.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/spccache.h"

#include "am/methods/ordered/column.h"
#include "am/methods/ordered/cost.h"
#include "am/methods/ordered/pattern.h"
#include "common/compat.h"
#include "common/statistics.h"

/* Later columns may order rows differently from the first. */
#define MULTICOLUMN_CORRELATION_SHARE 0.75

/* The conditions that narrow what is read, as opposed to those that filter it. */
typedef struct Bounds
{
	List *conditions;
	double ranges;
	int equal_columns;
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

static Bounds
find_bounds(PlannerInfo *root, const IndexPath *path)
{
	Bounds bounds = {.ranges = 1, .finds_one_row = path->indexinfo->unique};
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);
		ListCell *part;

		if (clause->indexcol > bounds.equal_columns)
			break;
		foreach(part, clause->indexquals)
			if (add_bound(root, &bounds, lfirst(part), path->indexinfo->opfamily[clause->indexcol]))
				bounds.equal_columns = clause->indexcol + 1;
	}
	bounds.finds_one_row &= bounds.equal_columns == path->indexinfo->nkeycolumns;
	return bounds;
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

/* Repeated scans find some of their pages cached. */
static Cost
page_cost(PlannerInfo *root, const IndexOptInfo *index, double pages, double scans, double loops)
{
	double random_cost;

	get_tablespace_page_costs(index->reltablespace, &random_cost, NULL);
	if (scans > 1)
		pages = index_pages_fetched(pages * scans, index->pages, index->pages, root) / loops;
	return pages * random_cost * PAGE_COST_SHARE;
}

void
estimate_key_scan(const SearchEffort *effort, PlannerInfo *root, IndexPath *path, double loop_count,
				  Cost *startup, Cost *total, Selectivity *selectivity, double *correlation,
				  double *pages)
{
	IndexOptInfo *index = path->indexinfo;
	List *conditions = get_quals_from_indexclauses(path->indexclauses);
	Bounds bounds = find_bounds(root, path);
	double indexed = Max(1, index->rel->tuples * share_matching(root, index, NIL));
	double operators = bounds.equal_columns > 0 ? effort->for_one_key : effort->for_a_range;
	Cost descent =
		(operators + effort->for_each_doubling * ceil(log2(indexed))) * cpu_operator_cost;
	Selectivity share_read;
	double entries;

	*selectivity = share_matching(root, index, conditions);
	share_read = list_length(bounds.conditions) == list_length(conditions)
					 ? *selectivity
					 : share_matching(root, index, bounds.conditions);
	entries =
		bounds.finds_one_row ? 1 : clamp_row_est(share_read * index->rel->tuples / bounds.ranges);
	*pages = ceil(Min(1, entries / indexed) * index->pages);
	*correlation = index_correlation(root, index);
	*startup = index_other_operands_eval_cost(root, conditions) + descent;
	*total = *startup + (bounds.ranges - 1) * descent +
			 page_cost(root, index, *pages, bounds.ranges * loop_count, loop_count) +
			 entries * bounds.ranges *
				 (cpu_index_tuple_cost + cpu_operator_cost * list_length(conditions));
}
