/*
 * The distance between two points, for the methods that order by it.
 */
#ifndef PMACCEL_POINT_DISTANCE_H
#define PMACCEL_POINT_DISTANCE_H

#include <float.h>

#include "utils/geo_decls.h"

/*
 * What the built-in operator gives for points that differ by so much, but infinity where that
 * raises an overflow.  The row may be dead, and the executor raises the error if it is not.
 */
static inline double
distance_of_offset(double x, double y)
{
	if (unlikely(fabs(x) > DBL_MAX / 2 || fabs(y) > DBL_MAX / 2))
		return 2 * pg_hypot(x / 2, y / 2);
	return pg_hypot(x, y);
}

#endif
