/*
 * The type cube, from PostgreSQL's contrib.  The extension pmaccel_cube makes its operator class.
 *
 * A key is the cube's first few dimensions, filled up with zeros as cube's own operators do.  It
 * only bounds the value, so the executor checks each row, and any number of dimensions is right.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/stratnum.h"
#include "catalog/pg_type.h"

#include "am/methods/fbrtree/search.h"
#include "common/compat.h"

#define DEFAULT_DIMENSIONS 8

/* Below this a distance's square is no normal number, and its rounding error is not relative. */
#define LEAST_SOUND_DISTANCE 1e-150

#define IS_POINT_BIT 0x80000000U

/* The stored form, which pg_upgrade keeps from changing.  Not every server installs its header. */
typedef struct Cube
{
	int32 vl_len_;
	uint32 header;                         /* the number of dimensions, and IS_POINT_BIT */
	double corners[FLEXIBLE_ARRAY_MEMBER]; /* two opposite ones, or one for a point */
} Cube;

typedef struct CubeOptions
{
	int32 vl_len_;
	int dimensions;
} CubeOptions;

PG_FUNCTION_INFO_V1(pmaccel_cube_options);

Datum
pmaccel_cube_options(PG_FUNCTION_ARGS)
{
	local_relopts *options = (local_relopts *) PG_GETARG_POINTER(0);

	init_local_reloptions(options, sizeof(CubeOptions));
	add_local_int_reloption(options, "dimensions", "How many of the first dimensions are indexed",
							DEFAULT_DIMENSIONS, 1, FBR_MAX_DIMENSIONS,
							offsetof(CubeOptions, dimensions));
	PG_RETURN_VOID();
}

int
cube_index_dimensions(Relation index)
{
	const CubeOptions *options = (const CubeOptions *) RelationGetIndexAttOptions(index, false)[0];

	return options != NULL ? options->dimensions : DEFAULT_DIMENSIONS;
}

int
cube_dimensions(Datum cube)
{
	return (int) (((const Cube *) PG_DETOAST_DATUM(cube))->header & ~IS_POINT_BIT);
}

/* Makes the key, and returns how many of its dimensions the cube has. */
static int
read_cube(const FbrShape *shape, Datum value, double *key)
{
	const Cube *cube = (const Cube *) PG_DETOAST_DATUM(value);
	size_t dimensions = cube->header & ~IS_POINT_BIT;
	size_t second = (cube->header & IS_POINT_BIT) != 0 ? 0 : dimensions;
	int held = (int) Min(dimensions, (size_t) shape->dimensions);

	if (VARSIZE(cube) < offsetof(Cube, corners) + (second + dimensions) * sizeof(double))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a cube is too short for its number of dimensions"));
	memset(key, 0, fbr_key_length(shape) * sizeof(double));
	for (int axis = 0; axis < held; axis++)
	{
		double one = cube->corners[axis];
		double other = cube->corners[second + axis];

		if (isnan(one) || isnan(other))
		{
			set_key_apart(shape, key);
			break;
		}
		key[axis] = Min(one, other);
		key[shape->dimensions + axis] = Max(one, other);
	}
	return held;
}

static void
make_key(const FbrShape *shape, Datum value, double *key)
{
	read_cube(shape, value, key);
}

static void
confine(FbrQuery *query, int dimensions, int axis, double low, double high)
{
	window_at_least(query, axis, low);
	window_at_least(query, dimensions + axis, low);
	window_at_most(query, axis, high);
	window_at_most(query, dimensions + axis, high);
}

/*
 * To <@ a dimension that a cube lacks is not zero, but fits anywhere.  So a match lies within the
 * enclosure up to some dimension, and is zero from there on.  There is one window for all
 * dimensions, and one for each at which the enclosure leaves zero out.  No two of them meet.
 */
static bool
next_enclosed_window(Search *search)
{
	FbrQuery *query = &search->query;
	int dimensions = search->shape->core.dimensions;
	const double *low = search->enclosure;
	const double *high = search->enclosure + dimensions;
	int enclosed = dimensions;

	if (search->windows_passed == 0)
	{
		memcpy(search->common_least, query->least, sizeof(query->least));
		memcpy(search->common_most, query->most, sizeof(query->most));
	}
	else
	{
		enclosed = search->enclosed_dimensions - 1;
		while (enclosed >= 0 && low[enclosed] <= 0 && high[enclosed] >= 0)
			enclosed--;
		if (enclosed < 0)
			return false;
		memcpy(query->least, search->common_least, sizeof(query->least));
		memcpy(query->most, search->common_most, sizeof(query->most));
	}
	search->enclosed_dimensions = enclosed;
	for (int axis = 0; axis < dimensions; axis++)
		confine(query, dimensions, axis, axis < enclosed ? low[axis] : 0,
				axis < enclosed ? high[axis] : 0);
	return true;
}

/* An ordered search has only one window, which must then take in zero. */
static void
enclose(Search *search, const double *operand)
{
	int dimensions = search->shape->core.dimensions;

	if (search->query.order == FBR_UNORDERED && search->next_window == NULL)
	{
		memcpy(search->enclosure, operand, sizeof(search->enclosure));
		search->next_window = next_enclosed_window;
		return;
	}
	for (int axis = 0; axis < dimensions; axis++)
		confine(&search->query, dimensions, axis, Min(operand[axis], 0),
				Max(operand[dimensions + axis], 0));
}

static void
narrow(Search *search, StrategyNumber strategy, Datum value)
{
	FbrQuery *query = &search->query;
	int dimensions = search->shape->core.dimensions;
	double operand[FBR_MAX_KEY_LENGTH] = {0};
	int held = read_cube(&search->shape->core, value, operand);

	if (isnan(operand[0]))
		return;
	if (strategy == RTContainedByStrategyNumber)
	{
		enclose(search, operand);
		return;
	}

	/* @> ignores the dimensions that its operand lacks. */
	for (int axis = 0; axis < (strategy == RTContainsStrategyNumber ? held : dimensions); axis++)
	{
		double low = operand[axis];
		double high = operand[dimensions + axis];

		window_at_most(query, axis, strategy == RTOverlapStrategyNumber ? high : low);
		window_at_least(query, dimensions + axis, strategy == RTOverlapStrategyNumber ? low : high);
		if (strategy == RTSameStrategyNumber)
			confine(query, dimensions, axis, low, high);
	}
}

static double
least_distance(const FbrQuery *query, const double *key)
{
	int dimensions = ((const Search *) query->context)->shape->core.dimensions;
	double total = 0;
	double widest = 0;

	for (int axis = 0; axis < dimensions; axis++)
	{
		double gap = gap_to_target(query, key, dimensions, axis);

		total += query->order == FBR_EUCLIDEAN ? gap * gap : gap;
		widest = Max(widest, gap);
	}
	if (query->order == FBR_CHEBYSHEV)
		return widest;
	if (query->order == FBR_TAXICAB)
		return total;

	/* The operator's squares overflow to infinity, but the structure wants the true distance. */
	if (isinf(total) && !isinf(widest))
	{
		total = 0;
		for (int axis = 0; axis < dimensions; axis++)
			total = hypot(total, gap_to_target(query, key, dimensions, axis));
		return total * (1 - ROUNDING_SHARE);
	}

	/* A server that fuses multiplying and adding rounds otherwise. */
	return widest < LEAST_SOUND_DISTANCE ? 0 : sqrt(total) * (1 - ROUNDING_SHARE);
}

static double
least_coordinate(const FbrQuery *query, const double *key)
{
	const Search *search = query->context;
	double coordinate = key[query->axis + (search->by_high ? search->shape->core.dimensions : 0)];

	if (isnan(coordinate))
		return -INFINITY;
	return query->order == FBR_DESCENDING ? -coordinate : coordinate;
}

/* ~> counts from 1: the low and then the high of each dimension.  A negative number negates. */
static void
order_by_coordinate(Search *search, int64 number)
{
	int64 position = (number < 0 ? -number : number) - 1;

	/* The keys say nothing of such a coordinate, so reorder.c does all the ordering. */
	if (position < 0 || position >= fbr_key_length(&search->shape->core))
		return;
	search->query.order = number < 0 ? FBR_DESCENDING : FBR_ASCENDING;
	search->query.axis = (int) (position / 2);
	search->query.distance = least_coordinate;
	search->by_high = position % 2 == 1;
	memset(search->query.target, 0, sizeof(search->query.target));
}

static void
order(Search *search, StrategyNumber strategy, Datum operand)
{
	FbrQuery *query = &search->query;

	if (strategy == CUBE_COORDINATE_STRATEGY)
	{
		order_by_coordinate(search, DatumGetInt32(operand));
		return;
	}
	query->order = strategy == CUBE_TAXICAB_STRATEGY     ? FBR_TAXICAB
				   : strategy == CUBE_EUCLIDEAN_STRATEGY ? FBR_EUCLIDEAN
														 : FBR_CHEBYSHEV;
	query->distance = least_distance;
	query->slack = FBR_MAX_DIMENSIONS * LEAST_SOUND_DISTANCE;
	read_cube(&search->shape->core, operand, query->target);
}

static Oid
operand_type(Oid indexed_type, StrategyNumber strategy)
{
	switch (strategy)
	{
		case CUBE_COORDINATE_STRATEGY:
			return INT4OID;
		case RTOverlapStrategyNumber:
		case RTSameStrategyNumber:
		case RTContainsStrategyNumber:
		case RTContainedByStrategyNumber:
		case CUBE_TAXICAB_STRATEGY:
		case CUBE_EUCLIDEAN_STRATEGY:
		case CUBE_CHEBYSHEV_STRATEGY:
			return indexed_type;
		default:
			return InvalidOid;
	}
}

const SpatialType *
cube_type(Oid options_function)
{
	static const SpatialType cube = {.boxes = true,
									 .operand_type = operand_type,
									 .make_key = make_key,
									 .narrow = narrow,
									 .order = order};
	FmgrInfo function;

	if (!OidIsValid(options_function))
		return NULL;
	fmgr_info(options_function, &function);
	return function.fn_addr == pmaccel_cube_options ? &cube : NULL;
}
