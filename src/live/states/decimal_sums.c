/*
 * The counters for sums of integers, money and numerics; see counters.h.
 *
 * A value is an integer and a scale.  That integer is cut into limbs of 18 digits, and each scale
 * has a slot for each limb.  One more slot counts the values of that scale, since a sum shows as
 * many places as the longest of the values that are now in it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "agg/records/decimal.h"
#include "live/states/counters.h"

#define LIMB_DIGITS LAST_NARROW_POWER
#define LIMB_BASE INT64CONST(1000000000000000000)

/* The slots of one scale: first its count, and then more limbs than any numeric has. */
#define PARTS_PER_SCALE 16384

static inline uint32
first_slot(int scale)
{
	return SLOT_PARTS + (uint32) scale * PARTS_PER_SCALE;
}

static inline void
append_decimal(StringInfo buffer, Decimal value, int sign)
{
	uint32 slot = first_slot(value.scale);
	int128 rest = sign > 0 ? value.digits : -value.digits;

	if (value.scale > 0)
		append_counter(buffer, slot, sign);
	for (; unlikely(rest >= LIMB_BASE || rest <= -LIMB_BASE); rest /= LIMB_BASE)
		append_counter(buffer, ++slot, rest % LIMB_BASE);
	append_counter(buffer, slot + 1, rest);
}

/* Gives the same counters as append_decimal() would, for a finite numeric of any length. */
static void
append_digits(StringInfo buffer, Datum numeric, int sign)
{
	char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, numeric));
	char *point = strchr(digits, '.');
	int scale = point != NULL ? (int) strlen(point + 1) : 0;
	uint32 slot = first_slot(scale);

	if (scale > 0)
	{
		append_counter(buffer, slot, sign);
		memmove(point, point + 1, scale + 1);
	}
	if (*digits == '-')
	{
		digits++;
		sign = -sign;
	}
	for (int end = (int) strlen(digits); end > 0; end -= LIMB_DIGITS)
	{
		digits[end] = '\0';
		append_counter(buffer, ++slot,
					   (int128) sign * strtoi64(digits + Max(end - LIMB_DIGITS, 0), NULL, 10));
	}
}

static void
append_numeric(StringInfo buffer, Datum value, bool of_squares, int sign)
{
	Numeric numeric;
	Decimal decimal;

	if (decimal_from_numeric(value, &decimal) &&
		(!of_squares || decimal_multiply(decimal, decimal, &decimal)))
	{
		append_decimal(buffer, decimal, sign);
		return;
	}
	numeric = DatumGetNumeric(of_squares ? DirectFunctionCall2(numeric_mul, value, value) : value);
	if (numeric_is_nan(numeric))
		append_counter(buffer, SLOT_NAN, sign);
	else if (!numeric_is_inf(numeric))
		append_digits(buffer, NumericGetDatum(numeric), sign);
	else if (DatumGetFloat8(DirectFunctionCall1(numeric_float8, NumericGetDatum(numeric))) > 0)
		append_counter(buffer, SLOT_INFINITY, sign);
	else
		append_counter(buffer, SLOT_MINUS_INFINITY, sign);
}

void
decimal_sum_append(StringInfo buffer, const Measure *measure, Datum value, int sign)
{
	int128 integer;

	if (!measure->type.by_value)
	{
		append_numeric(buffer, value, measure->of_squares, sign);
		return;
	}
	integer = datum_word(value, measure->type.length);
	append_decimal(buffer, (Decimal){measure->of_squares ? integer * integer : integer, 0}, sign);
}

static Datum
parse_numeric(const char *text)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

static Datum
add_to(Datum sum, Datum term)
{
	return sum == 0 ? term : DirectFunctionCall2(numeric_add, sum, term);
}

/* Returns as much of the sum as fits 128 bits.  *rest is the remainder as a numeric, or zero. */
static Decimal
add_parts(const char *at, Datum *rest)
{
	Decimal sum = {0};
	int128 amount;
	int part;

	*rest = 0;
	while (next_part(&at, &part, &amount))
	{
		int limb = part % PARTS_PER_SCALE - 1;
		int places = Max(limb, 0) * LIMB_DIGITS;
		Decimal term = {limb >= 0 ? amount : 0, part / PARTS_PER_SCALE};
		Decimal shifted = term;

		if (term.scale <= MAX_DECIMAL_SCALE && decimal_shift(&shifted.digits, places) &&
			decimal_add(sum, shifted, &shifted))
			sum = shifted;
		else
			*rest = add_to(*rest, DirectFunctionCall2(
									  numeric_mul, decimal_to_numeric((Decimal){term.digits, 0}),
									  parse_numeric(psprintf("1e%d", places - term.scale))));
	}
	return sum;
}

static Datum
total(const Census *census)
{
	bool is_above = census->of[SLOT_INFINITY] > 0;
	bool is_below = census->of[SLOT_MINUS_INFINITY] > 0;
	Decimal sum;
	Datum rest;

	if (census->of[SLOT_NAN] > 0 || (is_above && is_below))
		return parse_numeric("NaN");
	if (is_above || is_below)
		return parse_numeric(is_above ? "Infinity" : "-Infinity");
	sum = add_parts(census->parts, &rest);
	return add_to(rest, decimal_to_numeric(sum));
}

/* For a sum of smallint, integer or money. */
static Datum
narrow_total(const Census *census, Oid type)
{
	Datum rest;
	Decimal sum = add_parts(census->parts, &rest);

	if (rest != 0 || sum.digits != (int64) sum.digits)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("%s out of range", format_type_be(type)));
	return Int64GetDatum((int64) sum.digits);
}

Datum
decimal_sum_result(const Output *output, const Census *sum, const Census *squares)
{
	int64 count = sum->of[SLOT_COUNT];

	if (output->aggref->aggtype != NUMERICOID)
		return narrow_total(sum, output->aggref->aggtype);
	if (output->statistic == STATISTIC_VALUE)
		return total(sum);
	if (output->statistic == STATISTIC_MEAN)
		return DirectFunctionCall2(numeric_div, total(sum),
								   decimal_to_numeric((Decimal){count, 0}));
	if (sum->of[SLOT_NAN] > 0 || sum->of[SLOT_INFINITY] > 0 || sum->of[SLOT_MINUS_INFINITY] > 0)
		return parse_numeric("NaN");
	return decimals_spread(total(sum), total(squares), count, output->statistic);
}
