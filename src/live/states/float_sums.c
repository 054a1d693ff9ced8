/*
 * The counters for sums of floats; see counters.h.
 *
 * Every finite double is a multiple of 2^-1074, and so a sum of them is a long integer.  We keep
 * that exactly, in base 2^32, with a slot for each digit and no carrying, and round only when it is
 * read.  This is Kulisch's long accumulator, made sparse.  A sum of squares is kept in the same
 * way, in units of 2^-2148, so a variance suffers no cancellation either.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/float.h"

#include "live/states/counters.h"

#define DIGIT_BITS 32
#define DIGIT_MASK PG_UINT32_MAX
#define FRACTION_BITS 52
#define EXPONENT_MASK 0x7FF
#define UNIT_EXPONENT (-1074)

/* Carrying can add this many digits, since a counter has 128 bits. */
#define CARRY_DIGITS 4
/* Enough for the square of the greatest sum. */
#define MAX_DIGITS (2 * (EXPONENT_MASK / DIGIT_BITS + 1 + CARRY_DIGITS) + 2 * CARRY_DIGITS)

/* The sum of digits[i] * 2^(32 i), for i from low up to high.  The other digits are undefined. */
typedef struct LongInteger
{
	int low;
	int high;
	bool is_negated;
	int128 digits[MAX_DIGITS];
} LongInteger;

static void
append_finite(StringInfo buffer, double value, bool of_squares, int sign)
{
	uint64 bits;
	uint64 mantissa;
	int exponent;
	uint128 square;

	memcpy(&bits, &value, sizeof(bits));
	mantissa = bits & ((UINT64CONST(1) << FRACTION_BITS) - 1);
	exponent = (int) (bits >> FRACTION_BITS & EXPONENT_MASK);
	if (exponent > 0)
	{
		mantissa |= UINT64CONST(1) << FRACTION_BITS;
		exponent--;
	}
	if (!of_squares)
	{
		append_counter(buffer, SLOT_PARTS + exponent / DIGIT_BITS,
					   ((int128) mantissa << exponent % DIGIT_BITS) * (value < 0 ? -sign : sign));
		return;
	}
	exponent *= 2;
	square = (uint128) mantissa * mantissa;
	for (int digit = exponent / DIGIT_BITS; square != 0; digit++, square >>= DIGIT_BITS)
		append_counter(buffer, SLOT_PARTS + digit,
					   ((int128) (square & DIGIT_MASK) << exponent % DIGIT_BITS) * sign);
}

void
float_sum_append(StringInfo buffer, const Measure *measure, Datum datum, int sign)
{
	double value =
		measure->type.length == sizeof(float4) ? DatumGetFloat4(datum) : DatumGetFloat8(datum);

	if (isnan(value))
		append_counter(buffer, SLOT_NAN, sign);
	else if (isinf(value))
		append_counter(buffer, value > 0 ? SLOT_INFINITY : SLOT_MINUS_INFINITY, sign);
	else if (value == 0 && signbit(value))
		append_counter(buffer, SLOT_MINUS_ZERO, sign);
	else
		append_finite(buffer, value, measure->of_squares, sign);
}

static void
add_digit(LongInteger *number, int place, int128 amount)
{
	if (place >= MAX_DIGITS)
		elog(ERROR, "a live view's sum of floats is damaged");
	if (number->low == number->high)
		number->low = number->high = place;
	while (number->low > place)
		number->digits[--number->low] = 0;
	while (number->high <= place)
		number->digits[number->high++] = 0;
	number->digits[place] += amount;
}

/* Leaves every digit below 2^32 and none negative, if need be by negating the number. */
static void
carry(LongInteger *number)
{
	int128 rest = 0;

	for (int i = number->low; i < number->high || (rest != 0 && rest != -1); i++)
	{
		add_digit(number, i, rest);
		rest = number->digits[i] >> DIGIT_BITS;
		number->digits[i] &= DIGIT_MASK;
	}
	if (rest == -1)
	{
		add_digit(number, number->high, rest);
		for (int i = number->low; i < number->high; i++)
			number->digits[i] = -number->digits[i];
		number->is_negated = true;
		carry(number);
	}
	while (number->high > number->low && number->digits[number->high - 1] == 0)
		number->high--;
}

static void
load_parts(LongInteger *number, const char *at)
{
	int128 amount;
	int place;

	number->low = number->high = 0;
	number->is_negated = false;
	while (next_part(&at, &place, &amount))
		add_digit(number, place, amount);
	carry(number);
}

/* The nearest double to the number / 2^*exponent.  One low bit stands for all that is cut off. */
static double
leading_part(const LongInteger *number, int *exponent)
{
	int first = Max(number->high - 3, number->low);
	uint128 top = 0;

	for (int i = number->high - 1; i >= first; i--)
		top = top << DIGIT_BITS | (uint128) number->digits[i];
	for (int i = number->low; i < first; i++)
		top |= number->digits[i] != 0;
	*exponent = first * DIGIT_BITS;
	return number->is_negated ? -(double) top : (double) top;
}

static double
checked(double result)
{
	if (isinf(result))
		float_overflow_error();
	return result;
}

static double
total(const Census *census)
{
	bool is_above = census->of[SLOT_INFINITY] > 0;
	bool is_below = census->of[SLOT_MINUS_INFINITY] > 0;
	LongInteger sum;
	double leading;
	int exponent;

	if (census->of[SLOT_NAN] > 0 || (is_above && is_below))
		return get_float8_nan();
	if (is_above || is_below)
		return is_above ? get_float8_infinity() : -get_float8_infinity();
	load_parts(&sum, census->parts);
	leading = leading_part(&sum, &exponent);
	return checked(ldexp(leading, exponent + UNIT_EXPONENT));
}

/* (n * sum of squares - sum^2) / (n * (n - 1)), or over n^2 for a population. */
static double
variance(const Census *values, const Census *squares, Statistic statistic)
{
	int64 count = values->of[SLOT_COUNT];
	LongInteger sum;
	LongInteger spread;
	double leading;
	int exponent;

	if (values->of[SLOT_NAN] + values->of[SLOT_INFINITY] + values->of[SLOT_MINUS_INFINITY] > 0)
		return get_float8_nan();
	load_parts(&sum, values->parts);
	load_parts(&spread, squares->parts);
	for (int i = spread.low; i < spread.high; i++)
		spread.digits[i] *= count;
	for (int i = sum.low; i < sum.high; i++)
		for (int j = sum.low; j < sum.high; j++)
			add_digit(&spread, i + j, -sum.digits[i] * sum.digits[j]);
	carry(&spread);
	leading = leading_part(&spread, &exponent);
	leading /= (double) count * (double) (count + 1 - least_count(statistic));
	return checked(ldexp(leading, exponent + 2 * UNIT_EXPONENT));
}

Datum
float_sum_result(const Output *output, const Census *sum, const Census *squares)
{
	double result;

	if (output->statistic == STATISTIC_MEAN)
		return Float8GetDatum(total(sum) / (double) sum->of[SLOT_COUNT]);
	if (output->statistic != STATISTIC_VALUE)
	{
		result = variance(sum, squares, output->statistic);
		return Float8GetDatum(output->statistic >= STATISTIC_STDDEV_POP ? sqrt(result) : result);
	}
	result = sum->of[SLOT_MINUS_ZERO] == sum->of[SLOT_COUNT] ? -0.0 : total(sum);
	if (output->aggref->aggtype == FLOAT8OID)
		return Float8GetDatum(result);
	if (isinf((float4) result) && !isinf(result))
		float_overflow_error();
	return Float4GetDatum((float4) result);
}
