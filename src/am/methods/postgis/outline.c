/*
 * Makes outlines of PostGIS's values, and keys of outlines.  See outline.h.
 *
 * The box that PostGIS stores in a value does not always hold it: a NaN makes PostGIS forget the
 * vertices before it, and a polygon's holes are left out.  ST_DWithin() and <-> still see those
 * vertices, so a key is made only after all of them have been read.
 */
#include "postgres.h"

#include <float.h>

#include "am/methods/postgis/outline.h"
#include "am/methods/postgis/serialized.h"

/* Makes the outline irregular if the box has a NaN, or is inside out. */
static void
set_box(Outline *outline, int axes, const float *box)
{
	outline->kind = OUTLINE_BOX;
	for (int axis = 0; axis < axes; axis++)
	{
		outline->low[axis] = box[2 * axis];
		outline->high[axis] = box[2 * axis + 1];
		if (!(outline->low[axis] <= outline->high[axis]))
			outline->kind = OUTLINE_IRREGULAR;
	}
}

static void
read_stored_box(const Space *space, const Serialized *serialized, Outline *outline)
{
	float box[2 * SPHERE_AXES] = {0};

	memcpy(box, serialized->box, 2 * space->axes * sizeof(float));

	/* Geography's && takes the third axis of such a box for M, and mostly ignores it. */
	if (space_is_sphere(space) && serialized->has_m && !serialized->has_z)
	{
		box[4] = -1;
		box[5] = 1;
	}
	set_box(outline, space->axes, box);
}

static bool
lies_within(const double *low, const double *high, const Outline *outer, int axes, double error)
{
	for (int axis = 0; axis < axes; axis++)
		if (low[axis] < outer->low[axis] - error || high[axis] > outer->high[axis] + error)
			return false;
	return true;
}

/* Returns false if a key cannot hold the point, because floats are too sparse around it. */
static bool
set_point(const Space *space, const double *vertex, Outline *outline)
{
	if (space_is_sphere(space))
		unit_vector(vertex, outline->low);
	else
		memcpy(outline->low, vertex, PLANE_AXES * sizeof(double));
	for (int axis = 0; axis < space->axes; axis++)
	{
		if (unlikely(fabs(outline->low[axis]) < FLT_MIN))
		{
			if (!space_is_sphere(space) && outline->low[axis] != 0)
				return false;
			outline->low[axis] = 0;
		}
		outline->high[axis] = outline->low[axis];
	}
	outline->kind = OUTLINE_POINT;
	return true;
}

/* A point seldom has a stored box, and that is seldom any but its own. */
static bool
has_only_its_own_box(const Space *space, const Serialized *serialized, const Outline *point)
{
	double error = space_is_sphere(space) ? SPHERE_BOX_ERROR / 4 : 0;
	Outline own;
	Outline stored;

	if (serialized->box == NULL)
		return true;
	own = *point;
	outline_round_to_box(&own, space->axes);
	read_stored_box(space, serialized, &stored);
	return stored.kind == OUTLINE_BOX &&
		   lies_within(own.low, own.high, &stored, space->axes, error) &&
		   lies_within(stored.low, stored.high, &own, space->axes, error);
}

static void
find_box(const Space *space, Datum value, const Serialized *serialized, Outline *outline)
{
	float box[2 * SPHERE_AXES];

	if (serialized->box != NULL)
		read_stored_box(space, serialized, outline);
	else
	{
		space_compute_box(space, value, box);
		set_box(outline, space->axes, box);
	}
}

static bool
open_value(const Space *space, Datum value, Serialized *serialized, Outline *outline)
{
	*outline = (Outline){.kind = OUTLINE_IRREGULAR};
	if (!serialized_open(value, serialized) || serialized->is_geodetic != space_is_sphere(space))
		return false;
	outline->srid = serialized->srid;
	return true;
}

/* Leaves the outline irregular unless the value proves otherwise. */
static void
trace(const Space *space, Datum value, const Serialized *serialized, Outline *outline)
{
	static const Outline globe = {.low = {-180, -90}, .high = {180, 90}};
	bool is_sphere = space_is_sphere(space);
	Vertices vertices;

	if (!serialized_read_vertices(serialized, &vertices))
		return;
	if (vertices.count == 0)
	{
		outline->kind = serialized->box == NULL ? OUTLINE_EMPTY : OUTLINE_IRREGULAR;
		return;
	}
	if (is_sphere && !lies_within(vertices.low, vertices.high, &globe, 2, 0))
		return;
	memcpy(outline->first_vertex, vertices.first, sizeof(vertices.first));
	if (vertices.is_point && set_point(space, vertices.first, outline) &&
		has_only_its_own_box(space, serialized, outline))
		return;
	find_box(space, value, serialized, outline);
	if (outline_magnitude(outline, space->axes) > space->axes * COORDINATE_LIMIT ||
		!(is_sphere || lies_within(vertices.low, vertices.high, outline, PLANE_AXES, 0)))
		outline->kind = OUTLINE_IRREGULAR;
}

void
outline_of_value(const Space *space, Datum value, Outline *outline)
{
	Serialized serialized;

	if (open_value(space, value, &serialized, outline))
		trace(space, value, &serialized, outline);
}

void
outline_of_stored_box(const Space *space, Datum value, Outline *outline)
{
	Serialized serialized;

	if (!open_value(space, serialized_head(value), &serialized, outline))
		return;
	if (serialized.box != NULL)
		read_stored_box(space, &serialized, outline);
	else
		outline_of_value(space, value, outline);
	outline_round_to_box(outline, space->axes);
}

double
outline_magnitude(const Outline *outline, int axes)
{
	double sum = 0;

	for (int axis = 0; axis < axes; axis++)
		sum += greater(fabs(outline->low[axis]), fabs(outline->high[axis]));
	return sum;
}

/* No window rules out a key of NaNs, and only a window for empty values reaches infinity. */
void
outline_to_key(const Outline *outline, int axes, double *key)
{
	if (!outline_is_regular(outline))
	{
		for (int i = 0; i < 2 * axes; i++)
			key[i] = outline->kind == OUTLINE_EMPTY ? INFINITY : NAN;
		return;
	}
	for (int axis = 0; axis < axes; axis++)
	{
		int64 low = place_of_double(outline->low[axis]);
		int64 high = place_of_double(outline->high[axis]);
		int64 tag = axis == 0 ? outline->srid : axis == 1 && outline->kind == OUTLINE_POINT;

		key[axis] = double_at_place(2 * (float_place_below(low) - low) + low);
		key[axes + axis] = double_at_place(float_place_above(high) + tag);
	}
}
