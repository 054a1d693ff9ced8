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
	search->is_ordered = order != NULL && (order->sk_flags & SK_ISNULL) == 0;
	if (search->is_ordered)
		search->shape->type->order(search, order->sk_strategy, order->sk_argument);
	for (int i = 0; i < scan->numberOfKeys; i++)
		add_condition(search, &scan->keyData[i]);
	if (search->next_window != NULL)
		search->next_window(search);
	return search->query.values || search->query.nulls;
}

MatchVerdict
search_test(const Search *search, const FbrMatch *match, RestoredValue *value)
{
	const SpatialType *type = search->shape->type;
	MatchVerdict verdict = search_needs_recheck(search) ? MATCH_DOUBTFUL : MATCH_ACCEPTED;

	if (match->key == NULL)
		return verdict;

	/* A key that was set apart comes with every window, and only the first may return it. */
	if (type->restore == NULL)
		return search->windows_passed == 0 || !isnan(match->key[0]) ? verdict : MATCH_REJECTED;
	type->restore(match->key, value);
	for (int i = 0; i < search->condition_count; i++)
	{
		const Condition *condition = &search->conditions[i];
		Datum passes;

		if (!condition->may_fail)
			passes = FunctionCall2(condition->function, PointerGetDatum(value), condition->operand);
		else if (!try_operator(condition->function, PointerGetDatum(value), condition->operand,
							   &passes))
		{
			verdict = MATCH_DOUBTFUL;
			continue;
		}
		if (!DatumGetBool(passes))
			return MATCH_REJECTED;
	}
	return verdict;
}
