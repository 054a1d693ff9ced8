/*
 * Exact arithmetic on numerics that fit 128 bits, for the Feed's expressions and the states of
 * sums. Every operation says if its result does not fit, and the caller then uses PostgreSQL's
 * numeric.
 */
#ifndef PMACCEL_AGG_DECIMAL_H
#define PMACCEL_AGG_DECIMAL_H

/* The greatest power of ten in an int128. */
#define MAX_DECIMAL_SCALE 38

/* The number digits / 10^scale.  The scale is the numeric's display scale, so 1.0 is not 1.00. */
typedef struct Decimal
{
	int128 digits;
	int scale;
} Decimal;

/* Returns false for NaN, an infinity, too many digits, or a value that is toasted. */
extern bool decimal_from_numeric(Datum numeric, Decimal *decimal);

/* Allocates the result in the current memory context. */
extern Datum decimal_to_numeric(Decimal decimal);

/* The greatest power of ten in an int64. */
#define LAST_NARROW_POWER 18

extern const int64 narrow_powers_of_ten[LAST_NARROW_POWER + 1];

extern bool decimal_shift_wide(int128 *digits, int places);

/* Multiplies by a power of ten.  The usual case takes no address, and so stays in registers. */
static pg_attribute_always_inline bool
decimal_shift(int128 *digits, int places)
{
	int128 wide;

	if (likely(places <= LAST_NARROW_POWER && *digits == (int64) *digits))
	{
		*digits = (int128) (int64) *digits * narrow_powers_of_ten[places];
		return true;
	}
	wide = *digits;
	if (!decimal_shift_wide(&wide, places))
		return false;
	*digits = wide;
	return true;
}

/* Gives both the larger of their scales, without changing their values, or returns false. */
static pg_attribute_always_inline bool
decimals_align(Decimal *a, Decimal *b)
{
	int places = b->scale - a->scale;

	a->scale = b->scale = Max(a->scale, b->scale);
	return likely(places == 0) ||
		   (places > 0 ? decimal_shift(&a->digits, places) : decimal_shift(&b->digits, -places));
}

static pg_attribute_always_inline bool
decimal_add(Decimal a, Decimal b, Decimal *sum)
{
	if (!decimals_align(&a, &b))
		return false;
	sum->scale = a.scale;
	return !__builtin_add_overflow(a.digits, b.digits, &sum->digits);
}

static pg_attribute_always_inline bool
decimal_subtract(Decimal a, Decimal b, Decimal *difference)
{
	if (!decimals_align(&a, &b))
		return false;
	difference->scale = a.scale;
	return !__builtin_sub_overflow(a.digits, b.digits, &difference->digits);
}

/* Only factors of 64 bits are taken, since their product needs no test for overflow. */
static inline bool
decimal_multiply(Decimal a, Decimal b, Decimal *product)
{
	product->digits = (int128) (int64) a.digits * (int64) b.digits;
	product->scale = a.scale + b.scale;
	return a.digits == (int64) a.digits && b.digits == (int64) b.digits &&
		   product->scale <= MAX_DECIMAL_SCALE;
}

#endif
