/*
 * The VectorType of real[] and of point, and the SQL functions behind the distance operators on
 * real[]; see vector.h.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/geo_decls.h"

#include "am/methods/point_distance.h"
#include "am/methods/vectors/pgvector.h"
#include "am/methods/vectors/vector.h"
#include "common/compat.h"

PG_FUNCTION_INFO_V1(pmaccel_l2_distance);
PG_FUNCTION_INFO_V1(pmaccel_cosine_distance);
PG_FUNCTION_INFO_V1(pmaccel_negative_inner_product);

#define FINITE_GROUP 32

const char *
metric_operator_name(SstreeMetric metric)
{
	static const char *const names[METRICS] = {
		[SSTREE_EUCLIDEAN] = "<->", [SSTREE_COSINE] = "<=>",  [SSTREE_NEGATIVE_PRODUCT] = "<#>",
		[SSTREE_TAXICAB] = "<+>",   [SSTREE_HAMMING] = "<~>", [SSTREE_JACCARD] = "<%>"};

	return names[metric];
}

void
vector_raise_mismatch(uint32 left, uint32 right)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("cannot compare vectors of %u and %u dimensions", left, right));
}

void
vector_raise_empty(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("a vector must not be empty"),
			errhint("Use NULL for a missing vector."));
}

static int
array_vector_length(ArrayType *array)
{
	if (ARR_NDIM(array) > 1)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("a vector must be a one-dimensional array"),
				errdetail("The array has %d dimensions.", ARR_NDIM(array)));
	if (ARR_NDIM(array) == 0 || ARR_DIMS(array)[0] == 0)
		vector_raise_empty();
	if (ARR_HASNULL(array) && array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a vector must not contain NULL"));
	return ARR_DIMS(array)[0];
}

/* A group of a fixed length, with no branch in it, compiles to vector instructions. */
static bool
is_finite_group(const float *elements)
{
	int misses = 0;

	for (int i = 0; i < FINITE_GROUP; i++)
		misses |= !(fabsf(elements[i]) <= FLT_MAX);
	return misses == 0;
}

void
vector_require_finite(const float *elements, int length)
{
	int i = 0;

	while (i + FINITE_GROUP <= length && is_finite_group(elements + i))
		i += FINITE_GROUP;
	for (; i < length; i++)
		if (unlikely(!isfinite(elements[i])))
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					isnan(elements[i]) ? errmsg("a vector must not contain NaN")
									   : errmsg("a vector must not contain infinity"),
					errdetail("Element %d of %d is not a finite number.", i + 1, length));
}

static const float *
array_floats(ArrayType *array)
{
	return (const float *) ARR_DATA_PTR(array);
}

static inline Datum
array_distance(FunctionCallInfo fcinfo, double (*measure)(const void *, const void *, uint32_t))
{
	ArrayType *a = PG_GETARG_ARRAYTYPE_P(0);
	ArrayType *b = PG_GETARG_ARRAYTYPE_P(1);
	int length = array_vector_length(a);
	double distance;

	if (array_vector_length(b) != length)
		vector_raise_mismatch(length, ARR_DIMS(b)[0]);
	distance = measure(array_floats(a), array_floats(b), length);

	/* An infinite or NaN element makes the distance one too, so only then need we look for it. */
	if (unlikely(!isfinite(distance)))
	{
		vector_require_finite(array_floats(a), length);
		vector_require_finite(array_floats(b), length);
	}
	PG_FREE_IF_COPY(a, 0);
	PG_FREE_IF_COPY(b, 1);
	PG_RETURN_FLOAT8(distance);
}

Datum
pmaccel_l2_distance(PG_FUNCTION_ARGS)
{
	return array_distance(fcinfo, sstree_float_distance);
}

Datum
pmaccel_cosine_distance(PG_FUNCTION_ARGS)
{
	return array_distance(fcinfo, sstree_float_cosine_distance);
}

Datum
pmaccel_negative_inner_product(PG_FUNCTION_ARGS)
{
	return array_distance(fcinfo, sstree_float_negative_product);
}

static const void *
array_unpack(Datum value, uint32 *size)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	int length = array_vector_length(array);

	vector_require_finite(array_floats(array), length);
	*size = length * sizeof(float);
	return array_floats(array);
}

static Datum
array_pack(const void *coordinates, uint32 size)
{
	ArrayType *array = palloc0(ARR_OVERHEAD_NONULLS(1) + size);

	SET_VARSIZE(array, ARR_OVERHEAD_NONULLS(1) + size);
	array->ndim = 1;
	array->elemtype = FLOAT4OID;
	ARR_DIMS(array)[0] = (int) (size / sizeof(float));
	ARR_LBOUND(array)[0] = 1;
	memcpy(ARR_DATA_PTR(array), coordinates, size);
	return PointerGetDatum(array);
}

static bool
array_is_sound(Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);

	if (ARR_NDIM(array) != 1 || ARR_DIMS(array)[0] == 0 || array_contains_nulls(array))
		return false;
	for (int i = 0; i < ARR_DIMS(array)[0]; i++)
		if (!isfinite(array_floats(array)[i]))
			return false;
	return true;
}

static void
convert_to_floats(const VectorType *type, const double *numbers, uint32 dimensions,
				  void *coordinates)
{
	float *floats = coordinates;

	for (uint32 i = 0; i < dimensions; i++)
	{
		floats[i] = (float) numbers[i];
		if (unlikely(!isnormal(floats[i]) && numbers[i] != 0))
			DirectFunctionCall1(dtof, Float8GetDatum(numbers[i]));
	}
	vector_require_finite(floats, (int) dimensions);
}

static void
convert_to_point(const VectorType *type, const double *numbers, uint32 dimensions,
				 void *coordinates)
{
	if (dimensions != POINT_DIMENSIONS)
		vector_raise_mismatch(POINT_DIMENSIONS, dimensions);
	memcpy(coordinates, numbers, sizeof(Point));
}

static Datum
point_pack(const void *coordinates, uint32 size)
{
	return PointerGetDatum(memcpy(palloc(size), coordinates, size));
}

static const void *
point_unpack(Datum value, uint32 *size)
{
	*size = sizeof(Point);
	return DatumGetPointP(value);
}

static double
point_pair_distance(const void *left, const void *right, uint32_t dimensions)
{
	const Point *a = left;
	const Point *b = right;

	return distance_of_offset(a->x - b->x, a->y - b->y);
}

static size_t
maintenance_bytes(void)
{
	return (size_t) maintenance_work_mem * 1024;
}

static const VectorType array_type = {
	.shape = {.coordinate_size = sizeof(float),
			  .distance = sstree_float_distance,
			  .memory_limit = maintenance_bytes},
	.type = FLOAT4ARRAYOID,
	.distance_operators = {[SSTREE_EUCLIDEAN] = pmaccel_l2_distance,
						   [SSTREE_COSINE] = pmaccel_cosine_distance,
						   [SSTREE_NEGATIVE_PRODUCT] = pmaccel_negative_inner_product},
	.unpack = array_unpack,
	.pack = array_pack,
	.is_sound = array_is_sound,
	.convert = convert_to_floats,
};

static const VectorType point_type = {
	.shape = {.coordinate_size = sizeof(double),
			  .distance = point_pair_distance,
			  .memory_limit = maintenance_bytes},
	.type = POINTOID,
	.distance_operators = {[SSTREE_EUCLIDEAN] = point_distance},
	.unpack = point_unpack,
	.pack = point_pack,
	.convert = convert_to_point,
};

bool
vector_type_find(Oid type, VectorType *found)
{
	*found = type == POINTOID ? point_type : array_type;
	return found->type == type || pgvector_describe(type, found);
}
