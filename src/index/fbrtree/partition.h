/*
 * Cutting an array of items in two across one axis, for the bulk build.  Private to this
 * folder.
 */
#ifndef PMACCEL_FBRTREE_PARTITION_H
#define PMACCEL_FBRTREE_PARTITION_H

#include "index/fbrtree/units.h"

/*
 * Reorders items of a level so that the first "cut" lie to one side of the rest.  Gives the axis.
 */
extern int fbr_partition(const Tree *tree, int level, const Fineness *fineness, double *items,
						 size_t count, size_t cut);

#endif
