/*
 * The distance between two points, for fbrtree and sstree.  An index must order by exactly the
 * number that PostgreSQL's <-> operator gives.
 */
#ifndef PMACCEL_POINT_DISTANCE_H
#define PMACCEL_POINT_DISTANCE_H

#include <float.h>

#include "utils/geo_decls.h"

/*
 * The operator's result for two points whose coordinates differ by x and y, but infinity where the
 * operator would raise an overflow.  The index must not raise it, because the row may be dead.  If
 * it is visible, the executor calls the operator itself.
 */
static inline double
distance_of_offset(double x, double y)
{
	if (unlikely(fabs(x) > DBL_MAX / 2 || fabs(y) > DBL_MAX / 2))
		return 2 * pg_hypot(x / 2, y / 2);
	return pg_hypot(x, y);
}

#endif
