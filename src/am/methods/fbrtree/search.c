/*
 * Reads the scan keys, and tests matches; see search.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "am/methods/fbrtree/arithmetic.h"
#include "am/methods/fbrtree/search.h"

/* Done once here, and not by the operator for each row. */
static Datum
detoasted_operand(const ScanKeyData *key)
{
	if (key->sk_strategy == POINT_IN_POLYGON_STRATEGY)
		return PointerGetDatum(PG_DETOAST_DATUM(key->sk_argument));
	return key->sk_argument;
}

static void
add_condition(Search *search, ScanKey key)
{
	Datum operand;

	if (key->sk_flags & SK_SEARCHNULL)
	{
		search->query.values = false;
		return;
	}
	search->query.nulls = false;
	if (key->sk_flags & SK_SEARCHNOTNULL)
		return;
	if (key->sk_flags & SK_ISNULL)
	{
		search->query.values = false;
		return;
	}
	operand = detoasted_operand(key);
	search->conditions[search->condition_count++] =
		(Condition){&key->sk_func, operand,
					key->sk_strategy == POINT_IN_POLYGON_STRATEGY ||
						key->sk_strategy == POINT_IN_CIRCLE_STRATEGY};
	search->shape->type->narrow(search, key->sk_strategy, operand);
}

bool
search_start(Search *search, const IndexScanDescData *scan)
{
	const ScanKeyData *order = scan->numberOfOrderBys > 0 ? scan->orderByData : NULL;

	/* See keep_first_order(). */
	if (scan->numberOfOrderBys > 1)
		elog(ERROR, "fbrtree orders by one distance at most");
	fbr_query_reset(&search->query, &search->shape->core);
	search->query.nulls = true;
	search->query.context = search;
	search->condition_count = 0;
	search->next_window = NULL;
	search->windows_passed = 0;
	if (search->shape->type->start != NULL)
		search->shape->type->start(search, scan);
	search->is_ordered = order != NULL && (order->sk_flags & SK_ISNULL) == 0;
	if (search->is_ordered)
		search->shape->type->order(search, order->sk_strategy, order->sk_argument);

	/* reorder.c counts on the order of rows among equal keys. */
	search->query.ties_are_unordered = !search_needs_reorder(search);
	for (int i = 0; i < scan->numberOfKeys; i++)
		add_condition(search, &scan->keyData[i]);
	if (search->next_window != NULL)
		search->next_window(search);
	return search->query.values || search->query.nulls;
}

MatchVerdict
search_try_condition(const Condition *condition, const RestoredValue *value)
{
	Datum passes;

	if (!try_operator(condition->function, PointerGetDatum(value), condition->operand, &passes))
		return MATCH_DOUBTFUL;
	return DatumGetBool(passes) ? MATCH_ACCEPTED : MATCH_REJECTED;
}
