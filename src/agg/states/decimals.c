/*
 * The states of sum and avg over numerics, and of variance and stddev over numerics and integers.
 * state.c is the only caller.
 *
 * A sum is a Decimal with the largest scale of its terms, which is the scale of the stock result.
 * Whatever does not fit there, including NaN and the infinities, is added up by numeric_add() in a
 * field of the record, its "rest".  So the result is always exact.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "agg/states/state.h"

enum
{
	LOW,
	HIGH,
	TALLY,
	SUM_WORDS
};

/* The tally holds the scale, whether there is a rest, and above those the number of terms. */
#define SCALE_MASK ((uint64) 0x7F)
#define HAS_REST ((uint64) 0x80)
#define COUNT_SHIFT 8

/* The columns of one sum in a batch. */
typedef struct Sums
{
	uint64 *low;
	uint64 *high;
	uint64 *tallies;
} Sums;

/* The sum of the values is number 0, and that of their squares number 1. */
static inline Sums
sums_in(const CbtBatch *batch, const State *state, int number)
{
	int column = state->column + number * SUM_WORDS;

	return (Sums){cbt_column(batch, column + LOW), cbt_column(batch, column + HIGH),
				  cbt_column(batch, column + TALLY)};
}

static inline Decimal
load_sum(Sums sums, uint32 record)
{
	return (Decimal){(int128) ((uint128) sums.high[record] << 64 | sums.low[record]),
					 (int) (sums.tallies[record] & SCALE_MASK)};
}

/* "tally" is without the scale. */
static inline void
store_sum(Sums sums, uint32 record, Decimal sum, uint64 tally)
{
	sums.low[record] = (uint64) sum.digits;
	sums.high[record] = (uint64) (sum.digits >> 64);
	sums.tallies[record] = tally | sum.scale;
}

static pg_attribute_always_inline void
start_sums(const State *state, const CbtBatch *staged, const Vector **fields, int count, int number)
{
	const Vector *input = state->input;
	Sums sums = sums_in(staged, state, number);
	Vector *rests = &state->rests[number];
	bool has_rests = false;

	for (int i = 0; i < count; i++)
	{
		Decimal term = input->nulls[i] ? (Decimal){0} : vector_decimal(input, i);
		Datum value;

		if (likely(term.scale != SCALE_TOO_WIDE &&
				   (number == 0 || decimal_multiply(term, term, &term))))
		{
			store_sum(sums, i, term, (uint64) !input->nulls[i] << COUNT_SHIFT);
			continue;
		}
		if (!has_rests)
			memset(rests->nulls, true, count);
		has_rests = true;
		value = vector_numeric(input, i);
		rests->values[i] = number == 0 ? value : DirectFunctionCall2(numeric_mul, value, value);
		rests->nulls[i] = false;
		store_sum(sums, i, (Decimal){0}, 1 << COUNT_SHIFT | HAS_REST);
	}
	fields[state->field + number] = has_rests ? rests : &null_vector;
}

void
decimals_start(const State *state, const CbtBatch *staged, const Vector **fields, int count)
{
	start_sums(state, staged, fields, count, 0);
	if (state->kind == STATE_DECIMAL_MOMENTS)
		start_sums(state, staged, fields, count, 1);
}

/* Zero stands for no numeric. */
static Datum
add_numerics(Datum a, Datum b)
{
	return a == 0 ? b : b == 0 ? a : DirectFunctionCall2(numeric_add, a, b);
}

static void
merge_with_rests(const State *state, const Merge *merge, CbtPair pair, int number)
{
	Sums into = sums_in(merge->into, state, number);
	Sums from = sums_in(merge->from, state, number);
	int field = state->field + number;
	MemoryContext outer = MemoryContextSwitchTo(merge->scratch);
	Datum rest = merge_field(merge, pair, field);
	uint64 tally = (into.tallies[pair.into] & ~SCALE_MASK) +
				   (from.tallies[pair.from] & ~(SCALE_MASK | HAS_REST));
	Decimal sum;

	CHECK_FOR_INTERRUPTS();
	if (!decimal_add(load_sum(into, pair.into), load_sum(from, pair.from), &sum))
	{
		rest = add_numerics(rest, decimal_to_numeric(load_sum(into, pair.into)));
		sum = load_sum(from, pair.from);
	}
	store_sum(into, pair.into, sum, tally | HAS_REST);
	rest = add_numerics(rest, state_field(merge->layout, merge->into, pair.into, field));
	record_replace_field(merge->layout, merge->tree, pair.into, field, rest);
	MemoryContextSwitchTo(outer);
	reset_if_used(merge->scratch);
}

static pg_noinline void
merge_unlike_sums(const State *state, const Merge *merge, CbtPair pair, int number)
{
	Sums into = sums_in(merge->into, state, number);
	Sums from = sums_in(merge->from, state, number);
	uint64 added = from.tallies[pair.from] & ~SCALE_MASK;
	Decimal sum;

	if ((added & HAS_REST) == 0 &&
		decimal_add(load_sum(into, pair.into), load_sum(from, pair.from), &sum))
		store_sum(into, pair.into, sum, (into.tallies[pair.into] & ~SCALE_MASK) + added);
	else
		merge_with_rests(state, merge, pair, number);
}

/* The loop itself adds only sums of one scale that are far from overflowing, which is nearly all.
 */
static void
merge_sums(const State *state, const Merge *merge, int number)
{
	Sums into = sums_in(merge->into, state, number);
	Sums from = sums_in(merge->from, state, number);
	const CbtPair *end = merge->pairs + merge->count;

	for (const CbtPair *pair = merge->pairs; pair < end; pair++)
	{
		size_t to = pair->into;
		uint64 added = from.tallies[pair->from];
		uint64 tally = into.tallies[to];
		uint64 low = from.low[pair->from];
		int64 high;

		if (likely((((tally & SCALE_MASK) ^ added) & (SCALE_MASK | HAS_REST)) == 0 &&
				   !__builtin_add_overflow((int64) into.high[to], (int64) from.high[pair->from],
										   &high) &&
				   high < PG_INT64_MAX))
		{
			into.high[to] = high + __builtin_add_overflow(into.low[to], low, &low);
			into.low[to] = low;
			into.tallies[to] = tally + (added & ~SCALE_MASK);
		}
		else if (added != 0)
			merge_unlike_sums(state, merge, *pair, number);
	}
}

void
decimals_merge(const State *state, const Merge *merge)
{
	merge_sums(state, merge, 0);
	if (state->kind == STATE_DECIMAL_MOMENTS)
		merge_sums(state, merge, 1);
}

static Datum
whole_sum(const Stored *stored, int number)
{
	const State *state = stored->state;

	return add_numerics(
		decimal_to_numeric(load_sum(sums_in(stored->batch, state, number), stored->record)),
		state_field(stored->layout, stored->batch, stored->record, state->field + number));
}

static Datum
product(Datum a, Datum b)
{
	return DirectFunctionCall2(numeric_mul, a, b);
}

static bool
is_greater(Datum a, Datum b)
{
	return DatumGetBool(DirectFunctionCall2(numeric_gt, a, b));
}

/*
 * The stock stddev rounds the root to the scale of the variance, whereas numeric_sqrt() may keep
 * more places.  Rounding those again gives one unit too many if the first rounding reached a half.
 */
static Datum
rounded_root(Datum variance)
{
	Datum scale = DirectFunctionCall1(numeric_scale, variance);
	Datum root =
		DirectFunctionCall2(numeric_round, DirectFunctionCall1(numeric_sqrt, variance), scale);
	Datum half = NumericGetDatum(int64_div_fast_to_numeric(5, DatumGetInt32(scale) + 1));
	Datum least = DirectFunctionCall2(numeric_sub, root, half);

	if (!is_greater(root, half) || !is_greater(product(least, least), variance))
		return root;
	return DirectFunctionCall2(numeric_round, DirectFunctionCall2(numeric_sub, least, half), scale);
}

/* (n * sum of squares - sum^2) / (n * (n - 1)), or over n^2 for a population. */
Datum
decimals_spread(Datum sum, Datum squares, int64 count, Statistic statistic)
{
	Datum n = decimal_to_numeric((Decimal){count, 0});
	Datum zero = decimal_to_numeric((Decimal){0});
	Datum variance;

	if (numeric_is_nan(DatumGetNumeric(sum)))
		return sum;
	variance = DirectFunctionCall2(numeric_sub, product(n, squares), product(sum, sum));
	if (!is_greater(variance, zero))
		return zero;
	variance = DirectFunctionCall2(
		numeric_div, variance,
		decimal_to_numeric((Decimal){(int128) count * (count + 1 - least_count(statistic)), 0}));
	return statistic >= STATISTIC_STDDEV_POP ? rounded_root(variance) : variance;
}

Datum
decimals_result(const Stored *stored, Statistic statistic, bool *null)
{
	int64 count = (int64) (stored_word(stored, TALLY) >> COUNT_SHIFT);

	*null = count < least_count(statistic);
	if (*null)
		return 0;
	if (statistic == STATISTIC_VALUE)
		return whole_sum(stored, 0);
	if (statistic == STATISTIC_MEAN)
		return DirectFunctionCall2(numeric_div, whole_sum(stored, 0),
								   decimal_to_numeric((Decimal){count, 0}));
	return decimals_spread(whole_sum(stored, 0), whole_sum(stored, 1), count, statistic);
}
