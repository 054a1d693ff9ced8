/*
 * What each operator asks of an outline.  See probe.h.
 */
#include "postgres.h"

#include <float.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "am/methods/postgis/probe.h"
#include "am/methods/postgis/serialized.h"

/* A curve's vertex may miss the box of the lines that PostGIS draws for it by a rounding error. */
#define VERTEX_ERROR_SHARE 0x1p-22

/* No regular outline reaches so far. */
static void
refuse_regular(Probe *probe)
{
	probe->most[0] = -FLT_MAX;
}

static void
require_overlap(Probe *probe, int axes, double margin)
{
	for (int axis = 0; axis < axes; axis++)
	{
		probe->most[axis] = probe->operand.high[axis] + margin;
		probe->least[axes + axis] = probe->operand.low[axis] - margin;
	}
}

static void
require_containing(Probe *probe, const double *low, const double *high, double margin)
{
	for (int axis = 0; axis < PLANE_AXES; axis++)
	{
		probe->most[axis] = low[axis] + margin;
		probe->least[PLANE_AXES + axis] = high[axis] - margin;
	}
}

static void
require_within(Probe *probe)
{
	for (int axis = 0; axis < PLANE_AXES; axis++)
	{
		probe->least[axis] = probe->operand.low[axis];
		probe->most[PLANE_AXES + axis] = probe->operand.high[axis];
	}
}

/* The operators that compare along one axis.  Strategies from 9 on are the vertical ones. */
static void
require_position(Probe *probe, StrategyNumber strategy)
{
	int axis = strategy >= RTOverBelowStrategyNumber;
	double low = probe->operand.low[axis];
	double high = probe->operand.high[axis];

	if (strategy == RTLeftStrategyNumber || strategy == RTBelowStrategyNumber)
		probe->most[PLANE_AXES + axis] = nextafter(low, -INFINITY);
	else if (strategy == RTOverLeftStrategyNumber || strategy == RTOverBelowStrategyNumber)
		probe->most[PLANE_AXES + axis] = high;
	else if (strategy == RTRightStrategyNumber || strategy == RTAboveStrategyNumber)
		probe->least[axis] = nextafter(high, INFINITY);
	else
		probe->least[axis] = low;
}

static void
require_relation(Probe *probe, StrategyNumber strategy)
{
	switch (strategy)
	{
		case RTOverlapStrategyNumber:
		case MAY_MEET_STRATEGY:
			require_overlap(probe, PLANE_AXES, 0);
			break;
		case RTContainsStrategyNumber:
		case MAY_CONTAIN_STRATEGY:
			require_containing(probe, probe->operand.low, probe->operand.high, 0);
			break;
		case RTContainedByStrategyNumber:
		case MAY_LIE_WITHIN_STRATEGY:
			require_within(probe);
			break;
		case RTSameStrategyNumber:
			require_containing(probe, probe->operand.low, probe->operand.high, 0);
			require_within(probe);
			break;
		default:
			require_position(probe, strategy);
	}
}

/* PostGIS 3.5 changed how ~ and @ treat empty values, so the operator is asked about a sample. */
static void
init_for_operator(Probe *probe, const Space *space, StrategyNumber strategy, Datum operand,
				  FmgrInfo *function)
{
	bool is_sphere = space_is_sphere(space);
	SerializedPoint room;

	outline_of_stored_box(space, operand, &probe->operand);
	probe->doubts_others = true;
	probe->doubts_regular = is_sphere || probe->operand.kind != OUTLINE_BOX;
	if (probe->operand.kind != OUTLINE_BOX ||
		(strategy >= RTSameStrategyNumber && strategy <= RTContainedByStrategyNumber))
		probe->takes_empties = DatumGetBool(FunctionCall2(
			function, serialize_empty(&room, is_sphere, probe->operand.srid), operand));
	if (probe->operand.kind == OUTLINE_BOX && is_sphere)
		require_overlap(probe, SPHERE_AXES, SPHERE_BOX_ERROR);
	else if (probe->operand.kind == OUTLINE_BOX)
		require_relation(probe, strategy);
	else if (probe->operand.kind == OUTLINE_EMPTY &&
			 !DatumGetBool(FunctionCall2(
				 function, serialize_point(&room, is_sphere, probe->operand.srid, 0, 0), operand)))
		refuse_regular(probe);
}

/* Sets the probe for an operand that is not regular, and returns false for one that is. */
static bool
settle_without_box(Probe *probe, bool empty_matches_empty)
{
	if (probe->operand.kind == OUTLINE_EMPTY)
		refuse_regular(probe);
	probe->takes_empties = probe->operand.kind == OUTLINE_IRREGULAR ||
						   (probe->operand.kind == OUTLINE_EMPTY && empty_matches_empty);
	return !outline_is_regular(&probe->operand);
}

/* The functions for these strategies themselves return false if the stored boxes do not agree. */
static void
init_for_relation(Probe *probe, const Space *space, StrategyNumber strategy, Datum operand)
{
	outline_of_stored_box(space, operand, &probe->operand);
	if (!settle_without_box(probe, false))
		require_relation(probe, strategy);
}

/* Equal values can have different boxes, as a curve and its lines do.  But they share a vertex. */
static void
init_for_equality(Probe *probe, const Space *space, Datum operand)
{
	const Outline *outline = &probe->operand;

	outline_of_value(space, operand, &probe->operand);
	if (!settle_without_box(probe, true))
		require_containing(probe, outline->first_vertex, outline->first_vertex,
						   outline_magnitude(outline, PLANE_AXES) * VERTEX_ERROR_SHARE);
}

static void
require_near_on_sphere(Probe *probe, Space *space, double distance)
{
	double angle = distance > 0 ? distance / space_least_radius(space, probe->operand.srid) : 0;

	require_overlap(probe, SPHERE_AXES, angle + 2 * SPHERE_BOX_ERROR);
	probe->reach = 2 * sin(lesser(angle, M_PI) / 2) +
				   (probe->operand.kind == OUTLINE_POINT ? SPHERE_POINT_ERROR : SPHERE_BOX_ERROR);
}

static void
require_near_in_plane(Probe *probe, double distance)
{
	probe->reach = distance + PLANE_LEAST_ERROR +
				   (distance + outline_magnitude(&probe->operand, PLANE_AXES)) * PLANE_ERROR_SHARE;
	require_overlap(probe, PLANE_AXES, probe->reach);
}

/*
 * Every row passes for a negative distance in the plane, so that PostGIS gets to refuse it, and for
 * a vast one, within which PostGIS finds even empty values.
 */
static void
init_for_distance(Probe *probe, Space *space, Datum operand, double distance)
{
	if (!(distance <= COORDINATE_LIMIT) || (distance < 0 && !space_is_sphere(space)))
	{
		probe->takes_empties = true;
		return;
	}
	outline_of_value(space, operand, &probe->operand);
	if (settle_without_box(probe, false))
		return;
	if (space_is_sphere(space))
		require_near_on_sphere(probe, space, distance);
	else
		require_near_in_plane(probe, distance);
}

static void
init_for_row(Probe *probe, Space *space, Datum operand)
{
	HeapTupleHeader row = DatumGetHeapTupleHeader(operand);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	TupleDesc fields =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	Datum values[2];
	bool nulls[2];

	if (fields->natts != 2 || TupleDescAttr(fields, 0)->atttypid != space->type ||
		TupleDescAttr(fields, 1)->atttypid != FLOAT8OID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the right operand of <->? must be a row of %s and double precision",
					   format_type_be(space->type)));
	heap_deform_tuple(&tuple, fields, values, nulls);
	ReleaseTupleDesc(fields);
	if (nulls[0] || nulls[1])
		refuse_regular(probe);
	else
		init_for_distance(probe, space, values[0], DatumGetFloat8(values[1]));
}

void
probe_init(Probe *probe, Space *space, StrategyNumber strategy, Datum operand, FmgrInfo *function)
{
	for (int i = 0; i < 2 * SPHERE_AXES; i++)
	{
		probe->least[i] = -FLT_MAX;
		probe->most[i] = FLT_MAX;
	}
	probe->takes_empties = probe->doubts_regular = probe->doubts_others = false;
	probe->reach = 0;
	if (strategy < MAY_MEET_STRATEGY)
		init_for_operator(probe, space, strategy, operand, function);
	else if (strategy == MAY_BE_NEAR_STRATEGY)
		init_for_row(probe, space, operand);
	else if (space_is_sphere(space))
		init_for_distance(probe, space, operand, 0);
	else if (strategy == MAY_EQUAL_STRATEGY)
		init_for_equality(probe, space, operand);
	else
		init_for_relation(probe, space, strategy, operand);
}
