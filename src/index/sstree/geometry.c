#include "index/sstree/geometry.h"

#include <math.h>

/* Adding and subtracting this rounds a double to an integer. */
#define INTEGER_ROUNDER 0x1.8p52

/* In steps of a grid: more than the rounding of (vector - origin) * scale inside its limits. */
#define GRID_MARGIN 0x1p-20

#define FLOAT_EXPONENT 0x7f800000U

static RunKind
floats_kind(const char *vector, uint32_t size)
{
	bool finite = true;

	for (uint32_t at = 0; at + sizeof(float) <= size; at += sizeof(float))
	{
		uint32_t bits;

		memcpy(&bits, vector + at, sizeof(bits));
		finite &= (bits & FLOAT_EXPONENT) != FLOAT_EXPONENT;
	}
	return finite ? RUN_TREE : RUN_LAST;
}

static RunKind
doubles_kind(const double *vector, uint32_t dimensions)
{
	RunKind kind = RUN_TREE;

	for (uint32_t i = 0; i < dimensions; i++)
	{
		if (!isfinite(vector[i]))
			return RUN_LAST;
		if (fabs(vector[i]) > COORDINATE_LIMIT)
			kind = RUN_LOOSE;
	}
	return kind;
}

RunKind
ss_vector_kind(const SstreeShape *shape, const void *vector, uint32_t size)
{
	if (size == 0)
		return RUN_LAST;
	if (shape->coordinate_size == sizeof(float))
		return floats_kind(vector, size);
	return doubles_kind(vector, size / sizeof(double));
}

bool
sstree_suits_trees(const SstreeShape *shape, const void *vector, uint32_t size)
{
	return ss_vector_kind(shape, vector, size) == RUN_TREE;
}

void
ss_vector_widen(const SstreeShape *shape, const void *vector, uint32_t dimensions, double *wide)
{
	wide[padded_dimensions(dimensions) - 1] = 0;
	if (shape->coordinate_size == sizeof(float))
		ss_kernels->widen(vector, dimensions, wide);
	else
		memcpy(wide, vector, dimensions * sizeof(double));
}

Coding
ss_vector_encode(const Leaf *leaf, const double *wide, uint32_t dimensions, int limit,
				 int16_t *code)
{
	double scale = leaf->scale;
	int64_t square = 0;
	double error = 0;

	for (uint32_t i = 0; i < padded_dimensions(dimensions); i++)
	{
		double exact = (wide[i] - leaf->origin[i]) * scale;
		double near = exact;

		/* Written so that a NaN, from damage, ends within the limits too. */
		if (UNLIKELY(!(fabs(exact) <= limit)))
			near = exact < 0 ? -limit : limit;
		near = (near + INTEGER_ROUNDER) - INTEGER_ROUNDER;
		code[i] = (int16_t) near;
		square += (int64_t) code[i] * code[i];
		error += (exact - near) * (exact - near);
	}
	return (Coding){(double) square, round_up(sqrt(error)) + GRID_MARGIN};
}
