/*
 * real[] and point as vectors, and the <-> operator on real[].
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/geo_decls.h"

#include "am/sstree/vector.h"

PG_FUNCTION_INFO_V1(pmaccel_l2_distance);

static int
array_vector_length(ArrayType *array)
{
	if (ARR_NDIM(array) > 1)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("a vector must be a one-dimensional array"),
				errdetail("The array has %d dimensions.", ARR_NDIM(array)));
	if (ARR_NDIM(array) == 0 || ARR_DIMS(array)[0] == 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("a vector must not be empty"),
				errhint("Use NULL for a missing vector."));
	if (ARR_HASNULL(array) && array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a vector must not contain NULL"));
	return ARR_DIMS(array)[0];
}

static void
require_finite(const float *elements, int length)
{
	for (int i = 0; i < length; i++)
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

Datum
pmaccel_l2_distance(PG_FUNCTION_ARGS)
{
	ArrayType *a = PG_GETARG_ARRAYTYPE_P(0);
	ArrayType *b = PG_GETARG_ARRAYTYPE_P(1);
	int length = array_vector_length(a);
	double distance;

	if (array_vector_length(b) != length)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("cannot compare vectors of %d and %d dimensions", length, ARR_DIMS(b)[0]));
	distance = sstree_float_distance(array_floats(a), array_floats(b), length);

	/* Finite elements always give a finite distance, so this spares a pass over them. */
	if (unlikely(!isfinite(distance)))
	{
		require_finite(array_floats(a), length);
		require_finite(array_floats(b), length);
	}
	PG_FREE_IF_COPY(a, 0);
	PG_FREE_IF_COPY(b, 1);
	PG_RETURN_FLOAT8(distance);
}

static const void *
array_unpack(Datum value, uint32 *size)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	int length = array_vector_length(array);

	require_finite(array_floats(array), length);
	*size = length * sizeof(float);
	return array_floats(array);
}

static const void *
point_unpack(Datum value, uint32 *size)
{
	*size = sizeof(Point);
	return DatumGetPointP(value);
}

/*
 * What the built-in operator gives, but infinity where that raises an overflow.  The executor
 * evaluates the operator for each row that it returns, so the error still comes, at that row.
 */
static double
point_pair_distance(const void *a, const void *b, uint32_t dimensions)
{
	double x = ((const Point *) a)->x - ((const Point *) b)->x;
	double y = ((const Point *) a)->y - ((const Point *) b)->y;

	if (likely(fabs(x) <= DBL_MAX / 2 && fabs(y) <= DBL_MAX / 2))
		return pg_hypot(x, y);
	return 2 * pg_hypot(x / 2, y / 2);
}

static size_t
maintenance_bytes(void)
{
	return (size_t) maintenance_work_mem * 1024;
}

static const VectorType vector_types[] = {
	{.shape = {sizeof(float), sstree_float_distance, maintenance_bytes, NULL},
	 .type = FLOAT4ARRAYOID,
	 .distance_operator = pmaccel_l2_distance,
	 .unpack = array_unpack},
	{.shape = {sizeof(double), point_pair_distance, maintenance_bytes, NULL},
	 .type = POINTOID,
	 .distance_operator = point_distance,
	 .unpack = point_unpack},
};

const VectorType *
vector_type_find(Oid type)
{
	for (size_t i = 0; i < lengthof(vector_types); i++)
		if (vector_types[i].type == type)
			return &vector_types[i];
	return NULL;
}
