/*
 * A ball is the right side of the operators <->@, <=>@ and <#>@: a row of a centre and a radius.
 * They are true where the distance to the centre is at most the radius.
 */
#ifndef PMACCEL_SSTREE_BALL_H
#define PMACCEL_SSTREE_BALL_H

#include "fmgr.h"

#include "index/sstree/sstree.h"

typedef struct Ball
{
	Datum centre; /* may point into the row */
	double radius;
} Ball;

/* Returns false if a part is NULL.  Raises an error unless the centre is of the given type. */
extern bool ball_unpack(Datum row, Oid type, Ball *ball);

/* The function behind a metric's operator. */
extern PGFunction ball_function(SstreeMetric metric);

#endif
