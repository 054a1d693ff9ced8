/*
 * Reads the planner's statistics.
 */
#include "postgres.h"

#include "catalog/pg_statistic.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "common/statistics.h"

double
first_column_correlation(PlannerInfo *root, const IndexOptInfo *index, Oid less)
{
	double correlation = 0;
	VariableStatData variable;
	AttStatsSlot slot;

	examine_variable(root, (Node *) linitial_node(TargetEntry, index->indextlist)->expr,
					 (int) index->rel->relid, &variable);
	if (HeapTupleIsValid(variable.statsTuple) &&
		get_attstatsslot(&slot, variable.statsTuple, STATISTIC_KIND_CORRELATION, less,
						 ATTSTATSSLOT_NUMBERS))
	{
		if (slot.nnumbers == 1)
			correlation = slot.numbers[0];
		free_attstatsslot(&slot);
	}
	ReleaseVariableStats(variable);
	return correlation;
}
