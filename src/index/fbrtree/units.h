/*
 * Keeps a tree good when its axes have different units.  The bulk build, the choice of a child and
 * the choice of a split call this.  Private to this folder.
 *
 * Those heuristics compare lengths on different axes, and so make nodes that are square.  That
 * suits a map.  But if x spans millions and y thousands, they cut across x alone, and a search for
 * a narrow range of y reads most of the tree.  So they also count how finely each axis has been
 * cut, which no unit affects, and turn to an axis that has fallen too far behind.
 */
#ifndef PMACCEL_FBRTREE_UNITS_H
#define PMACCEL_FBRTREE_UNITS_H

#include "index/fbrtree/geometry.h"

/*
 * For each axis, the share of a level's nodes that a search for one value on that axis meets,
 * judged near one node.  It is 1 at the root, and each cut across the axis halves it.
 */
typedef struct Fineness
{
	double shares[FBR_MAX_DIMENSIONS];
} Fineness;

static inline Fineness
fineness_of_root(int dimensions)
{
	Fineness fineness = {0};

	for (int axis = 0; axis < dimensions; axis++)
		fineness.shares[axis] = 1;
	return fineness;
}

/* Goes one level down, through an inner node toward a point in one of its children. */
extern void fbr_fineness_descend(Fineness *fineness, const View *view, int dimensions,
								 const double *point);

/*
 * Gives the axis to cut across: the one with the longest side, unless another has been neglected.
 * In that case it sets *is_neglected.  An axis whose side is zero cannot be cut.
 */
extern int fbr_axis_to_cut(const Fineness *fineness, int dimensions, const double *sides,
						   bool *is_neglected);

/*
 * Gives a factor for each axis by which an inner node's children become roughly square.  Returns
 * false, and leaves the factors alone, if they are that already.
 */
extern bool fbr_factors_of_children(const View *view, int dimensions, double *factors);

static inline void
box_scale(double *scaled, const double *box, int dimensions, const double *factors)
{
	for (int axis = 0; axis < dimensions; axis++)
	{
		scaled[axis] = box[axis] * factors[axis];
		scaled[dimensions + axis] = box[dimensions + axis] * factors[axis];
	}
}

#endif
