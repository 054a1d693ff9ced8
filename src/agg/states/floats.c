/*
 * The states of sum, avg, min, max, variance and stddev over floats.  state.c is the only caller.
 *
 * Every float is kept as a double, which holds a real exactly.
 */
#include "postgres.h"

#include <float.h>

#include "utils/float.h"

#include "agg/states/state.h"

/* No number of rows can overflow a sum of doubles that has been multiplied by this. */
#define OVERFLOW_SCALE 0x1p-64

/*
 * float8_accum() and float8_combine() fail if a deviation from the mean reaches 2^512, because they
 * square it.  So no stock plan succeeds on values that lie this far apart, rounding aside.
 */
#define OVERFLOWING_GAP 0x1p516
/* Each row adds less than this fraction to the rounding errors of our sum and the stock plan's. */
#define ROUNDING_PER_ROW (8 * DBL_EPSILON)

/* The words of an average, and of moments. */
enum
{
	SUM,
	GAP,
	SQUARES = GAP,
	COUNT
};

static inline uint64 *
word_at(const State *state, const CbtBatch *batch, uint32 record, int word)
{
	return cbt_column(batch, state->column + word) + record;
}

static inline double
double_at(const State *state, const CbtBatch *batch, uint32 record, int word)
{
	return DatumGetFloat8(*word_at(state, batch, record, word));
}

static void
start_values(const State *state, uint64 *values, int count, double absent)
{
	const Vector *input = state->input;
	bool single = state->input_length == sizeof(float4);

	for (int i = 0; i < count; i++)
	{
		double number =
			single ? DatumGetFloat4(input->values[i]) : DatumGetFloat8(input->values[i]);

		values[i] = Float8GetDatum(input->nulls[i] ? absent : number);
	}
}

void
floats_start(const State *state, const CbtBatch *staged, int count)
{
	uint64 *values = cbt_column(staged, state->column);
	bool has_squares = state->kind == STATE_FLOAT_MOMENTS;

	start_values(state, values, count,
				 state->kind == STATE_FLOAT_MIN   ? get_float8_nan()
				 : state->kind == STATE_FLOAT_MAX ? -get_float8_infinity()
												  : -0.0);
	if (state->kind != STATE_FLOAT_AVG && !has_squares)
		return;

	/* As in float8_accum(), the sum begins at positive zero, and an infinity has no deviation. */
	for (int i = 0; i < count; i++)
	{
		double value = DatumGetFloat8(values[i]);

		values[i] = Float8GetDatum(0.0 + value);
		*word_at(state, staged, i, SQUARES) =
			Float8GetDatum(has_squares && !isfinite(value) ? get_float8_nan() : 0);
		*word_at(state, staged, i, COUNT) = !state->input->nulls[i];
	}
}

/* Of two equal values the later wins, as in float8smaller().  That shows for 0 and -0. */
static void
merge_extremes(const State *state, const Merge *merge)
{
	uint64 *into = cbt_column(merge->into, state->column);
	const uint64 *from = cbt_column(merge->from, state->column);
	bool least = state->kind == STATE_FLOAT_MIN;

	for (uint32 i = 0; i < merge->count; i++)
	{
		CbtPair pair = merge->pairs[i];
		double a = DatumGetFloat8(into[pair.into]);
		double b = DatumGetFloat8(from[pair.from]);

		into[pair.into] = Float8GetDatum(least ? float8_min(a, b) : float8_max(a, b));
	}
}

/* Rounds the sum to the result's type.  It is infinite if it overflows that type. */
static inline double
add_floats(const State *state, double a, double b)
{
	bool single = state->kind == STATE_FLOAT_SUM && state->input_length == sizeof(float4);

	return single ? (float4) (a + b) : a + b;
}

static double
scaled_sum(const State *state, const CbtBatch *batch, uint32 record)
{
	double sum = double_at(state, batch, record, SUM);

	return flag_is_set(batch, record, state->is_scaled) ? sum : sum * OVERFLOW_SCALE;
}

static inline bool
is_either_scaled(const State *state, const Merge *merge, CbtPair pair)
{
	return flag_is_set(merge->into, pair.into, state->is_scaled) ||
		   flag_is_set(merge->from, pair.from, state->is_scaled);
}

/*
 * The tree adds up stretches of a group's rows, and one of those can overflow although no running
 * total of the stock plan does.  So such a sum is scaled down, and only the final one must fit.
 */
static inline void
merge_sum(const State *state, const Merge *merge, CbtPair pair)
{
	double sum = add_floats(state, double_at(state, merge->into, pair.into, SUM),
							double_at(state, merge->from, pair.from, SUM));

	if (unlikely(isinf(sum) || is_either_scaled(state, merge, pair)))
	{
		bool stays_scaled;

		sum = add_floats(state, scaled_sum(state, merge->into, pair.into),
						 scaled_sum(state, merge->from, pair.from));
		stays_scaled = isinf(add_floats(state, sum / OVERFLOW_SCALE, 0)) && !isinf(sum);
		flags_assign(merge->into, pair.into, state->is_scaled,
					 stays_scaled ? state->is_scaled.mask : 0);
		if (!stays_scaled)
			sum /= OVERFLOW_SCALE;
	}
	*word_at(state, merge->into, pair.into, SUM) = Float8GetDatum(sum);
}

/* Returns how far apart the means of two records are, scaled down, or zero if it cannot matter. */
static double
gap_between(const State *state, const Merge *merge, CbtPair pair)
{
	double into_count = (double) *word_at(state, merge->into, pair.into, COUNT);
	double from_count = (double) *word_at(state, merge->from, pair.from, COUNT);
	double gap;

	if (into_count == 0 || from_count == 0)
		return 0;
	gap = fabs(scaled_sum(state, merge->into, pair.into) / into_count -
			   scaled_sum(state, merge->from, pair.from) / from_count);
	return gap > OVERFLOWING_GAP * OVERFLOW_SCALE ? gap : 0;
}

/*
 * The stock average also sums squared deviations, and fails when they overflow.  We cannot compute
 * those, since among huge values a rounding error alone would overflow.  Instead the state keeps
 * the widest gap between the means of two merged records, for average() to judge.  Nearly always it
 * stays zero, which compresses to nothing.
 */
static void
merge_averages(const State *state, const Merge *merge)
{
	for (uint32 i = 0; i < merge->count; i++)
	{
		CbtPair pair = merge->pairs[i];
		double gap = double_at(state, merge->from, pair.from, GAP);
		double size = fabs(double_at(state, merge->into, pair.into, SUM)) +
					  fabs(double_at(state, merge->from, pair.from, SUM));

		if (unlikely(size > OVERFLOWING_GAP || gap > 0))
		{
			gap = fmax(fmax(gap, gap_between(state, merge, pair)),
					   double_at(state, merge->into, pair.into, GAP));
			*word_at(state, merge->into, pair.into, GAP) = Float8GetDatum(gap);
		}
		merge_sum(state, merge, pair);
		*word_at(state, merge->into, pair.into, COUNT) +=
			*word_at(state, merge->from, pair.from, COUNT);
	}
}

/*
 * The method of Youngs and Cramer, with the same operations as the stock plan: those of
 * float8_accum() to add one value, and those of float8_combine() to add several.
 */
static void
merge_moments(const State *state, const Merge *merge, CbtPair pair)
{
	uint64 *counter = word_at(state, merge->into, pair.into, COUNT);
	uint64 added = *word_at(state, merge->from, pair.from, COUNT);
	double n1 = (double) (int64) *counter;
	double n2 = (double) (int64) added;
	double sum1 = double_at(state, merge->into, pair.into, SUM);
	double sum2 = double_at(state, merge->from, pair.from, SUM);
	double sum = float8_pl(sum1, sum2);
	double squares = double_at(state, merge->into, pair.into, SQUARES) +
					 double_at(state, merge->from, pair.from, SQUARES);

	if (n1 > 0 && added == 1)
	{
		double deviation = sum2 * (n1 + 1) - sum;

		squares += deviation * deviation / ((n1 + 1) * n1);
	}
	else if (n1 > 0 && added > 1)
	{
		double deviation = sum1 / n1 - sum2 / n2;

		squares += n1 * n2 * deviation * deviation / (n1 + n2);
	}

	/* With an infinity among the values, "squares" is NaN. */
	if (unlikely(isinf(squares)))
		float_overflow_error();
	*word_at(state, merge->into, pair.into, SUM) = Float8GetDatum(sum);
	*word_at(state, merge->into, pair.into, SQUARES) = Float8GetDatum(squares);
	*counter += added;
}

void
floats_merge(const State *state, const Merge *merge)
{
	if (state->kind == STATE_FLOAT_SUM)
		for (uint32 i = 0; i < merge->count; i++)
			merge_sum(state, merge, merge->pairs[i]);
	else if (state->kind == STATE_FLOAT_MOMENTS)
		for (uint32 i = 0; i < merge->count; i++)
			merge_moments(state, merge, merge->pairs[i]);
	else if (state->kind == STATE_FLOAT_AVG)
		merge_averages(state, merge);
	else
		merge_extremes(state, merge);
}

/*
 * Fails only where the stock plan is sure to, however its sums are rounded.  An infinite or NaN
 * input may keep that plan from failing, and it leaves our sum infinite or NaN.
 */
static double
average(const Stored *stored, double count)
{
	double gap = DatumGetFloat8(stored_word(stored, GAP));
	double size = fabs(scaled_sum(stored->state, stored->batch, stored->record));
	double rounding = size * ROUNDING_PER_ROW; /* of the mean */
	double mean = DatumGetFloat8(stored_word(stored, SUM)) / count;

	if (isfinite(size) && (gap - rounding > OVERFLOWING_GAP * OVERFLOW_SCALE ||
						   size - rounding * count > DBL_MAX * OVERFLOW_SCALE))
		float_overflow_error();
	return flag_is_set(stored->batch, stored->record, stored->state->is_scaled)
			   ? mean / OVERFLOW_SCALE
			   : mean;
}

Datum
floats_result(const Stored *stored, Statistic statistic, bool *null)
{
	const State *state = stored->state;
	double count;
	double variance;

	if (state->kind != STATE_FLOAT_AVG && state->kind != STATE_FLOAT_MOMENTS)
	{
		if (flag_is_set(stored->batch, stored->record, state->is_scaled))
			float_overflow_error();
		if (state->input_length == sizeof(float4))
			return Float4GetDatum((float4) DatumGetFloat8(stored_word(stored, SUM)));
		return stored_word(stored, SUM);
	}
	count = (double) stored_word(stored, COUNT);
	*null = count < least_count(statistic);
	if (*null)
		return 0;
	if (state->kind == STATE_FLOAT_AVG)
		return Float8GetDatum(average(stored, count));
	variance = DatumGetFloat8(stored_word(stored, SQUARES)) / (count + 1 - least_count(statistic));
	return Float8GetDatum(statistic >= STATISTIC_STDDEV_POP ? sqrt(variance) : variance);
}
