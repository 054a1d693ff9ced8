/*
 * The planner's estimate for cceh and wbtree.  A lookup is priced like one in a hash index.  If
 * some column has no condition, the hash is not known, and the scan is priced as a pass over the
 * whole index.
 */
#include "postgres.h"

#include "access/genam.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "am/methods/hashed/hashed.h"
#include "am/methods/hashed/fields.h"
#include "am/methods/page_cost.h"

static bool
names_values(const RestrictInfo *condition)
{
	return !IsA(condition->clause, NullTest) ||
		   ((const NullTest *) condition->clause)->nulltesttype == IS_NULL;
}

static bool
covers_every_column(const IndexPath *path)
{
	int covered = 0;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);

		covered += clause->indexcol == covered && names_values(linitial(clause->indexquals));
	}
	return covered == path->indexinfo->nkeycolumns;
}

Aim
hashed_expected_aim(const void *shape, const IndexPath *path)
{
	if (!covers_every_column(path))
		return AIM_NONE;
	return ((const FieldLayout *) shape)->is_packed ? AIM_EXACT : AIM_RECHECK;
}

/* The share of rows that a pass cannot rule out, which must then be fetched. */
static Selectivity
share_passing_filter(PlannerInfo *root, const IndexPath *path)
{
	IndexOptInfo *info = path->indexinfo;
	Relation index = index_open(info->indexoid, NoLock);
	bool is_packed = fields_are_packed(index);
	List *filters = NIL;
	ListCell *cell;

	index_close(index, NoLock);
	foreach(cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);

		if (is_packed || clause->indexcol == 0)
			filters = list_concat(filters, clause->indexquals);
	}
	return clauselist_selectivity(root, add_predicate_to_index_quals(info, filters),
								  (int) info->rel->relid, JOIN_INNER, NULL);
}

double
hashed_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup, Cost *total,
			Selectivity *selectivity, double *correlation, double *pages)
{
	const IndexOptInfo *index = path->indexinfo;
	GenericCosts generic = {0};
	Cost entries_cost;

	genericcostestimate(root, path, loop_count, &generic);
	*startup = generic.indexStartupCost;
	*correlation = 0;
	if (covers_every_column(path))
	{
		entries_cost = generic.numIndexTuples * generic.num_sa_scans *
					   (cpu_index_tuple_cost + cpu_operator_cost * list_length(path->indexclauses));
		*total = *startup + entries_cost +
				 scattered_pages_cost(root, index, generic.numIndexPages, generic.num_sa_scans,
									  loop_count);
		*selectivity = generic.indexSelectivity;
		*pages = generic.numIndexPages;
		return generic.num_sa_scans;
	}
	*selectivity =
		index->hypothetical ? generic.indexSelectivity : share_passing_filter(root, path);
	*pages = index->pages;
	entries_cost = index->tuples * cpu_operator_cost +
				   *selectivity * index->rel->tuples * cpu_index_tuple_cost;
	*total = *startup + entries_cost + whole_pool_cost(index);
	return 1;
}
