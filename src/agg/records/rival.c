/*
 * Reckons the least memory that the displaced plan needs for each row or group, for both groupers.
 */
#include "postgres.h"

#include "executor/nodeAgg.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "agg/records/rival.h"

/* The least that HashAggregate or Sort spends on a tuple: its entry in an array, and its header. */
#define RIVAL_TUPLE_BYTES 32
/* Sort needs only the entry if its rows have one column, which is passed by value. */
#define RIVAL_DATUM_BYTES 24

static size_t
tuple_bytes(const Layout *layout, const Keys *keys)
{
	size_t bytes = RIVAL_TUPLE_BYTES;

	for (int i = 0; i < layout->field_count; i++)
		if (layout->fields[i].by_value)
			bytes += i < keys->count ? keys->items[i].length : layout->fields[i].length;
	return bytes;
}

CbtRival
rival_sort(CustomScan *plan, const Layout *layout, const Keys *keys)
{
	Bitmapset *columns = plan_columns_read(plan, plan->custom_exprs);
	int number;
	bool is_one_datum =
		bms_get_singleton_member(columns, &number) &&
		get_typbyval(exprType(
			(Node *) list_nth_node(TargetEntry, plan->custom_scan_tlist, number - 1)->expr));

	return (CbtRival){.memory_limit = (size_t) work_mem * 1024,
					  .record_bytes = is_one_datum ? RIVAL_DATUM_BYTES : tuple_bytes(layout, keys)};
}

CbtRival
rival_of_groups(CustomScan *plan, const Layout *layout, const Keys *keys)
{
	CbtRival hash = {get_hash_memory_limit(), tuple_bytes(layout, keys)};
	double sorted_bytes = (double) rival_sort(plan, layout, keys).record_bytes;
	Bitmapset *states = NULL;

	for (int i = 0; i < plan_aggregate_count(plan); i++)
		states = bms_add_member(states, plan_aggregate(plan, i)->aggtransno);
	hash.record_bytes += bms_num_members(states) * sizeof(AggStatePerGroupData);

	/* A sort holds no states, so it may have room for more groups in its smaller limit. */
	if (plan_displaced(plan) != DISPLACED_HASH)
		hash.record_bytes = Min(hash.record_bytes, (size_t) (sorted_bytes * hash_mem_multiplier));
	return hash;
}
