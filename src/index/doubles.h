/*
 * The lesser and the greater of two doubles.  Unlike fmin() and fmax(), each is one instruction.
 * Both give b if either is NaN, and callers rely on that.
 */
#ifndef PMACCEL_DOUBLES_H
#define PMACCEL_DOUBLES_H

#include "pmem/pool.h"

static ALWAYS_INLINE double
lesser(double a, double b)
{
	return a < b ? a : b;
}

static ALWAYS_INLINE double
greater(double a, double b)
{
	return a > b ? a : b;
}

#endif
