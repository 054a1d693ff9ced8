/*
 * Finds and calls the few functions of PostGIS that keys and searches need.  See space.h.
 */
#include "postgres.h"

#include <math.h>

#include "access/gist.h"
#include "catalog/pg_am.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/methods/postgis/serialized.h"
#include "am/methods/postgis/space.h"

/* A spheroid is most curved along a meridian at the equator, and hardly less within this. */
#define SHORT_MERIDIAN_DEGREES 0.1

/* Also makes a search of the Earth as wide as GiST's, so that it meets the same foreign SRIDs. */
#define LEAST_RADIUS_SHARE 0.995

/* The search path plays no part: PostGIS keeps its functions in the schema of its types. */
Oid
space_function(const Space *space, const char *name, const Oid *arguments, int count)
{
	HeapTuple type = SearchSysCache1(TYPEOID, ObjectIdGetDatum(space->type));
	Oid function;

	if (!HeapTupleIsValid(type))
		elog(ERROR, "cache lookup failed for type %u", space->type);
	function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
							   PointerGetDatum(buildoidvector(arguments, count)),
							   ObjectIdGetDatum(((Form_pg_type) GETSTRUCT(type))->typnamespace));
	ReleaseSysCache(type);
	if (!OidIsValid(function))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("PostGIS has no function %s for type %s", name, format_type_be(space->type)));
	return function;
}

static PGFunction
gist_compress_function(const Space *space)
{
	static struct
	{
		Oid type;
		PGFunction function;
	} known[2];
	int slot = space_is_sphere(space);
	FmgrInfo function;
	Oid family;

	if (known[slot].type != space->type)
	{
		family = get_opclass_family(GetDefaultOpClass(space->type, GIST_AM_OID));
		fmgr_info(get_opfamily_proc(family, space->type, space->type, GIST_COMPRESS_PROC),
				  &function);
		known[slot].function = function.fn_addr;
		known[slot].type = space->type;
	}
	return known[slot].function;
}

/* Geometry's key in GiST is the bare floats, and geography's is a varlena of them. */
void
space_compute_box(const Space *space, Datum value, float *box)
{
	size_t size = 2 * space->axes * sizeof(float);
	GISTENTRY entry = {.key = value, .leafkey = true};
	Datum compressed = DirectFunctionCall1(gist_compress_function(space), PointerGetDatum(&entry));
	char *key = DatumGetPointer(((GISTENTRY *) DatumGetPointer(compressed))->key);

	if (!space_is_sphere(space))
		memcpy(box, key, size);
	else if (VARSIZE(key) >= VARHDRSZ + size)
		memcpy(box, VARDATA(key), size);
	else
		for (int i = 0; i < 2 * SPHERE_AXES; i++)
			box[i] = NAN;
}

/* The length of a meridian from the equator to a latitude, for each radian. */
static double
measure_radius(const Space *space, uint32 srid, double degrees, bool on_spheroid)
{
	Oid function =
		space_function(space, "st_distance", (Oid[]){space->type, space->type, BOOLOID}, 3);
	SerializedPoint from;
	SerializedPoint to;
	Datum length =
		OidFunctionCall3(function, serialize_point(&from, true, srid, 0, 0),
						 serialize_point(&to, true, srid, 0, degrees), BoolGetDatum(on_spheroid));

	return DatumGetFloat8(length) / (degrees * RADIANS_PER_DEGREE);
}

static void
turn_to_srid(Space *space, uint32 srid)
{
	if (space->srid != srid)
		*space = (Space){.type = space->type, .axes = space->axes, .srid = srid};
}

double
space_mean_radius(Space *space, uint32 srid)
{
	turn_to_srid(space, srid);
	if (space->mean_radius == 0)
		space->mean_radius = measure_radius(space, srid, 90, false);
	return space->mean_radius;
}

double
space_least_radius(Space *space, uint32 srid)
{
	turn_to_srid(space, srid);
	if (space->least_radius == 0)
		space->least_radius =
			LEAST_RADIUS_SHARE * measure_radius(space, srid, SHORT_MERIDIAN_DEGREES, true);
	return space->least_radius;
}

/*
 * A value's key must never change, and the C library's sin() differs between versions and CPUs.
 * This sums Taylor's series around the nearest right angle, with an error below 1e-15.
 */
static inline void
sine_and_cosine(double degrees, double *sine, double *cosine)
{
	int right_angles = (int) (degrees * (1.0 / 90) + 2.5) - 2;
	double angle = (degrees - 90 * right_angles) * RADIANS_PER_DEGREE;
	double square = angle * angle;
	double odd = 1;
	double even = 1;

#pragma GCC unroll 8
	for (int power = 16; power > 0; power -= 2)
	{
		odd = 1 - odd * (square * (1.0 / (power * (power + 1))));
		even = 1 - even * (square * (1.0 / (power * (power - 1))));
	}
	odd *= angle;
	*sine = (right_angles & 1 ? even : odd) * (right_angles & 2 ? -1 : 1);
	*cosine = (right_angles & 1 ? odd : even) * ((right_angles + 1) & 2 ? -1 : 1);
}

void
unit_vector(const double *degrees, double *vector)
{
	double from_axis;

	sine_and_cosine(degrees[0], &vector[1], &vector[0]);
	sine_and_cosine(degrees[1], &vector[2], &from_axis);
	vector[0] *= from_axis;
	vector[1] *= from_axis;
}
