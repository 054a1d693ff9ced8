/*
 * Cutting an array of items in two across its widest axis, for the bulk build.  Private to this
 * folder.
 */
#ifndef PMACCEL_FBRTREE_PARTITION_H
#define PMACCEL_FBRTREE_PARTITION_H

#include "index/fbrtree/geometry.h"

/* Where an item of "length" doubles lies on an axis, for the build's purposes.  Always finite. */
static inline double
item_centre(const double *item, int length, int dimensions, int axis)
{
	double low = item[axis];
	double high = key_high(item, length, dimensions)[axis];

	return finite_end(low, high) / 2 + finite_end(high, low) / 2;
}

/* Reorders items of a level so that the first "cut" lie to one side of the rest. */
extern void fbr_partition(const Tree *tree, int level, double *items, size_t count, size_t cut);

#endif
