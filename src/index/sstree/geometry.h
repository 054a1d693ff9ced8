/*
 * Vectors, their codes, and the margins that make computed bounds true.  The README has the proofs.
 */
#ifndef PMACCEL_SSTREE_GEOMETRY_H
#define PMACCEL_SSTREE_GEOMETRY_H

#include "index/sstree/kernels.h"

#define RELATIVE_MARGIN 0x1p-32
#define ABSOLUTE_MARGIN 0x1p-500

/* No sum of squared differences overflows while coordinates stay within this. */
#define COORDINATE_LIMIT 0x1p500

static inline double
round_up(double length)
{
	return length * (1 + RELATIVE_MARGIN) + ABSOLUTE_MARGIN;
}

static inline double
round_down(double length)
{
	return length * (1 - RELATIVE_MARGIN) - ABSOLUTE_MARGIN;
}

/* Where a vector belongs, if its length is the tree's. */
extern RunKind ss_vector_kind(const SstreeShape *shape, const void *vector, uint32_t size);

/* Converts to padded doubles, which is exact. */
extern void ss_vector_widen(const SstreeShape *shape, const void *vector, uint32_t dimensions,
							double *wide);

typedef struct Coding
{
	double square; /* the code's squared length, exactly */
	double error;  /* at least the code's distance from (vector - origin) * scale */
} Coding;

/* Rounds a padded vector to a leaf's grid, and to at most the limit in each coordinate. */
extern Coding ss_vector_encode(const Leaf *leaf, const double *wide, uint32_t dimensions, int limit,
							   int16_t *code);

/* The largest coordinate that a query's code may have, for scores to fit 32 bits. */
static inline int
query_code_limit(uint32_t dimensions)
{
	int limit = (INT32_MAX / CODE_LIMIT / (int) padded_dimensions(dimensions) - CODE_LIMIT) / 2;

	return limit < INT16_MAX ? limit : INT16_MAX;
}

#endif
