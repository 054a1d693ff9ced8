/*
 * Vectors, their codes, and the margins that make computed bounds true.  PROOFS.md says why.
 */
#ifndef PMACCEL_SSTREE_GEOMETRY_H
#define PMACCEL_SSTREE_GEOMETRY_H

#include <math.h>

#include "index/doubles.h"
#include "index/sstree/halves.h"
#include "index/sstree/kernels.h"

/* For what is computed in doubles, and for what is computed in floats. */
#define RELATIVE_MARGIN 0x1p-32
#define ABSOLUTE_MARGIN 0x1p-500
#define FLOAT_MARGIN 0x1p-20

/* No sum of squared differences of doubles overflows while coordinates stay within this. */
#define COORDINATE_LIMIT 0x1p500

/* A tree of floats holds vectors of these lengths, whose sums suit single precision too. */
#define LEAST_LENGTH 0x1p-40
#define GREATEST_LENGTH 0x1p60

/* Its grids put the longest vector at most this many steps from zero. */
#define MOST_STEPS 0x1p32

/* A direction is rounded to 16-bit integers at this length, so that products fit 32 bits. */
#define DIRECTION_LENGTH 32000

/* A little more than the half step that rounding to an integer can cost. */
#define HALF_STEP 0.51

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

/* The most that rounding a direction moves a vector, as a share of its length. */
static inline double
direction_blur(uint32_t dimensions)
{
	return HALF_STEP * sqrt(dimensions) / DIRECTION_LENGTH + FLOAT_MARGIN;
}

static inline double
float_length(const void *vector, uint32_t dimensions)
{
	return sqrt(ss_kernels->product(vector, vector, dimensions));
}

/* Call it before filling a wide array. */
static inline void
wide_end_clear(double *wide, uint32_t width)
{
	memset(wide + wide_length(width) - CENTRE_LANES, 0, CENTRE_LANES * sizeof(double));
}

/* Of floats or of halves. */
extern double ss_vector_length(const SstreeShape *shape, const void *vector, uint32_t dimensions);

/* Where a vector belongs, if its length is the tree's. */
extern PackKind ss_vector_kind(const SstreeShape *shape, const void *vector, uint32_t size);

/* Converts floats or doubles to a wide_length() of doubles, which is exact. */
extern void ss_vector_widen(const SstreeShape *shape, const void *vector, uint32_t dimensions,
							double *wide);

/* Rounds a wide vector of this length, or less, to integers.  Returns what one of them is worth. */
static inline double
round_direction(const double *wide, uint32_t dimensions, double length, int16_t *rounded)
{
	ss_kernels->narrow(wide, length > 0 ? DIRECTION_LENGTH / length : 0, wide_length(dimensions),
					   rounded);
	return length / DIRECTION_LENGTH;
}

/* At least the squared distance between a point and a centre, had both the length 1. */
static inline double
square_spread(double square_distance, double length, double centre_length)
{
	double gap = length - centre_length;
	double sum = length + centre_length;

	return lesser(
		(square_distance - gap * gap + RELATIVE_MARGIN * sum * sum) / (length * centre_length), 4);
}

typedef struct Coding
{
	double square; /* the code's squared length, exactly */
	double error;  /* at least the code's distance from (point - origin) * scale */
} Coding;

/* Rounds a wide point to a leaf's grid.  The scratch is as long as the point. */
extern Coding ss_point_encode(const Leaf *leaf, const double *point, uint32_t width,
							  double *scratch, int16_t *code);

/* What a leaf stores for a vector's length. */
static inline float
length_code(const Leaf *leaf, double length)
{
	return (float) ((length - leaf->middle) * leaf->scale);
}

#endif
