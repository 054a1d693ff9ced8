/*
 * Keeps CBT Aggregate from needing much more memory or temporary space than the stock plan that it
 * would displace.  hooks.c asks how that plan holds its groups, and plan.c and cost.c ask what the
 * node may therefore do.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "agg/general_aggregate.h"
#include "agg/path.h"
#include "agg/word_aggregate.h"

/* This allows six aggregates over one bigint column and its key, or nine over an integer. */
#define MOST_STATE_BYTES_PER_ROW_BYTE 1.5

/* Returns NULL at a scan or a join. */
static const Path *
path_below(const Path *path)
{
	switch (nodeTag(path))
	{
		case T_AggPath:
			return ((const AggPath *) path)->subpath;
		case T_AppendPath:
			return ((const AppendPath *) path)->subpaths != NIL
					   ? linitial(((const AppendPath *) path)->subpaths)
					   : NULL;
		case T_MergeAppendPath:
			return linitial(((const MergeAppendPath *) path)->subpaths);
		case T_GatherMergePath:
			return ((const GatherMergePath *) path)->subpath;
		case T_GatherPath:
			return ((const GatherPath *) path)->subpath;
		case T_GroupPath:
			return ((const GroupPath *) path)->subpath;
		case T_IncrementalSortPath:
		case T_SortPath:
			return ((const SortPath *) path)->subpath;
		case T_ProjectionPath:
			return ((const ProjectionPath *) path)->subpath;
		case T_UpperUniquePath:
			return ((const UpperUniquePath *) path)->subpath;
		default:
			return NULL;
	}
}

/*
 * Returns the stock path that the planner would finally choose.  Under ORDER BY or LIMIT that may
 * be one that is sorted or starts early, and not the cheapest.
 */
static const Path *
best_stock_path(PlannerInfo *root, RelOptInfo *relation)
{
	Path *cheapest = linitial(relation->pathlist);
	double wanted = root->tuple_fraction; /* from 1 up, it is a number of rows */
	double fraction = wanted >= 1 ? wanted / clamp_row_est(cheapest->rows) : wanted;
	Path *ready = get_cheapest_fractional_path_for_pathkeys(relation->pathlist, root->sort_pathkeys,
															NULL, fraction);
	SortPath *sorted;

	if (ready == NULL || ready == cheapest)
		return cheapest;
	sorted = create_sort_path(root, relation, cheapest, root->sort_pathkeys, root->limit_tuples);
	return compare_fractional_path_costs(&sorted->path, ready, fraction) < 0 ? cheapest : ready;
}

Displaced
find_displaced(PlannerInfo *root, RelOptInfo *relation)
{
	Displaced displaced = DISPLACED_STREAM;

	for (const Path *path = best_stock_path(root, relation); path != NULL; path = path_below(path))
	{
		if (IsA(path, AggPath) && ((const AggPath *) path)->aggstrategy == AGG_HASHED)
			return DISPLACED_HASH;
		if (IsA(path, SortPath))
			displaced = DISPLACED_SORT;
	}
	return displaced;
}

/*
 * Whether the state may grow after its first row.  That of array_agg grows with each row, and that
 * of max(text) when a longer value arrives.  Of an aggregate that is not built in we know only the
 * state's type.
 */
static bool
state_may_grow(const Aggref *aggref)
{
	HeapTuple tuple;
	Form_pg_aggregate form;
	bool holds_sums;

	if (aggref->aggtranstype != INTERNALOID && get_typlen(aggref->aggtranstype) > 0)
		return false;
	if (aggref->aggfnoid >= FirstUnpinnedObjectId)
		return true;

	/* Built-in sums, averages and statistics declare their state's size, or keep it in an array. */
	tuple = look_up_aggregate(aggref);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	holds_sums = form->aggtransspace > 0 || type_is_array(form->aggtranstype);
	ReleaseSysCache(tuple);
	return !holds_sums;
}

/*
 * Like HashAggregate, the group table cannot stop the states that it has admitted from growing past
 * the memory limit.  So of states that may grow, it admits no more than the displaced plan would:
 * as many as HashAggregate expects to fit, or none in place of a plan that has one group in hand.
 */
double
group_table_capacity(const Grouping *grouping, double expected_to_fit)
{
	ListCell *cell;

	foreach(cell, grouping->aggregates)
		if (state_may_grow(lfirst(cell)))
			return grouping->displaced == DISPLACED_HASH ? ceil(expected_to_fit) + 1 : 0;
	return PG_UINT32_MAX;
}

/*
 * A fast path puts a state in each record, whereas a stock plan spills only the row.  So dozens of
 * aggregates over one column, as in a pivot table, would need many times the temporary space.  Such
 * a query does without the fast paths, and its records then hold the columns.
 */
bool
should_use_fast_paths(const Grouping *grouping)
{
	double row_bytes = MAXALIGN(SizeofMinimalTupleHeader) + grouping->input->pathtarget->width;
	int state_bytes = 0;
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		Aggref *aggref = lfirst(cell);
		WordKind kind = word_kind(aggref, grouping->stage);

		if (kind == WORD_NONE)
			return false;

		/* Once it is bit-packed, the state of a single row takes no more than its argument. */
		if (word_kind(aggref, STAGE_WHOLE) == WORD_COUNT)
			state_bytes++;
		else
			state_bytes += get_typlen(linitial_oid(aggref->aggargtypes));
	}
	return state_bytes <= MOST_STATE_BYTES_PER_ROW_BYTE * row_bytes;
}
