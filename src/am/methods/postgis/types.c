/*
 * PostGIS's geometry and geography as types of fbrtree.  The extension pmaccel_postgis makes their
 * operator classes, whose support function hands fbrtree a SpatialType.
 *
 * A search has two windows.  The first has the regular values, and the irregular ones, which no
 * window rules out.  The second, if it is wanted, has the empty values, and NULLs come last.
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"

#include "am/methods/postgis/order.h"

PG_FUNCTION_INFO_V1(pmaccel_geometry_keys);
PG_FUNCTION_INFO_V1(pmaccel_geography_keys);

static Space
space_of(const SpatialShape *shape)
{
	return (Space){.type = shape->type_oid, .axes = shape->core.dimensions};
}

static void
make_key(const FbrShape *shape, Datum value, double *key)
{
	Space space = space_of((const SpatialShape *) shape);
	Outline outline;

	outline_of_value(&space, value, &outline);
	outline_to_key(&outline, space.axes, key);
}

static ALWAYS_INLINE MatchVerdict
test_key(const Search *search, const double *key, int axes)
{
	const PostgisSearch *state = search->type_state;
	bool is_doubtful = false;
	Outline outline;

	outline_of_key(key, axes, &outline);
	for (int i = 0; i < search->condition_count; i++)
	{
		const Probe *probe = &state->probes[i];

		if (!probe_passes(probe, &outline, axes))
			return MATCH_REJECTED;
		is_doubtful |= outline_is_regular(&outline) ? probe->doubts_regular : probe->doubts_others;
	}
	return is_doubtful ? MATCH_DOUBTFUL : MATCH_ACCEPTED;
}

static MatchVerdict
test_in_plane(const Search *search, const double *key)
{
	return test_key(search, key, PLANE_AXES);
}

static MatchVerdict
test_on_sphere(const Search *search, const double *key)
{
	return test_key(search, key, SPHERE_AXES);
}

static bool
next_window(Search *search)
{
	PostgisSearch *state = search->type_state;
	FbrQuery *query = &search->query;

	if (search->windows_passed == 0)
	{
		state->takes_empties &= query->values;
		state->takes_nulls = query->nulls;
		query->nulls &= !state->takes_empties;
		window_at_most(query, 0, FLT_MAX);
		return true;
	}
	if (search->windows_passed > 1 || !state->takes_empties)
		return false;
	for (int i = 0; i < 2 * state->space.axes; i++)
		query->least[i] = query->most[i] = INFINITY;
	query->nulls = state->takes_nulls;
	return true;
}

static void
start(Search *search, const IndexScanDescData *scan)
{
	PostgisSearch *state = search->type_state;

	if (state == NULL)
	{
		search->type_state = state = MemoryContextAllocZero(
			search->memory, offsetof(PostgisSearch, probes) + scan->numberOfKeys * sizeof(Probe));
		state->space = space_of(search->shape);
	}
	state->takes_empties = true;

	/* CLUSTER, which has neither, reads one window only. */
	if (scan->numberOfKeys > 0 || scan->numberOfOrderBys > 0)
		search->next_window = next_window;
	search->test_key = space_is_sphere(&state->space) ? test_on_sphere : test_in_plane;
}

/* A key is larger than its box by less than one step of a float, on each side. */
static double
step_out(double bound, int direction)
{
	return isinf(bound) ? bound : double_at_place(place_of_double(bound) + direction * FLOAT_STEP);
}

static void
narrow(Search *search, StrategyNumber strategy, Datum operand)
{
	PostgisSearch *state = search->type_state;
	int position = search->condition_count - 1;
	Probe *probe = &state->probes[position];
	FbrQuery *query = &search->query;
	int axes = state->space.axes;

	probe_init(probe, &state->space, strategy, operand, search->conditions[position].function);
	state->takes_empties &= probe->takes_empties;
	for (int low = 0, high = axes; low < axes; low++, high++)
	{
		window_at_least(query, low, step_out(probe->least[low], -1));
		window_at_least(query, high, greater(probe->least[high], probe->least[low]));
		window_at_most(query, low, lesser(probe->most[low], probe->most[high]));
		window_at_most(query, high, step_out(probe->most[high], 1));
	}
}

static bool
is_order(StrategyNumber strategy)
{
	return strategy == DISTANCE_STRATEGY || strategy == BOX_DISTANCE_STRATEGY;
}

static Oid
geometry_operand_type(Oid indexed_type, StrategyNumber strategy)
{
	if (strategy == MAY_BE_NEAR_STRATEGY)
		return RECORDOID;
	if (strategy >= MAY_MEET_STRATEGY && strategy <= MAY_EQUAL_STRATEGY)
		return indexed_type;
	return strategy <= BOX_DISTANCE_STRATEGY ? indexed_type : InvalidOid;
}

static Oid
geography_operand_type(Oid indexed_type, StrategyNumber strategy)
{
	switch (strategy)
	{
		case RTOverlapStrategyNumber:
		case DISTANCE_STRATEGY:
		case MAY_MEET_STRATEGY:
			return indexed_type;
		case MAY_BE_NEAR_STRATEGY:
			return RECORDOID;
		default:
			return InvalidOid;
	}
}

#define POSTGIS_TYPE(axes, operand_type_function)                                                  \
	{                                                                                              \
		.boxes = true, .dimensions = (axes), .operand_type = (operand_type_function),              \
		.is_order = is_order, .make_key = make_key, .start = start, .narrow = narrow,              \
		.order = postgis_order                                                                     \
	}

Datum
pmaccel_geometry_keys(PG_FUNCTION_ARGS)
{
	static const SpatialType geometry = POSTGIS_TYPE(PLANE_AXES, geometry_operand_type);

	PG_RETURN_POINTER(&geometry);
}

Datum
pmaccel_geography_keys(PG_FUNCTION_ARGS)
{
	static const SpatialType geography = POSTGIS_TYPE(SPHERE_AXES, geography_operand_type);

	PG_RETURN_POINTER(&geography);
}
