/*
 * The states of count, and of sum, avg, min and max over integers, dates, times and booleans.
 * state.c is the only caller.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "agg/states/state.h"

static void
start_values(const State *state, uint64 *values, int count)
{
	const Vector *input = state->input;
	int length = state->input_length;
	int64 absent = state->kind == STATE_MIN   ? PG_INT64_MAX
				   : state->kind == STATE_MAX ? PG_INT64_MIN
											  : 0;

	for (int i = 0; i < count; i++)
	{
		int64 value = sign_extended(input->values[i], length);

		values[i] = input->nulls[i] ? absent : value;
	}
}

void
integers_start(const State *state, const CbtBatch *staged, int count)
{
	uint64 *values = cbt_column(staged, state->column);
	uint64 *high = values + staged->stride;
	uint64 *counts = values + (state_words(state->kind) - 1) * staged->stride;
	const bool *nulls = state->input->nulls;

	if (state->kind != STATE_COUNT)
		start_values(state, values, count);
	if (state->kind == STATE_WIDE_SUM || state->kind == STATE_WIDE_AVG)
		for (int i = 0; i < count; i++)
			high[i] = (int64) values[i] >> 63;
	if (state->seen.mask == 0)
		for (int i = 0; i < count; i++)
			counts[i] = !nulls[i];
}

/* This wraps on overflow, as int4_sum() does.  It would take four billion rows in one group. */
static void
merge_sums(const Merge *merge, int column)
{
	uint64 *into = cbt_column(merge->into, column);
	const uint64 *from = cbt_column(merge->from, column);
	const CbtPair *end = merge->pairs + merge->count;

	for (const CbtPair *pair = merge->pairs; pair < end; pair++)
		into[pair->into] += from[pair->from];
}

static void
merge_wide_sums(const Merge *merge, int column)
{
	uint64 *low = cbt_column(merge->into, column);
	uint64 *high = cbt_column(merge->into, column + 1);
	const uint64 *from_low = cbt_column(merge->from, column);
	const uint64 *from_high = cbt_column(merge->from, column + 1);

	for (uint32 i = 0, count = merge->count; i < count; i++)
	{
		CbtPair pair = merge->pairs[i];
		uint64 sum = low[pair.into] + from_low[pair.from];

		high[pair.into] += from_high[pair.from] + (sum < from_low[pair.from]);
		low[pair.into] = sum;
	}
}

static void
merge_extremes(const Merge *merge, int column, bool least)
{
	int64 *into = (int64 *) cbt_column(merge->into, column);
	const int64 *from = (const int64 *) cbt_column(merge->from, column);

	for (uint32 i = 0, count = merge->count; i < count; i++)
	{
		CbtPair pair = merge->pairs[i];
		int64 a = into[pair.into];
		int64 b = from[pair.from];

		into[pair.into] = least ? Min(a, b) : Max(a, b);
	}
}

void
integers_merge(const State *state, const Merge *merge)
{
	if (state->kind == STATE_MIN || state->kind == STATE_MAX)
		merge_extremes(merge, state->column, state->kind == STATE_MIN);
	else if (state->kind == STATE_WIDE_SUM || state->kind == STATE_WIDE_AVG)
		merge_wide_sums(merge, state->column);
	else
		merge_sums(merge, state->column);
	if (state->kind == STATE_AVG || state->kind == STATE_WIDE_AVG)
		merge_sums(merge, state->column + state_words(state->kind) - 1);
}

Datum
integers_result(const Stored *stored, bool *null)
{
	StateKind kind = stored->state->kind;
	uint64 low = stored_word(stored, 0);
	Decimal sum = {.digits = (int64) low};
	Decimal count = {0};

	if (state_is_result(kind))
		return low;
	if (kind != STATE_AVG)
		sum.digits = (int128) ((uint128) stored_word(stored, 1) << 64 | low);
	if (kind == STATE_WIDE_SUM)
		return decimal_to_numeric(sum);
	count.digits = stored_word(stored, state_words(kind) - 1);
	*null = count.digits == 0;
	if (*null)
		return 0;
	return DirectFunctionCall2(numeric_div, decimal_to_numeric(sum), decimal_to_numeric(count));
}
