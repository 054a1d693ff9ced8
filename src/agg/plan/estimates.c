/*
 * Estimates how many groups a query has, for hooks.c and offer.c.
 */
#include "postgres.h"

#include <math.h>

#include "utils/selfuncs.h"

#include "agg/plan/path.h"

#define FEW_ROWS 10000
#define FEW_GROUPS 20000

/* See count_likely_groups().  It makes 30,000 of a million. */
#define UNKNOWN_KEY_EXPONENT 0.75

bool
are_few_rows(double rows)
{
	return rows < FEW_ROWS;
}

bool
are_few_groups(double groups)
{
	return groups < FEW_GROUPS;
}

double
count_groups(PlannerInfo *root, List *keys, List *sets, double rows)
{
	double groups = 0;
	ListCell *cell;

	foreach(cell, sets)
		groups += estimate_num_groups(root, keys_of_set(keys, lfirst(cell)), rows, NULL, NULL);
	return groups;
}

/* With "or_columns", a plain column counts as known even if it has no statistics. */
static List *
known_keys(PlannerInfo *root, List *keys, bool or_columns)
{
	List *known = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		VariableStatData key;

		examine_variable(root, lfirst(cell), 0, &key);
		if (HeapTupleIsValid(key.statsTuple) || key.isunique || (or_columns && IsA(key.var, Var)))
			known = lappend(known, lfirst(cell));
		ReleaseVariableStats(key);
	}
	return known;
}

double
count_known_groups(PlannerInfo *root, const Grouping *grouping)
{
	return estimate_num_groups(root, known_keys(root, grouping->keys, false), grouping->input->rows,
							   NULL, NULL);
}

/*
 * estimate_num_groups() supposes that an expression without statistics, such as the day of a
 * timestamp, has as many values as the columns in it.  But people group by an expression in order
 * to get fewer.  Our paths report the stock estimate, so that the rest of the plan stays the same,
 * and are priced by this lower one.
 */
double
count_likely_groups(PlannerInfo *root, const Grouping *grouping)
{
	List *known = known_keys(root, grouping->keys, true);

	if (list_length(known) == list_length(grouping->keys))
		return grouping->groups;
	return Min(Max(pow(grouping->groups, UNKNOWN_KEY_EXPONENT),
				   estimate_num_groups(root, known, grouping->input->rows, NULL, NULL)),
			   grouping->groups);
}
