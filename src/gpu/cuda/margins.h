/*
 * Between the caller's vectors and distances, and the device's.  The device knows only floats,
 * Euclidean distance and the inner product: a cosine is a distance between unit vectors.
 */
#ifndef PMACCEL_GPU_MARGINS_H
#define PMACCEL_GPU_MARGINS_H

#include <math.h>
#include <stddef.h>

#include "gpu/library.h"

/* Writes the device's form of a vector, which is always finite.  Returns the vector's length. */
double convert_vector(const GpuShape &shape, const void *vector, float *target, size_t stride);

/* Of the lengths of some vectors. */
struct LengthRange
{
	double least = INFINITY;
	double most = 0;

	void include(const LengthRange &other)
	{
		least = fmin(least, other.least);
		most = fmax(most, other.most);
	}
};

/* How far the two sides' distances from one query can differ.  The README has the proofs. */
class Margins
{
  public:
	Margins(const GpuShape &shape, double query_length, LengthRange vectors);

	/* At most the caller's distance, for a vector whose distance on the device is at least this. */
	double limit_for_caller(float least) const;

	/* A vector that is nearer than this on the device is nearer than "passed" for the caller. */
	float passed_for_device(double passed) const;

  private:
	bool is_cosine;
	bool are_known = true; /* false where the caller's arithmetic may overflow or underflow */
	double conversion = 0; /* what converting the vectors can do to the device's distance */
	double relative = 0;   /* the error of the caller's distance */
	double absolute = 0;
};

/* The greatest float that is at most the value. */
float float_below(double value);

#endif
