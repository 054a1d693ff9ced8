/*
 * fbrtree's amcostestimate.  The terms are those of gistcostestimate(), so that the planner
 * compares the two fairly.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "am/methods/fbrtree/callbacks.h"
#include "am/methods/page_cost.h"

/*
 * gistcostestimate() charges 50 operators for each page on the way down.  A descent here pins no
 * page, so it pays that only once.
 */
#define DESCENT_OPERATORS 50

/* Of GiST's cost for testing as many entries.  We call no function for each. */
#define ENTRY_COST_SHARE 0.5

/*
 * The planner offers all of "ORDER BY p <-> a, p <-> b" to the index.  Told that the path gives
 * only the first, it breaks the ties with an incremental sort.
 */
static void
keep_first_order(IndexPath *path)
{
	if (list_length(path->indexorderbys) <= 1)
		return;
	path->indexorderbys = list_make1(linitial(path->indexorderbys));
	path->indexorderbycols = list_make1_int(linitial_int(path->indexorderbycols));
	path->path.pathkeys = list_make1(linitial(path->path.pathkeys));
}

/*
 * The dimensions of a typical cube in the column.  ANALYZE stores no sample of very wide values,
 * but their average width still gives a lower bound.
 */
static int
typical_dimensions(PlannerInfo *root, const IndexOptInfo *index)
{
	static const int kinds[] = {STATISTIC_KIND_HISTOGRAM, STATISTIC_KIND_MCV};
	VariableStatData column;
	AttStatsSlot slot;
	int dimensions = 0;

	examine_variable(root, (Node *) linitial_node(TargetEntry, index->indextlist)->expr,
					 (int) index->rel->relid, &column);
	if (HeapTupleIsValid(column.statsTuple))
	{
		dimensions = ((Form_pg_statistic) GETSTRUCT(column.statsTuple))->stawidth /
					 (int) (2 * sizeof(double));
		for (size_t i = 0; i < lengthof(kinds); i++)
		{
			if (!get_attstatsslot(&slot, column.statsTuple, kinds[i], InvalidOid,
								  ATTSTATSSLOT_VALUES))
				continue;
			if (slot.nvalues > 0)
				dimensions = Max(dimensions, cube_dimensions(slot.values[slot.nvalues / 2]));
			free_attstatsslot(&slot);
		}
	}
	ReleaseVariableStats(column);
	return dimensions;
}

/*
 * The share of the rows that reorder.c fetches before it can be sure of the first.  That is large
 * where cubes have dimensions that the index lacks.  The third power is a rough fit to uniform
 * data.
 */
static double
share_fetched_early(PlannerInfo *root, const IndexPath *path)
{
	Oid type = path->indexinfo->opcintype[0];
	const Const *operand;
	Relation index;
	int indexed;
	int dimensions;
	bool is_known;

	if (path->indexorderbys == NIL ||
		cube_type(get_opfamily_proc(path->indexinfo->opfamily[0], type, type, FBR_OPTIONS_PROC)) ==
			NULL)
		return 0;
	index = index_open(path->indexinfo->indexoid, NoLock);
	indexed = cube_index_dimensions(index);
	index_close(index, NoLock);
	operand = (Const *) estimate_expression_value(
		root, lsecond(linitial_node(OpExpr, path->indexorderbys)->args));
	is_known = IsA(operand, Const) && !operand->constisnull;

	/* The operand of ~> counts the low and the high of each dimension. */
	if (getBaseType(exprType((const Node *) operand)) == INT4OID)
		return is_known && llabs(DatumGetInt32(operand->constvalue)) > 2LL * indexed;
	dimensions = typical_dimensions(root, path->indexinfo);
	if (is_known)
		dimensions = Max(dimensions, cube_dimensions(operand->constvalue));
	return dimensions > indexed ? pow(1 - (double) indexed / dimensions, 3) : 0;
}

void
fbrtree_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup, Cost *total,
			 Selectivity *selectivity, double *correlation, double *pages)
{
	double entries = Max(path->indexinfo->tuples, 1);
	GenericCosts costs = {0};
	int tests;

	keep_first_order(path);
	genericcostestimate(root, path, loop_count, &costs);
	tests = list_length(get_quals_from_indexclauses(path->indexclauses)) +
			list_length(path->indexorderbys);
	*startup = costs.indexStartupCost + (log(entries) + DESCENT_OPERATORS) * cpu_operator_cost +
			   share_fetched_early(root, path) * costs.numIndexTuples * costs.spc_random_page_cost;
	*total = *startup +
			 scattered_pages_cost(root, path->indexinfo, costs.numIndexPages, costs.num_sa_scans,
								  loop_count) +
			 costs.numIndexTuples * costs.num_sa_scans * ENTRY_COST_SHARE *
				 (cpu_index_tuple_cost + cpu_operator_cost * tests);
	*selectivity = costs.indexSelectivity;
	*correlation = costs.indexCorrelation;
	*pages = costs.numIndexPages;
}
