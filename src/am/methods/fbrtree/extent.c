/*
 * Narrows a search's window by one geometric operator; see extent.h.  Each operator sets limits on
 * the low and the high side of a key, along each axis separately.  Every limit is widened by the
 * operator's tolerance, so that the window never excludes a row that the operator accepts.
 */
#include "postgres.h"

#include "access/stratnum.h"

#include "am/methods/fbrtree/extent.h"

/*
 * A value that lies within an operand has a key that is padded by less than this many times the
 * operand's own padding.
 */
#define OVERHANG_PADDINGS 4

/* The window under construction, along one axis. */
typedef struct Side
{
	FbrQuery *query;
	int low; /* positions in the key; the same for a point */
	int high;
	double error;
	double overhang; /* the most by which a matching key may be larger than its value */
} Side;

/*
 * The server takes a point to be on a segment if the way through it is longer by no more than the
 * error.  Such points fill an ellipse, which this much padding covers.
 */
double
extent_padding(const Extent *extent)
{
	double longest_segment =
		(extent->high[AXIS_X] - extent->low[AXIS_X]) + (extent->high[AXIS_Y] - extent->low[AXIS_Y]);

	return sqrt(longest_segment) * sqrt(extent->error) + extent->error;
}

static double
margin(const Side *side, double bound)
{
	return isinf(bound) ? 0 : side->error + fabs(bound) * ROUNDING_SHARE;
}

static void
starts_by(const Side *side, double bound)
{
	window_at_most(side->query, side->low, bound + margin(side, bound));
}

static void
reaches(const Side *side, double bound)
{
	window_at_least(side->query, side->high, bound - margin(side, bound));
}

static void
ends_by(const Side *side, double bound)
{
	starts_by(side, bound);
	window_at_most(side->query, side->high, bound + margin(side, bound) + side->overhang);
}

static void
starts_from(const Side *side, double bound)
{
	reaches(side, bound);
	window_at_least(side->query, side->low, bound - margin(side, bound) - side->overhang);
}

static void
narrow_side(const Side *side, StrategyNumber strategy, double low, double high)
{
	switch (strategy)
	{
		case RTLeftStrategyNumber:
		case RTBelowStrategyNumber:
		case RTOldBelowStrategyNumber:
			ends_by(side, low);
			break;
		case RTOverLeftStrategyNumber:
		case RTOverBelowStrategyNumber:
			ends_by(side, high);
			break;
		case RTRightStrategyNumber:
		case RTAboveStrategyNumber:
		case RTOldAboveStrategyNumber:
			starts_from(side, high);
			break;
		case RTOverRightStrategyNumber:
		case RTOverAboveStrategyNumber:
			starts_from(side, low);
			break;
		case RTOverlapStrategyNumber:
			starts_by(side, high);
			reaches(side, low);
			break;
		case RTContainsStrategyNumber:
			starts_by(side, low);
			reaches(side, high);
			break;
		case RTSameStrategyNumber:
			starts_by(side, low);
			reaches(side, high);
			starts_from(side, low);
			ends_by(side, high);
			break;
		default: /* contained */
			starts_from(side, low);
			ends_by(side, high);
	}
}

static bool
is_horizontal(StrategyNumber strategy)
{
	return strategy <= RTRightStrategyNumber && strategy != RTOverlapStrategyNumber;
}

static bool
is_vertical(StrategyNumber strategy)
{
	return (strategy >= RTOverBelowStrategyNumber && strategy <= RTOverAboveStrategyNumber) ||
		   strategy == RTOldBelowStrategyNumber || strategy == RTOldAboveStrategyNumber;
}

void
narrow_to_extent(Search *search, StrategyNumber strategy, Extent operand)
{
	const SpatialType *type = search->shape->type;
	Side side = {.query = &search->query, .error = operand.error};

	/* Once infinities have met in the operator, a value may match from anywhere. */
	if (!isfinite(operand.error))
		return;
	if (type->restore == NULL)
		side.overhang = is_horizontal(strategy) || is_vertical(strategy)
							? INFINITY
							: OVERHANG_PADDINGS * extent_padding(&operand);
	for (int axis = 0; axis < AXES; axis++)
	{
		if (axis == AXIS_X ? is_vertical(strategy) : is_horizontal(strategy))
			continue;
		side.low = axis;
		side.high = type->boxes ? AXES + axis : axis;
		narrow_side(&side, strategy, operand.low[axis], operand.high[axis]);
	}
}
