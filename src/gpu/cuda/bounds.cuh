/*
 * Bounds, computed in floats, on the true distance between finite vectors of floats.  They hold
 * with or without fused multiply-adds, and are never NaN.  The README has the proofs.
 */
#ifndef PMACCEL_GPU_BOUNDS_CUH
#define PMACCEL_GPU_BOUNDS_CUH

#include <float.h>
#include <math.h>

#include "gpu/cuda/kernels.h"

/* More than underflow can do to a length or an inner product. */
constexpr float ABSOLUTE_MARGIN = 0x1p-55F;

/* One rounding for each dimension, and plenty for the formulas here. */
__device__ inline float
relative_margin(uint32_t dimensions)
{
	return static_cast<float>(dimensions + 16) * 0x1p-24F;
}

struct Bounds
{
	float least;
	float most;
};

/* From a plain vector to a point in a tile. */
__device__ inline Bounds
euclidean_bounds(const float *vector, const float *point, uint32_t dimensions)
{
	float margin = relative_margin(dimensions);
	float sum = 0;

#pragma unroll 8
	for (uint32_t i = 0; i < dimensions; i++)
	{
		float difference = vector[i] - point[i * DEGREE];

		sum += difference * difference;
	}
	return {sqrtf(fminf(sum, FLT_MAX)) * (1 - margin) - ABSOLUTE_MARGIN,
			sqrtf(sum) * (1 + margin) + ABSOLUTE_MARGIN};
}

/* On the negative inner product, widened by a spread.  They hold for a sum in floats too. */
__device__ inline Bounds
inner_product_bounds(const float *vector, const float *point, uint32_t dimensions, float spread)
{
	float sum = 0;
	float magnitude = 0;

#pragma unroll 8
	for (uint32_t i = 0; i < dimensions; i++)
	{
		float product = vector[i] * point[i * DEGREE];

		sum += product;
		magnitude += fabsf(product);
	}
	spread += (magnitude + spread) * 3 * relative_margin(dimensions) + ABSOLUTE_MARGIN;
	if (!(fabsf(sum) + spread <= FLT_MAX))
		return {-INFINITY, INFINITY};
	return {-sum - spread, -sum + spread};
}

/* From a task's query to all within a sphere.  A vector is a sphere of no radius. */
__device__ inline Bounds
sphere_bounds(const Task &task, const float *query, const float *centre, float radius)
{
	uint32_t dimensions = task.tree.vectors.dimensions;

	if (task.by_inner_product)
		return inner_product_bounds(query, centre, dimensions, task.query_length * radius);

	Bounds bounds = euclidean_bounds(query, centre, dimensions);

	return {bounds.least - radius, bounds.most + radius};
}

#endif
