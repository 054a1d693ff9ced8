/*
 * One column of a few hundred rows.  A Feed makes these from the child's rows, and a Store turns
 * them into records, in tight loops over one column each.
 */
#ifndef PMACCEL_AGG_VECTOR_H
#define PMACCEL_AGG_VECTOR_H

#include "agg/records/decimal.h"

/* Enough to hide the cost of starting each loop, while a query's vectors fit the L1 cache. */
#define VECTOR_ROWS 256

/* The scale of a row whose number fits no Decimal.  Vector.values then has it as a numeric. */
#define SCALE_TOO_WIDE (-1)

typedef struct Decimals
{
	int128 digits[VECTOR_ROWS];
	int8 scales[VECTOR_ROWS];
	bool are_decoded; /* from numerics, so that Vector.values has every row as one */
} Decimals;

typedef struct Vector
{
	Datum values[VECTOR_ROWS]; /* undefined where a row is null */
	bool nulls[VECTOR_ROWS];
	Decimals *decimals; /* the same numbers, if they are wanted for exact sums */
} Vector;

/* Every row of this is null.  Loops know it by its address, and skip their work. */
extern const Vector null_vector;

/* decimal.c.  Fills in vector->decimals from numerics, or from integers of so many bytes. */
extern void vector_decode(Vector *vector, int length, int count);

/* Returns a row of a vector with decimals, as a numeric. */
extern Datum vector_numeric(const Vector *vector, int row);

static inline Decimal
vector_decimal(const Vector *vector, int row)
{
	return (Decimal){vector->decimals->digits[row], vector->decimals->scales[row]};
}

#endif
