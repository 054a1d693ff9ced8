/*
 * See units.h.  Writers call this without locks, so it may read a box while another process
 * enlarges it.  That can spoil only the shape of the tree.
 */
#include "index/fbrtree/units.h"

/*
 * In the plane, one axis may be cut 2^2 times as finely as the other.  A search along either then
 * reads at most about twice the nodes that it would in an even tree, and a map's coasts and
 * rivers still get square nodes.  Each further axis doubles the limit: among many axes, those with
 * little spread are mostly noise, and cuts across them would only slow a search for neighbours.
 */
#define UNEVEN_CUTS_IN_PLANE 2

/* Children count as roughly square up to this ratio of their sides. */
#define ROUGHLY_SQUARE 4

void
fbr_fineness_descend(Fineness *fineness, const View *view, int dimensions, const double *point)
{
	double reach[FBR_MAX_KEY_LENGTH];

	box_clear(reach, dimensions);
	for (int axis = 0; axis < dimensions; axis++)
	{
		uint64_t met;

		reach[axis] = reach[dimensions + axis] = point[axis];
		met = view->live & fbr_boxes_reaching(view->node->items, view->used, dimensions, reach);
		fineness->shares[axis] *=
			greater(__builtin_popcountll(met), 1) / __builtin_popcountll(view->live);
		reach[axis] = INFINITY;
		reach[dimensions + axis] = -INFINITY;
	}
}

int
fbr_axis_to_cut(const Fineness *fineness, int dimensions, const double *sides, bool *is_neglected)
{
	const double *shares = fineness->shares;
	int longest = 0;
	int coarsest = -1;
	int axes = 0;

	for (int axis = 0; axis < dimensions; axis++)
	{
		if (!(sides[axis] > 0))
			continue;
		axes++;
		if (!(sides[longest] >= sides[axis]))
			longest = axis;
		if (coarsest < 0 || shares[axis] > shares[coarsest])
			coarsest = axis;
	}
	*is_neglected =
		axes > 1 && shares[coarsest] >= shares[longest] * (1 << (UNEVEN_CUTS_IN_PLANE + axes - 2));
	return *is_neglected ? coarsest : longest;
}

/* The median of three, since one outlying key swells one child without limit. */
static double
typical_side(const double *const *boxes, int dimensions, int axis)
{
	double a = boxes[0][dimensions + axis] - boxes[0][axis];
	double b = boxes[1][dimensions + axis] - boxes[1][axis];
	double c = boxes[2][dimensions + axis] - boxes[2][axis];

	return greater(lesser(a, b), lesser(greater(a, b), c));
}

bool
fbr_factors_of_children(const View *view, int dimensions, double *factors)
{
	int first = __builtin_ctzll(view->live);
	int last = 63 - __builtin_clzll(view->live);
	int half = (first + last) / 2;
	const double *boxes[] = {view_item(view, first), view_item(view, last),
							 view_item(view, half + __builtin_ctzll(view->live >> half))};
	double sides[FBR_MAX_DIMENSIONS];
	double shortest = INFINITY;
	double longest = 0;

	for (int axis = 0; axis < dimensions; axis++)
	{
		sides[axis] = typical_side(boxes, dimensions, axis);
		shortest = sides[axis] > 0 ? lesser(sides[axis], shortest) : shortest;
		longest = greater(sides[axis], longest);
	}
	if (!(longest > ROUGHLY_SQUARE * shortest && isfinite(longest)))
		return false;
	for (int axis = 0; axis < dimensions; axis++)
		factors[axis] = sides[axis] > 0 ? shortest / sides[axis] : 1;
	return true;
}
