/*
 * Bounds on PostGIS's distances, for an ordered scan.  fbrtree/reorder.c calls the operator for a
 * row unless the bounds settle its position.  Between points they are so tight that only ties need
 * the call.
 */
#include "postgres.h"

#include <float.h>

#include "am/methods/postgis/order.h"

/* The radius is worked out from a distance that PostGIS rounds to a hundredth of a micrometre. */
#define RADIUS_ERROR 1e-8

/*
 * The distance to an arc may be off by a few steps of a double at the size of its radius.  That is
 * well within this share of the sides of its box, since serialized.c sets straighter arcs apart.
 */
#define ARC_ERROR_SHARE 0x1p-22

static ALWAYS_INLINE double
least_gap(const FbrQuery *query, const double *key, int axes)
{
	const PostgisSearch *state = ((const Search *) query->context)->type_state;
	Outline outline;
	double error;

	outline_of_key(key, axes, &outline);

	/* For an empty value <#> gives FLT_MAX, and <-> gives NULL. */
	if (unlikely(!outline_is_regular(&outline)))
		return outline.kind == OUTLINE_EMPTY ? FLT_MAX : 0;
	error = outline.kind == OUTLINE_POINT ? state->point_error : state->box_error;
	if (outline.kind == OUTLINE_BOX && !state->between_boxes)
		for (int axis = 0; axis < axes; axis++)
			error += (outline.high[axis] - outline.low[axis]) * query->extent_slack;
	if (state->between_boxes)
		outline_round_to_box(&outline, axes);
	return greater(
		sqrt(outline_gap_squared(&outline, &state->target, axes)) * (1 - PLANE_ERROR_SHARE) - error,
		0);
}

static double
least_gap_in_plane(const FbrQuery *query, const double *key)
{
	return least_gap(query, key, PLANE_AXES);
}

static double
least_gap_on_sphere(const FbrQuery *query, const double *key)
{
	return least_gap(query, key, SPHERE_AXES);
}

static double
greatest_gap(const Search *search, const FbrMatch *match)
{
	const PostgisSearch *state = search->type_state;
	Outline outline;

	outline_of_key(match->key, state->space.axes, &outline);
	if (state->between_boxes ? !outline_is_regular(&outline)
							 : outline.kind != OUTLINE_POINT || state->target.kind != OUTLINE_POINT)
		return INFINITY;

	/* The operator must get to raise its error for another SRID. */
	if (outline.srid != state->target.srid)
		return INFINITY;
	return (match->distance + 2 * state->point_error) * (1 + 4 * PLANE_ERROR_SHARE);
}

static double
angle_of_chord(double chord)
{
	return 2 * asin(lesser(chord / 2, 1));
}

static double
least_arc(const Search *search, double chord)
{
	const PostgisSearch *state = search->type_state;

	return angle_of_chord(chord) * (state->radius - RADIUS_ERROR);
}

static double
greatest_arc(const Search *search, const FbrMatch *match)
{
	const PostgisSearch *state = search->type_state;
	double chord = greatest_gap(search, match);

	return isinf(chord) ? INFINITY : angle_of_chord(chord) * (state->radius + RADIUS_ERROR);
}

static void
order_on_sphere(Search *search, PostgisSearch *state)
{
	state->radius = space_mean_radius(&state->space, state->target.srid);
	state->point_error =
		state->target.kind == OUTLINE_POINT ? SPHERE_POINT_ERROR : SPHERE_BOX_ERROR;
	state->box_error = state->point_error + SPHERE_BOX_ERROR;
	search->query.distance = least_gap_on_sphere;
	search->least_distance = least_arc;
	search->greatest_distance = greatest_arc;
}

static void
order_in_plane(Search *search, PostgisSearch *state)
{
	Outline *target = &state->target;
	double error;

	if (state->between_boxes)
		outline_round_to_box(target, PLANE_AXES);
	search->query.extent_slack = state->between_boxes ? 0 : ARC_ERROR_SHARE;
	error = outline_magnitude(target, PLANE_AXES) * PLANE_ERROR_SHARE + PLANE_LEAST_ERROR;
	for (int axis = 0; axis < PLANE_AXES; axis++)
		error += (target->high[axis] - target->low[axis]) * search->query.extent_slack;
	state->point_error = state->box_error = error;
	search->query.distance = least_gap_in_plane;
	search->greatest_distance = greatest_gap;
}

void
postgis_order(Search *search, StrategyNumber strategy, Datum operand)
{
	PostgisSearch *state = search->type_state;
	int axes = state->space.axes;

	outline_of_value(&state->space, operand, &state->target);

	/* Every value is equally far from an empty one. */
	if (state->target.kind == OUTLINE_EMPTY)
		search->is_ordered = false;

	/* For an irregular one the query stays unordered, and the scan measures every row. */
	if (!outline_is_regular(&state->target))
		return;
	state->between_boxes = strategy == BOX_DISTANCE_STRATEGY;
	if (space_is_sphere(&state->space))
		order_on_sphere(search, state);
	else
		order_in_plane(search, state);
	search->query.order = FBR_EUCLIDEAN;
	search->query.slack = state->box_error;
	memcpy(search->query.target, state->target.low, axes * sizeof(double));
	memcpy(search->query.target + axes, state->target.high, axes * sizeof(double));
}
