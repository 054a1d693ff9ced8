/*
 * Starts, merges and finalizes the states of the fast paths, for the Grouper.
 *
 * A row whose input is null, or which FILTER rejects, gets the state that changes nothing when it
 * is merged: zero for a sum, the greatest value for a minimum.  So the merge loops need not test
 * for nulls.  Every float is kept as a double, which holds a real exactly.
 */
#include "postgres.h"

#include <float.h>

#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "agg/word_aggregate.h"

/* The greatest power of ten in a bigint. */
#define WIDE_RADIX INT64CONST(1000000000000000000)

/* No number of rows can overflow a sum of doubles that has been multiplied by this. */
#define OVERFLOW_SCALE 0x1p-64

/*
 * float8_accum() and float8_combine() fail if a deviation from the mean reaches 2^512, because they
 * square it.  So no stock plan succeeds on values that lie this far apart, rounding aside.
 */
#define OVERFLOWING_GAP 0x1p516
/* Each row adds less than this fraction to the rounding errors of our sum and the stock plan's. */
#define ROUNDING_PER_ROW (8 * DBL_EPSILON)

static WordKind
kind_of_function(Oid function)
{
	switch (function)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return WORD_COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
			return WORD_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
			return WORD_AVG;
		case F_SUM_INT8:
			return WORD_WIDE_SUM;
		case F_AVG_INT8:
			return WORD_WIDE_AVG;
		case F_MIN_INT2:
		case F_MIN_INT4:
		case F_MIN_INT8:
		case F_MIN_DATE:
		case F_MIN_TIME:
		case F_MIN_TIMESTAMP:
		case F_MIN_TIMESTAMPTZ:
			return WORD_MIN;
		case F_MAX_INT2:
		case F_MAX_INT4:
		case F_MAX_INT8:
		case F_MAX_DATE:
		case F_MAX_TIME:
		case F_MAX_TIMESTAMP:
		case F_MAX_TIMESTAMPTZ:
			return WORD_MAX;
		case F_SUM_FLOAT4:
		case F_SUM_FLOAT8:
			return WORD_FLOAT_SUM;
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
			return WORD_FLOAT_AVG;
		case F_MIN_FLOAT4:
		case F_MIN_FLOAT8:
			return WORD_FLOAT_MIN;
		case F_MAX_FLOAT4:
		case F_MAX_FLOAT8:
			return WORD_FLOAT_MAX;
		default:
			return WORD_NONE;
	}
}

int
word_state_size(WordKind kind)
{
	if (kind == WORD_WIDE_AVG || kind == WORD_FLOAT_AVG)
		return 3;
	return kind == WORD_AVG || kind == WORD_WIDE_SUM ? 2 : 1;
}

WordKind
word_kind(const Aggref *aggref, Stage stage)
{
	WordKind kind = kind_of_function(aggref->aggfnoid);

	/*
	 * A partial state may come from a stock node or go to one, so it must have the aggregate's own
	 * transition type.  Our states of one word do, and the longer ones do not.
	 */
	if (stage != STAGE_WHOLE && word_state_size(kind) > 1)
		return WORD_NONE;
	return stage == STAGE_FINALIZE && kind == WORD_COUNT ? WORD_SUM : kind;
}

static bool
keeps_count(WordKind kind)
{
	return kind == WORD_COUNT || kind == WORD_AVG || kind == WORD_WIDE_AVG ||
		   kind == WORD_FLOAT_AVG;
}

void
word_aggregate_init(WordAggregate *aggregate, Layout *layout, Oid input_type)
{
	Assert(aggregate->kind != WORD_NONE);
	if (!keeps_count(aggregate->kind))
		aggregate->seen = layout_add_flag(layout);
	if (aggregate->kind == WORD_FLOAT_SUM || aggregate->kind == WORD_FLOAT_AVG)
		aggregate->is_scaled = layout_add_flag(layout);
	aggregate->column = layout_add_word(layout);
	for (int i = 1; i < word_state_size(aggregate->kind); i++)
		layout_add_word(layout);
	if (aggregate->kind != WORD_COUNT)
		aggregate->input_length = get_typlen(input_type);
}

static void
start_integers(const WordAggregate *aggregate, uint64 *state, int count)
{
	const Staged *staged = &aggregate->staged;
	int length = aggregate->input_length;
	int64 absent = aggregate->kind == WORD_MIN   ? PG_INT64_MAX
				   : aggregate->kind == WORD_MAX ? PG_INT64_MIN
												 : 0;

	for (int i = 0; i < count; i++)
		state[i] = staged->nulls[i] ? absent : sign_extended(staged->values[i], length);
}

static void
start_floats(const WordAggregate *aggregate, uint64 *state, int count, double absent)
{
	const Staged *staged = &aggregate->staged;
	bool single = aggregate->input_length == sizeof(float4);

	for (int i = 0; i < count; i++)
	{
		Datum value = staged->values[i];
		double number = single ? DatumGetFloat4(value) : DatumGetFloat8(value);

		state[i] = Float8GetDatum(staged->nulls[i] ? absent : number);
	}
}

/* The sum begins at positive zero, as in float8_accum(). */
static void
start_float_averages(const WordAggregate *aggregate, uint64 *sums, uint64 *gaps, int count)
{
	start_floats(aggregate, sums, count, 0);
	for (int i = 0; i < count; i++)
	{
		sums[i] = Float8GetDatum(0.0 + DatumGetFloat8(sums[i]));
		gaps[i] = Float8GetDatum(0);
	}
}

void
word_aggregate_start(const WordAggregate *aggregate, const CbtBatch *batch, uint32 first_record,
					 int count)
{
	uint64 *state = cbt_column(batch, aggregate->column) + first_record;
	uint64 *second = state + batch->stride;
	uint64 *counts = state + (word_state_size(aggregate->kind) - 1) * batch->stride;
	uint64 *flags = cbt_column(batch, aggregate->seen.column) + first_record;
	uint64 seen = aggregate->seen.mask;
	const bool *nulls = aggregate->staged.nulls;

	switch (aggregate->kind)
	{
		case WORD_NONE:
		case WORD_COUNT:
			break;
		case WORD_SUM:
		case WORD_AVG:
		case WORD_MIN:
		case WORD_MAX:
			start_integers(aggregate, state, count);
			break;
		case WORD_WIDE_SUM:
		case WORD_WIDE_AVG:
			start_integers(aggregate, state, count);
			for (int i = 0; i < count; i++)
				second[i] = (int64) state[i] >> 63;
			break;
		case WORD_FLOAT_SUM:
			start_floats(aggregate, state, count, -0.0);
			break;
		case WORD_FLOAT_MIN:
			start_floats(aggregate, state, count, get_float8_nan());
			break;
		case WORD_FLOAT_MAX:
			start_floats(aggregate, state, count, -get_float8_infinity());
			break;
		case WORD_FLOAT_AVG:
			start_float_averages(aggregate, state, second, count);
			break;
	}
	if (keeps_count(aggregate->kind))
		for (int i = 0; i < count; i++)
			counts[i] = !nulls[i];
	else
		for (int i = 0; i < count; i++)
			flags[i] |= nulls[i] ? 0 : seen;
}

/* This wraps on overflow, as int4_sum() does.  It would take four billion rows in one group. */
static void
merge_sums(uint64 *sums, const CbtPair *pairs, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
		sums[pairs[i].into] += sums[pairs[i].from];
}

static void
merge_wide_sums(uint64 *low, uint64 *high, const CbtPair *pairs, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
	{
		CbtPair pair = pairs[i];

		low[pair.into] += low[pair.from];
		high[pair.into] += high[pair.from] + (low[pair.into] < low[pair.from]);
	}
}

static void
merge_extremes(int64 *values, bool least, const CbtPair *pairs, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
	{
		int64 a = values[pairs[i].into];
		int64 b = values[pairs[i].from];

		values[pairs[i].into] = least ? Min(a, b) : Max(a, b);
	}
}

/* Of two equal values the later wins, as in float8smaller().  That shows for 0 and -0. */
static void
merge_float_extremes(uint64 *values, bool least, const CbtPair *pairs, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
	{
		double a = DatumGetFloat8(values[pairs[i].into]);
		double b = DatumGetFloat8(values[pairs[i].from]);

		values[pairs[i].into] = Float8GetDatum(least ? float8_min(a, b) : float8_max(a, b));
	}
}

/* Rounds the sum to the result's type.  It is infinite if it overflows that type. */
static inline double
add_floats(const WordAggregate *aggregate, double a, double b)
{
	bool single = aggregate->kind == WORD_FLOAT_SUM && aggregate->input_length == sizeof(float4);

	return single ? (float4) (a + b) : a + b;
}

static double
scaled_sum(const WordAggregate *aggregate, const CbtBatch *batch, uint32 record)
{
	double sum = DatumGetFloat8(cbt_column(batch, aggregate->column)[record]);

	return flag_is_set(batch, record, aggregate->is_scaled) ? sum : sum * OVERFLOW_SCALE;
}

/*
 * The tree adds up stretches of a group's rows, and one of those can overflow although no running
 * total of the stock plan does.  So such a sum is scaled down, and only the final one must fit.
 */
static inline void
merge_float_sum(const WordAggregate *aggregate, const CbtBatch *batch, CbtPair pair)
{
	uint64 *sums = cbt_column(batch, aggregate->column);
	uint64 *flags = cbt_column(batch, aggregate->is_scaled.column);
	uint64 is_scaled = aggregate->is_scaled.mask;
	double sum =
		add_floats(aggregate, DatumGetFloat8(sums[pair.into]), DatumGetFloat8(sums[pair.from]));

	if (unlikely(isinf(sum) || ((flags[pair.into] | flags[pair.from]) & is_scaled) != 0))
	{
		sum = add_floats(aggregate, scaled_sum(aggregate, batch, pair.into),
						 scaled_sum(aggregate, batch, pair.from));
		if (isinf(add_floats(aggregate, sum / OVERFLOW_SCALE, 0)) && !isinf(sum))
			flags[pair.into] |= is_scaled;
		else
		{
			flags[pair.into] &= ~is_scaled;
			sum /= OVERFLOW_SCALE;
		}
	}
	sums[pair.into] = Float8GetDatum(sum);
}

/*
 * The stock average also sums squared deviations, and fails when they overflow.  We cannot compute
 * those, since among huge values a rounding error alone would overflow.  Instead the state keeps
 * the widest gap between the means of two merged records, scaled down, for float_average() to
 * judge.
 */
static void
merge_float_averages(const WordAggregate *aggregate, const CbtBatch *batch, const CbtPair *pairs,
					 uint32 count)
{
	uint64 *gaps = cbt_column(batch, aggregate->column) + batch->stride;
	uint64 *counts = gaps + batch->stride;

	for (uint32 i = 0; i < count; i++)
	{
		CbtPair pair = pairs[i];
		double gap = Max(DatumGetFloat8(gaps[pair.into]), DatumGetFloat8(gaps[pair.from]));

		if (counts[pair.into] > 0 && counts[pair.from] > 0)
		{
			double a = scaled_sum(aggregate, batch, pair.into) / (double) counts[pair.into];
			double b = scaled_sum(aggregate, batch, pair.from) / (double) counts[pair.from];

			/* A gap that cannot matter stays zero, which compresses to nothing. */
			if (unlikely(fabs(a - b) > OVERFLOWING_GAP * OVERFLOW_SCALE))
				gap = Max(gap, fabs(a - b));
		}
		merge_float_sum(aggregate, batch, pair);
		gaps[pair.into] = Float8GetDatum(gap);
		counts[pair.into] += counts[pair.from];
	}
}

void
word_aggregate_merge(const WordAggregate *aggregate, const CbtBatch *batch, const CbtPair *pairs,
					 uint32 count)
{
	uint64 *state = cbt_column(batch, aggregate->column);
	size_t stride = batch->stride;

	switch (aggregate->kind)
	{
		case WORD_NONE:
		case WORD_COUNT:
		case WORD_SUM:
			merge_sums(state, pairs, count);
			break;
		case WORD_AVG:
			merge_sums(state, pairs, count);
			merge_sums(state + stride, pairs, count);
			break;
		case WORD_WIDE_SUM:
			merge_wide_sums(state, state + stride, pairs, count);
			break;
		case WORD_WIDE_AVG:
			merge_wide_sums(state, state + stride, pairs, count);
			merge_sums(state + 2 * stride, pairs, count);
			break;
		case WORD_MIN:
		case WORD_MAX:
			merge_extremes((int64 *) state, aggregate->kind == WORD_MIN, pairs, count);
			break;
		case WORD_FLOAT_SUM:
			for (uint32 i = 0; i < count; i++)
				merge_float_sum(aggregate, batch, pairs[i]);
			break;
		case WORD_FLOAT_MIN:
		case WORD_FLOAT_MAX:
			merge_float_extremes(state, aggregate->kind == WORD_FLOAT_MIN, pairs, count);
			break;
		case WORD_FLOAT_AVG:
			merge_float_averages(aggregate, batch, pairs, count);
			break;
	}
}

static Datum
numeric_of(int64 value)
{
	return NumericGetDatum(int64_to_numeric(value));
}

static Datum
wide_numeric_of(uint64 low, uint64 high)
{
	int128 value = (int128) ((uint128) high << 64 | low);
	Datum upper;

	if (value == (int64) low)
		return numeric_of((int64) low);
	upper = DirectFunctionCall2(numeric_mul, numeric_of((int64) (value / WIDE_RADIX)),
								numeric_of(WIDE_RADIX));
	return DirectFunctionCall2(numeric_add, upper, numeric_of((int64) (value % WIDE_RADIX)));
}

/*
 * Fails only where the stock plan is sure to, however its sums are rounded.  An infinite or NaN
 * input may keep that plan from failing, and it leaves our sum infinite or NaN.
 */
static double
float_average(const WordAggregate *aggregate, const CbtBatch *batch, uint32 record, double count)
{
	const uint64 *state = cbt_column(batch, aggregate->column) + record;
	double gap = DatumGetFloat8(state[batch->stride]);
	double size = fabs(scaled_sum(aggregate, batch, record));
	double rounding = size * ROUNDING_PER_ROW; /* of the mean */
	double mean = DatumGetFloat8(state[0]) / count;

	if (isfinite(size) && (gap - rounding > OVERFLOWING_GAP * OVERFLOW_SCALE ||
						   size - rounding * count > DBL_MAX * OVERFLOW_SCALE))
		float_overflow_error();
	return flag_is_set(batch, record, aggregate->is_scaled) ? mean / OVERFLOW_SCALE : mean;
}

static Datum
average(const WordAggregate *aggregate, const CbtBatch *batch, uint32 record, bool *null)
{
	const uint64 *state = cbt_column(batch, aggregate->column) + record;
	size_t stride = batch->stride;
	int64 count = (int64) state[(word_state_size(aggregate->kind) - 1) * stride];
	Datum sum;

	*null = count == 0;
	if (*null)
		return 0;
	if (aggregate->kind == WORD_FLOAT_AVG)
		return Float8GetDatum(float_average(aggregate, batch, record, (double) count));
	sum = aggregate->kind == WORD_AVG ? numeric_of((int64) state[0])
									  : wide_numeric_of(state[0], state[stride]);
	return DirectFunctionCall2(numeric_div, sum, numeric_of(count));
}

Datum
word_aggregate_result(const WordAggregate *aggregate, const CbtBatch *batch, uint32 record,
					  bool *null)
{
	const uint64 *state = cbt_column(batch, aggregate->column) + record;

	*null = aggregate->seen.mask != 0 && !flag_is_set(batch, record, aggregate->seen);
	switch (aggregate->kind)
	{
		case WORD_AVG:
		case WORD_WIDE_AVG:
		case WORD_FLOAT_AVG:
			return average(aggregate, batch, record, null);
		case WORD_WIDE_SUM:
			return wide_numeric_of(state[0], state[batch->stride]);
		case WORD_FLOAT_SUM:
		case WORD_FLOAT_MIN:
		case WORD_FLOAT_MAX:
			if (flag_is_set(batch, record, aggregate->is_scaled))
				float_overflow_error();
			if (aggregate->input_length == sizeof(float4))
				return Float4GetDatum((float4) DatumGetFloat8(state[0]));
			return state[0];
		default:
			return state[0];
	}
}
