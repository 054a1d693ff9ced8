/*
 * Converts between Decimal and PostgreSQL's numeric, for the Feed and the states.
 *
 * numeric.c keeps its struct private, but the format is that of tables on disk, which pg_upgrade
 * holds constant.  A numeric is a 16-bit header and digits in base 10,000, the most significant
 * first and without zeros at either end.  Only the "short" form matters here, since PostgreSQL uses
 * it for every finite value with a scale of up to 63 and fewer than 256 digits before the point.
 */
#include "postgres.h"

#include "agg/records/record.h"
#include "agg/records/vector.h"

#define FORM_MASK 0xC000
#define SHORT_FORM 0x8000
#define NEGATIVE 0x2000
#define SCALE_SHIFT 7
#define SCALE_MASK 0x3F
/* The weight is the power of 10,000 of the first digit, as a signed number of seven bits. */
#define WEIGHT_MASK 0x7F
#define WEIGHT_SIGN 0x40

#define BASE 10000
#define PLACES_PER_DIGIT 4
/* So many digits in base 10,000 always fit 64 bits, and 127. */
#define NARROW_DIGITS 4
#define WIDE_DIGITS 9
#define MOST_DIGITS 11

const int64 narrow_powers_of_ten[LAST_NARROW_POWER + 1] = {1,
														   10,
														   100,
														   1000,
														   10000,
														   100000,
														   1000000,
														   10000000,
														   100000000,
														   1000000000,
														   10000000000,
														   100000000000,
														   1000000000000,
														   10000000000000,
														   100000000000000,
														   1000000000000000,
														   10000000000000000,
														   100000000000000000,
														   1000000000000000000};

bool
decimal_shift_wide(int128 *digits, int places)
{
	for (; places > 0; places -= LAST_NARROW_POWER)
		if (__builtin_mul_overflow(
				*digits, (int128) narrow_powers_of_ten[Min(places, LAST_NARROW_POWER)], digits))
			return false;
	return true;
}

/* A numeric with a one-byte varlena header is not aligned. */
static inline uint16
load_half(const char *bytes, int number)
{
	uint16 half;

	memcpy(&half, bytes + number * sizeof(half), sizeof(half));
	return half;
}

/*
 * The last digit may hold up to three zeros beyond the scale.  This divides them away, by
 * multiplying with a reciprocal that is exact for all numbers below 10,000.
 */
static inline uint32
without_zeros(uint32 digit, int zeros)
{
	static const uint64 reciprocals[PLACES_PER_DIGIT] = {4294967296, 429496730, 42949673, 4294968};

	return (uint32) (digit * reciprocals[zeros] >> 32);
}

static pg_attribute_always_inline bool
decode(const char *numeric, Decimal *decimal)
{
	const char *halves = VARDATA_ANY(numeric);
	int count = (int) (VARSIZE_ANY_EXHDR(numeric) / sizeof(uint16)) - 1;
	uint16 header = load_half(halves, 0);
	int weight = ((header & WEIGHT_MASK) ^ WEIGHT_SIGN) - WEIGHT_SIGN;
	int scale = header >> SCALE_SHIFT & SCALE_MASK;
	int missing = scale - (count - 1 - weight) * PLACES_PER_DIGIT; /* places after the last digit */
	int zeros = Max(-missing, 0);
	uint64 narrow = 0;
	int128 digits;

	if ((header & FORM_MASK) != SHORT_FORM || scale > MAX_DECIMAL_SCALE || count > WIDE_DIGITS ||
		zeros >= PLACES_PER_DIGIT)
		return false;
	if (count == 0)
		digits = 0;
	else if (likely(count <= NARROW_DIGITS))
	{
		for (int i = 1; i < count; i++)
			narrow = narrow * BASE + load_half(halves, i);
		digits = narrow * narrow_powers_of_ten[PLACES_PER_DIGIT - zeros] +
				 without_zeros(load_half(halves, count), zeros);
	}
	else
	{
		digits = 0;
		for (int i = 1; i < count; i++)
			digits = digits * BASE + load_half(halves, i);
		digits = digits * narrow_powers_of_ten[PLACES_PER_DIGIT - zeros] +
				 without_zeros(load_half(halves, count), zeros);
	}
	if (missing > 0 && !decimal_shift(&digits, missing))
		return false;
	*decimal = (Decimal){(header & NEGATIVE) != 0 ? -digits : digits, scale};
	return true;
}

bool
decimal_from_numeric(Datum numeric, Decimal *decimal)
{
	return is_plain_varlena(DatumGetPointer(numeric)) && decode(DatumGetPointer(numeric), decimal);
}

/* Removes the last places of a number and returns them.  Division of 128 bits is slow. */
static inline uint64
take_places(uint128 *number, uint64 power)
{
	uint128 rest = *number == (uint64) *number ? (uint64) *number / power : *number / power;
	uint64 places = (uint64) (*number - rest * power);

	*number = rest;
	return places;
}

Datum
decimal_to_numeric(Decimal decimal)
{
	uint128 rest = decimal.digits < 0 ? -(uint128) decimal.digits : (uint128) decimal.digits;
	int odd_places = decimal.scale % PLACES_PER_DIGIT;
	uint16 digits[MOST_DIGITS]; /* the least significant first */
	int count = 0;
	int zeros = 0;
	int weight;
	size_t size;
	char *numeric;
	uint16 *halves;

	if (odd_places > 0 && rest > 0)
		digits[count++] = (uint16) (take_places(&rest, narrow_powers_of_ten[odd_places]) *
									narrow_powers_of_ten[PLACES_PER_DIGIT - odd_places]);
	while (rest > 0)
	{
		uint64 part = take_places(&rest, narrow_powers_of_ten[NARROW_DIGITS * PLACES_PER_DIGIT]);

		for (int i = 0; i < NARROW_DIGITS && (part > 0 || rest > 0); i++, part /= BASE)
			digits[count++] = (uint16) (part % BASE);
	}
	weight = count == 0 ? 0 : count - 1 - (decimal.scale + PLACES_PER_DIGIT - 1) / PLACES_PER_DIGIT;
	while (zeros < count && digits[zeros] == 0)
		zeros++;

	size = VARHDRSZ + (1 + count - zeros) * sizeof(uint16);
	numeric = palloc(size);
	SET_VARSIZE(numeric, size);
	halves = (uint16 *) VARDATA(numeric);
	*halves++ = SHORT_FORM | (decimal.digits < 0 ? NEGATIVE : 0) | decimal.scale << SCALE_SHIFT |
				(weight & WEIGHT_MASK);
	while (count > zeros)
		*halves++ = digits[--count];
	return PointerGetDatum(numeric);
}

void
vector_decode(Vector *vector, int length, int count)
{
	Decimals *decimals = vector->decimals;

	decimals->are_decoded = length < 0;
	for (int i = 0; i < count; i++)
	{
		const char *numeric = DatumGetPointer(vector->values[i]);
		Decimal decimal = {0};

		if (vector->nulls[i])
			decimal.digits = 0;
		else if (length > 0)
			decimal.digits = sign_extended(vector->values[i], length);
		else if (!is_plain_varlena(numeric) || !decode(numeric, &decimal))
			decimal.scale = SCALE_TOO_WIDE;
		decimals->digits[i] = decimal.digits;
		decimals->scales[i] = (int8) decimal.scale;
	}
}

Datum
vector_numeric(const Vector *vector, int row)
{
	if (vector->decimals->are_decoded || vector->decimals->scales[row] == SCALE_TOO_WIDE)
		return vector->values[row];
	return decimal_to_numeric(vector_decimal(vector, row));
}
