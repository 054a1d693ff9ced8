/*
 * Bounding boxes in the plane, and the windows that the geometric operators make of them.  planar.c
 * calls this for every condition.
 */
#ifndef PMACCEL_FBRTREE_EXTENT_H
#define PMACCEL_FBRTREE_EXTENT_H

#include "am/methods/fbrtree/search.h"

enum
{
	AXIS_X,
	AXIS_Y,
	AXES
};

/* A bounding box, and how far from it an operator may place the value. */
typedef struct Extent
{
	double low[AXES];
	double high[AXES];
	double error;
} Extent;

/* How much larger than its extent the key of a polygon or circle is, on each side. */
extern double extent_padding(const Extent *extent);

/* SpatialType.narrow(), given the operand's extent. */
extern void narrow_to_extent(Search *search, StrategyNumber strategy, Extent operand);

#endif
