/*
 * Which pack a vector belongs in, and its code on a leaf's grid.
 */
#include "index/sstree/geometry.h"

/* In steps of a grid: more than the rounding of (point - origin) * scale inside its limits. */
#define GRID_MARGIN 0x1p-20

double
ss_vector_length(const SstreeShape *shape, const void *vector, uint32_t dimensions)
{
	const uint16_t *halves = vector;
	double square = 0;

	if (!holds_halves(shape))
		return float_length(vector, dimensions);
	for (uint32_t i = 0; i < dimensions; i++)
	{
		double value = half_is_finite(halves[i]) ? half_to_float(halves[i]) : INFINITY;

		square += value * value;
	}
	return sqrt(square);
}

/* Written so that a vector that is not finite is loose. */
static PackKind
floats_kind(double length)
{
	if (length == 0)
		return PACK_ZERO;
	return length >= LEAST_LENGTH && length <= GREATEST_LENGTH ? PACK_TREE : PACK_LOOSE;
}

static PackKind
doubles_kind(const double *vector, uint32_t dimensions)
{
	PackKind kind = PACK_TREE;

	for (uint32_t i = 0; i < dimensions; i++)
	{
		if (!isfinite(vector[i]))
			return PACK_LAST;
		if (fabs(vector[i]) > COORDINATE_LIMIT)
			kind = PACK_LOOSE;
	}
	return kind;
}

PackKind
ss_vector_kind(const SstreeShape *shape, const void *vector, uint32_t size)
{
	if (size == 0)
		return PACK_LAST;
	if (holds_bits(shape))
		return PACK_LOOSE;
	if (holds_floats(shape))
		return floats_kind(ss_vector_length(shape, vector, size / shape->coordinate_size));
	return doubles_kind(vector, size / sizeof(double));
}

bool
sstree_suits_trees(const SstreeShape *shape, const void *vector, uint32_t size)
{
	return ss_vector_kind(shape, vector, size) == PACK_TREE;
}

void
ss_vector_widen(const SstreeShape *shape, const void *vector, uint32_t dimensions, double *wide)
{
	wide_end_clear(wide, dimensions);
	if (holds_floats(shape))
		ss_kernels->widen(vector, dimensions, wide);
	else
		memcpy(wide, vector, dimensions * sizeof(double));
}

Coding
ss_point_encode(const Leaf *leaf, const double *point, uint32_t width, double *scratch,
				int16_t *code)
{
	double most = code_bias(leaf->node.code_bits) - 1;
	double least = leaf->node.code_bits == FINE_BITS ? -most : -most - 1;
	int64_t square = 0;
	double error = 0;

	ss_kernels->shift(point, 1, leaf->origin, leaf->scale, wide_length(width), scratch);
	for (uint32_t i = 0; i < width; i++)
	{
		/* A NaN, from damage, ends within the limits too. */
		double near = lesser(greater(scratch[i], least), most);

		near = (near + INTEGER_ROUNDER) - INTEGER_ROUNDER;
		code[i] = (int16_t) near;
		square += (int64_t) code[i] * code[i];
		error += (scratch[i] - near) * (scratch[i] - near);
	}
	return (Coding){(double) square, round_up(sqrt(error)) + GRID_MARGIN};
}
