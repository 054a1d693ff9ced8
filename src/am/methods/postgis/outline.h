/*
 * What fbrtree knows of a PostGIS value, and how that is kept in a key.  Conditions (probe.c) and
 * distances (order.c) work on outlines.
 */
#ifndef PMACCEL_POSTGIS_OUTLINE_H
#define PMACCEL_POSTGIS_OUTLINE_H

#include <math.h>

#include "am/methods/postgis/space.h"
#include "index/doubles.h"

typedef enum OutlineKind
{
	OUTLINE_POINT,    /* low and high are both the point, in full precision */
	OUTLINE_BOX,      /* they are PostGIS's box, which has single precision */
	OUTLINE_EMPTY,    /* there are no vertices */
	OUTLINE_IRREGULAR /* PostGIS's box may not hold the value, so every search must return it */
} OutlineKind;

typedef struct Outline
{
	OutlineKind kind;
	uint32 srid;
	double low[SPHERE_AXES];
	double high[SPHERE_AXES];
	double first_vertex[2]; /* only from outline_of_value() */
} Outline;

/*
 * How far PostGIS may place a geography outside its outline, on the unit sphere: about 3 m for a
 * box, which covers two steps of a float and the bulge of a short edge, and 0.06 mm for a point.
 */
#define SPHERE_BOX_ERROR 0x1p-21
#define SPHERE_POINT_ERROR 1e-11

/* In the plane, a distance may be off by this share of the coordinates, or lost to underflow. */
#define PLANE_ERROR_SHARE 0x1p-40
#define PLANE_LEAST_ERROR 1e-150

static inline bool
outline_is_regular(const Outline *outline)
{
	return outline->kind == OUTLINE_POINT || outline->kind == OUTLINE_BOX;
}

/* Reads all of a value.  May allocate in the current context. */
extern void outline_of_value(const Space *space, Datum value, Outline *outline);

/* Enough for PostGIS's operators on boxes: a box that is stored in the value is taken on trust. */
extern void outline_of_stored_box(const Space *space, Datum value, Outline *outline);

/* The sum of the largest coordinates' sizes, by which rounding errors grow. */
extern double outline_magnitude(const Outline *outline, int axes);

extern void outline_to_key(const Outline *outline, int axes, double *key);

/*
 * A double's place among all doubles.  Those that are also floats have the low 29 bits of their
 * place clear.  A key is PostGIS's box with those bits filled in, away from its middle:
 *
 *	each low:     for a point, how far it lies above the box's low
 *	first high:   the SRID
 *	second high:  one for a point
 *
 * So the key covers the box, and gives both the box and the point back exactly.
 */
#define FLOAT_STEP (INT64_C(1) << 29)

static inline int64
place_of_double(double value)
{
	int64 bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits < 0 ? PG_INT64_MIN - bits : bits;
}

static inline double
double_at_place(int64 place)
{
	int64 bits = place < 0 ? PG_INT64_MIN - place : place;
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

static inline int64
float_place_below(int64 place)
{
	return place & -FLOAT_STEP;
}

static inline int64
float_place_above(int64 place)
{
	return float_place_below(place + FLOAT_STEP - 1);
}

/* Turns a point into the box that PostGIS makes of it. */
static inline void
outline_round_to_box(Outline *outline, int axes)
{
	if (outline->kind != OUTLINE_POINT)
		return;
	outline->kind = OUTLINE_BOX;
	for (int axis = 0; axis < axes; axis++)
	{
		int64 place = place_of_double(outline->low[axis]);

		outline->low[axis] = double_at_place(float_place_below(place));
		outline->high[axis] = double_at_place(float_place_above(place));
	}
}

static inline void
outline_of_key(const double *key, int axes, Outline *outline)
{
	if (unlikely(!isfinite(key[0])))
	{
		outline->kind = isnan(key[0]) ? OUTLINE_IRREGULAR : OUTLINE_EMPTY;
		return;
	}
	outline->srid = (uint32) (place_of_double(key[axes]) & (FLOAT_STEP - 1));
	outline->kind = place_of_double(key[axes + 1]) & 1 ? OUTLINE_POINT : OUTLINE_BOX;
	for (int axis = 0; axis < axes; axis++)
	{
		int64 place = place_of_double(key[axis]);

		outline->low[axis] = double_at_place(2 * (float_place_above(place) - place) + place);
		outline->high[axis] =
			outline->kind == OUTLINE_POINT
				? outline->low[axis]
				: double_at_place(float_place_below(place_of_double(key[axes + axis])));
	}
}

/* The square of the least distance between two regular outlines. */
static inline double
outline_gap_squared(const Outline *a, const Outline *b, int axes)
{
	double sum = 0;

	for (int axis = 0; axis < axes; axis++)
	{
		double gap =
			greater(greater(a->low[axis] - b->high[axis], b->low[axis] - a->high[axis]), 0);

		sum += gap * gap;
	}
	return sum;
}

#endif
