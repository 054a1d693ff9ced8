/*
 * A ball is the right side of the operators <->@, <=>@ and their like: a row of a centre and a
 * radius. They are true where the distance to the centre is at most the radius.
 *
 * A lenient ball is a row of a centre, a limit, an offset and a factor.  It holds at least the
 * vectors for which "offset + factor * distance" is at most the limit, or at least that if the
 * factor is negative.  PostgreSQL takes NaN to be greater than any number, so the latter include
 * those whose distance is NaN.  It also holds every vector of another length, and so raises no
 * error for one.
 */
#ifndef PMACCEL_VECTORS_BALL_H
#define PMACCEL_VECTORS_BALL_H

#include "fmgr.h"

#include "index/sstree/sstree.h"

typedef struct Ball
{
	Datum centre; /* may point into the row */
	double radius;
	bool is_lenient;
	bool holds_nan; /* whatever the radius */
} Ball;

/* Of a lenient ball. */
extern double ball_radius(double limit, double offset, double factor);

/* Returns false if a part is NULL.  Raises an error unless the centre is of the given type. */
extern bool ball_unpack(Datum row, Oid type, Ball *ball);

/* The function behind a metric's operator. */
extern PGFunction ball_function(SstreeMetric metric);

#endif
