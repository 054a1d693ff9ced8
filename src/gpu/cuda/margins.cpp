#include "gpu/cuda/margins.h"

#include <float.h>

/* Eight times the error of a sum of GPU_MAX_DIMENSIONS doubles, and of a root of it. */
constexpr double DOUBLE_ERROR = 0x1p-36;

/* Twice the relative error of one rounding to a float. */
constexpr double FLOAT_STEP = 0x1p-23;

/* More than underflow can do to a distance, on either side. */
constexpr double UNDERFLOW_MARGIN = 0x1p-55;

/* Sums of floats neither overflow nor lose much to underflow for vectors within these lengths. */
constexpr double LONGEST_IN_FLOATS = 0x1p61;
constexpr double SHORTEST_IN_FLOATS = 0x1p-41;

/* From a query this short, a vector of doubles that had to be clamped is infinitely far. */
constexpr double LONGEST_IN_DOUBLES = 0x1p100;

/* Written so that a NaN ends within the limits too. */
static float
nearest_finite_float(double value)
{
	if (fabs(value) <= FLT_MAX)
		return static_cast<float>(value);
	return value < 0 ? -FLT_MAX : FLT_MAX;
}

template <typename Coordinate>
static double
convert(const GpuShape &shape, const Coordinate *vector, float *target, size_t stride)
{
	double square = 0;

	for (uint32_t i = 0; i < shape.dimensions; i++)
		square += double{vector[i]} * vector[i];

	double length = sqrt(square);
	double scale = shape.metric == GPU_COSINE && length > 0 ? 1 / length : 1;

	for (uint32_t i = 0; i < shape.dimensions; i++)
		target[i * stride] = nearest_finite_float(vector[i] * scale);
	return isnan(length) ? INFINITY : length;
}

double
convert_vector(const GpuShape &shape, const void *vector, float *target, size_t stride)
{
	if (shape.coordinate_size == sizeof(float))
		return convert(shape, static_cast<const float *>(vector), target, stride);
	return convert(shape, static_cast<const double *>(vector), target, stride);
}

float
float_below(double value)
{
	float nearest = nearest_finite_float(value);

	return nearest <= value ? nearest : nextafterf(nearest, -INFINITY);
}

Margins::Margins(const GpuShape &shape, double query_length, LengthRange vectors)
	: is_cosine(shape.metric == GPU_COSINE)
{
	double error = shape.single_precision ? (shape.dimensions + 8) * FLOAT_STEP : DOUBLE_ERROR;
	LengthRange all = vectors;

	all.include({query_length, query_length});
	if (shape.single_precision)
		are_known =
			all.most <= LONGEST_IN_FLOATS && (!is_cosine || all.least >= SHORTEST_IN_FLOATS);
	absolute = UNDERFLOW_MARGIN;
	switch (shape.metric)
	{
		case GPU_EUCLIDEAN:
			relative = error;
			break;
		case GPU_COSINE:
			conversion = 2 * FLOAT_STEP;
			absolute += 2 * error;
			are_known &= query_length > 0;
			break;
		case GPU_NEGATIVE_INNER_PRODUCT:
			/* The device's bounds allow for the caller's error, which depends on the vector. */
			break;
	}
	if (shape.coordinate_size == sizeof(double))
	{
		conversion = 2 * FLOAT_STEP * query_length;
		relative += FLOAT_STEP;
		are_known &= query_length <= LONGEST_IN_DOUBLES;
	}
	are_known &= isfinite(query_length);
}

double
Margins::limit_for_caller(float least) const
{
	double distance = least - conversion;

	if (!are_known)
		return -INFINITY;
	if (isinf(least))
		return least;
	if (is_cosine)
		distance = distance > 0 ? distance * distance / 2 : 0;
	return distance - fabs(distance) * relative - absolute;
}

float
Margins::passed_for_device(double passed) const
{
	double distance = passed - absolute;

	if (!are_known || !isfinite(passed))
		return -INFINITY;
	distance -= fabs(distance) * relative;
	if (is_cosine)
		distance = distance > 0 ? sqrt(2 * distance) : 0;
	return float_below(distance - conversion);
}
