/*
 * The SpatialType (types.h) of point, box, polygon and circle.
 *
 * Their operators treat numbers within EPSILON as equal, and round as they compute.  So a window is
 * a little wider than geometry asks, and the key of a polygon or circle a little larger.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "am/methods/fbrtree/arithmetic.h"
#include "am/methods/fbrtree/extent.h"
#include "am/methods/point_distance.h"

#define TOLERANCE (2 * EPSILON)

static Extent
box_extent(const BOX *box)
{
	return (Extent){{box->low.x, box->low.y}, {box->high.x, box->high.y}, TOLERANCE};
}

/* For types whose operators mix coordinates.  The error is not finite unless all of them are. */
static Extent
with_rounding(Extent extent)
{
	for (int axis = 0; axis < AXES; axis++)
		extent.error += (fabs(extent.low[axis]) + fabs(extent.high[axis])) * ROUNDING_SHARE;
	return extent;
}

static Extent
polygon_extent(Datum value)
{
	return with_rounding(box_extent(&DatumGetPolygonP(value)->boundbox));
}

/* circle(point, float8) takes a negative radius, and no box can stand for that. */
static Extent
circle_extent(Datum value)
{
	const CIRCLE *circle = DatumGetCircleP(value);
	Point center = circle->center;
	double radius = circle->radius >= 0 ? circle->radius : NAN;

	return with_rounding((Extent){
		{center.x - radius, center.y - radius}, {center.x + radius, center.y + radius}, TOLERANCE});
}

/* Keys */

static void
make_point_key(const FbrShape *shape, Datum value, double *key)
{
	key[AXIS_X] = DatumGetPointP(value)->x;
	key[AXIS_Y] = DatumGetPointP(value)->y;
}

static void
restore_point(const double *key, void *value)
{
	*(Point *) value = (Point){key[AXIS_X], key[AXIS_Y]};
}

static void
make_box_key(const FbrShape *shape, Datum value, double *key)
{
	make_point_key(shape, PointPGetDatum(&DatumGetBoxP(value)->low), key);
	make_point_key(shape, PointPGetDatum(&DatumGetBoxP(value)->high), key + AXES);
}

static void
restore_box(const double *key, void *value)
{
	restore_point(key, &((BOX *) value)->low);
	restore_point(key + AXES, &((BOX *) value)->high);
}

static void
make_padded_key(const FbrShape *shape, Extent extent, double *key)
{
	double pad = extent_padding(&extent);

	for (int axis = 0; axis < AXES; axis++)
	{
		key[axis] = extent.low[axis] - pad;
		key[AXES + axis] = extent.high[axis] + pad;
	}
	if (!isfinite(pad))
		set_key_apart(shape, key);
}

static void
make_polygon_key(const FbrShape *shape, Datum value, double *key)
{
	make_padded_key(shape, polygon_extent(value), key);
}

static void
make_circle_key(const FbrShape *shape, Datum value, double *key)
{
	make_padded_key(shape, circle_extent(value), key);
}

/* Conditions */

static void
narrow_by_box(Search *search, StrategyNumber strategy, Datum operand)
{
	narrow_to_extent(search, strategy, box_extent(DatumGetBoxP(operand)));
}

static void
narrow_by_polygon(Search *search, StrategyNumber strategy, Datum operand)
{
	narrow_to_extent(search, strategy, polygon_extent(operand));
}

static void
narrow_by_circle(Search *search, StrategyNumber strategy, Datum operand)
{
	narrow_to_extent(search, strategy, circle_extent(operand));
}

static void
narrow_points(Search *search, StrategyNumber strategy, Datum operand)
{
	if (strategy == POINT_IN_BOX_STRATEGY)
		narrow_by_box(search, strategy, operand);
	else if (strategy == POINT_IN_POLYGON_STRATEGY)
		narrow_by_polygon(search, strategy, operand);
	else if (strategy == POINT_IN_CIRCLE_STRATEGY)
		narrow_by_circle(search, strategy, operand);
	else
		narrow_to_extent(search, strategy,
						 box_extent(&(BOX){*DatumGetPointP(operand), *DatumGetPointP(operand)}));
}

/* Distances */

static double
distance_to_point(const FbrQuery *query, const double *key)
{
	return distance_of_offset(key[AXIS_X] - query->target[AXIS_X],
							  key[AXIS_Y] - query->target[AXIS_Y]);
}

static double
least_distance(const FbrQuery *query, const double *key)
{
	if (!isfinite(query->target[AXIS_X]) || !isfinite(query->target[AXIS_Y]))
		return 0;
	return (1 - ROUNDING_SHARE) *
		   hypot(gap_to_target(query, key, AXES, AXIS_X), gap_to_target(query, key, AXES, AXIS_Y));
}

/*
 * The operator overflows or underflows for some boxes.  Such a box is ordered by its geometric
 * distance instead, and the executor raises the error if the query gets to see its row.
 */
static double
distance_to_box(const FbrQuery *query, const double *key)
{
	static FmgrInfo function;
	Datum distance;
	Point target;
	BOX box;

	if (unlikely(!OidIsValid(function.fn_oid)))
		fmgr_info_cxt(F_DIST_BP, &function, TopMemoryContext);
	restore_box(key, &box);
	restore_point(query->target, &target);
	return try_operator(&function, BoxPGetDatum(&box), PointPGetDatum(&target), &distance)
			   ? DatumGetFloat8(distance)
			   : least_distance(query, key);
}

static void
order_by(Search *search, Datum point, double (*distance)(const FbrQuery *, const double *))
{
	search->query.order = FBR_EUCLIDEAN;
	search->query.distance = distance;
	make_point_key(NULL, point, search->query.target);
	make_point_key(NULL, point, search->query.target + AXES);
}

static void
order_points(Search *search, StrategyNumber strategy, Datum operand)
{
	order_by(search, operand, distance_to_point);
}

/* The operator may take a point just past the end of an edge to be on it. */
static void
order_boxes(Search *search, StrategyNumber strategy, Datum operand)
{
	order_by(search, operand, distance_to_box);
	search->query.slack = TOLERANCE;
	search->query.extent_slack = ROUNDING_SHARE;
}

static void
order_padded(Search *search, StrategyNumber strategy, Datum operand)
{
	order_by(search, operand, least_distance);
}

/* Types */

static Oid
point_operand_type(Oid indexed_type, StrategyNumber strategy)
{
	switch (strategy)
	{
		case RTLeftStrategyNumber:
		case RTRightStrategyNumber:
		case RTSameStrategyNumber:
		case RTBelowStrategyNumber:
		case RTAboveStrategyNumber:
		case RTKNNSearchStrategyNumber:
		case RTOldBelowStrategyNumber:
		case RTOldAboveStrategyNumber:
			return POINTOID;
		case POINT_IN_BOX_STRATEGY:
			return BOXOID;
		case POINT_IN_POLYGON_STRATEGY:
			return POLYGONOID;
		case POINT_IN_CIRCLE_STRATEGY:
			return CIRCLEOID;
		default:
			return InvalidOid;
	}
}

static Oid
area_operand_type(Oid indexed_type, StrategyNumber strategy)
{
	if (strategy == RTKNNSearchStrategyNumber)
		return POINTOID;
	return strategy <= RTOverAboveStrategyNumber ? indexed_type : InvalidOid;
}

const SpatialType *
planar_type(Oid type)
{
	static const SpatialType point = {.dimensions = AXES,
									  .operand_type = point_operand_type,
									  .make_key = make_point_key,
									  .restore = restore_point,
									  .narrow = narrow_points,
									  .order = order_points};
	static const SpatialType box = {.boxes = true,
									.dimensions = AXES,
									.operand_type = area_operand_type,
									.make_key = make_box_key,
									.restore = restore_box,
									.narrow = narrow_by_box,
									.order = order_boxes};
	static const SpatialType polygon = {.boxes = true,
										.dimensions = AXES,
										.operand_type = area_operand_type,
										.make_key = make_polygon_key,
										.narrow = narrow_by_polygon,
										.order = order_padded};
	static const SpatialType circle = {.boxes = true,
									   .dimensions = AXES,
									   .operand_type = area_operand_type,
									   .make_key = make_circle_key,
									   .narrow = narrow_by_circle,
									   .order = order_padded};

	switch (type)
	{
		case POINTOID:
			return &point;
		case BOXOID:
			return &box;
		case POLYGONOID:
			return &polygon;
		case CIRCLEOID:
			return &circle;
		default:
			return NULL;
	}
}
