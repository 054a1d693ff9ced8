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

/* Over the coordinates of two vectors.  Only the inner product has a magnitude. */
struct Sums
{
	float sum;
	float magnitude;
};

template <bool BY_INNER_PRODUCT>
__device__ inline void
add_term(Sums &sums, float a, float b)
{
	if constexpr (BY_INNER_PRODUCT)
	{
		sums.sum += a * b;
		sums.magnitude += fabsf(a) * fabsf(b);
	}
	else
		sums.sum += (a - b) * (a - b);
}

/* From a plain vector to a point in a tile. */
template <bool BY_INNER_PRODUCT>
__device__ inline Sums
sum_terms(const float *vector, const float *point, uint32_t dimensions)
{
	Sums sums = {};

#pragma unroll 8
	for (uint32_t i = 0; i < dimensions; i++)
		add_term<BY_INNER_PRODUCT>(sums, vector[i], point[i * DEGREE]);
	return sums;
}

__device__ inline Bounds
bounds_of_squares(Sums sums, uint32_t dimensions)
{
	float margin = relative_margin(dimensions);

	return {sqrtf(fminf(sums.sum, FLT_MAX)) * (1 - margin) - ABSOLUTE_MARGIN,
			sqrtf(sums.sum) * (1 + margin) + ABSOLUTE_MARGIN};
}

/* On the negative inner product, widened by a spread.  They hold for a sum in floats too. */
__device__ inline Bounds
bounds_of_products(Sums sums, uint32_t dimensions, float spread)
{
	spread += (sums.magnitude + spread) * 3 * relative_margin(dimensions) + ABSOLUTE_MARGIN;
	if (!(fabsf(sums.sum) + spread <= FLT_MAX))
		return {-INFINITY, INFINITY};
	return {-sums.sum - spread, -sums.sum + spread};
}

__device__ inline Bounds
euclidean_bounds(const float *vector, const float *point, uint32_t dimensions)
{
	return bounds_of_squares(sum_terms<false>(vector, point, dimensions), dimensions);
}

#endif
