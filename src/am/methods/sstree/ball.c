/*
 * The SQL functions behind the operators that test whether a vector lies in a ball; see ball.h.
 * The executor calls them, and scan_keys.c unpacks the same balls for an index scan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "am/methods/sstree/ball.h"
#include "am/methods/sstree/vector.h"

PG_FUNCTION_INFO_V1(pmaccel_within_l2);
PG_FUNCTION_INFO_V1(pmaccel_within_cosine);
PG_FUNCTION_INFO_V1(pmaccel_within_product);

#define BALL_FIELDS 2

static bool
has_type(TupleDesc fields, int number, Oid type)
{
	Form_pg_attribute field = TupleDescAttr(fields, number);

	return !field->attisdropped &&
		   (field->atttypid == type || getBaseType(field->atttypid) == type);
}

bool
ball_unpack(Datum row, Oid type, Ball *ball)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc fields =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	Datum values[BALL_FIELDS];
	bool isnull[BALL_FIELDS];

	if (fields->natts != BALL_FIELDS || !has_type(fields, 0, type) ||
		!has_type(fields, 1, FLOAT8OID))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a ball must be a row of a centre of type %s and a radius of type %s",
					   format_type_be(type), format_type_be(FLOAT8OID)));
	heap_deform_tuple(&tuple, fields, values, isnull);
	ReleaseTupleDesc(fields);
	if (isnull[0] || isnull[1])
		return false;
	*ball = (Ball){values[0], DatumGetFloat8(values[1])};
	return true;
}

static const VectorType *
argument_type(FmgrInfo *function, SstreeMetric metric)
{
	VectorType found;
	Oid type;

	if (function->fn_extra != NULL)
		return function->fn_extra;
	type = get_fn_expr_argtype(function, 0);
	if (!OidIsValid(type) || !vector_type_find(getBaseType(type), &found) ||
		found.distance_operators[metric] == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type %s has no distance %s that sstree knows", format_type_be(type),
					   metric_operator_name(metric)));
	function->fn_extra =
		memcpy(MemoryContextAlloc(function->fn_mcxt, sizeof(found)), &found, sizeof(found));
	return function->fn_extra;
}

static Datum
is_within(FunctionCallInfo fcinfo, SstreeMetric metric)
{
	const VectorType *type = argument_type(fcinfo->flinfo, metric);
	Datum distance;
	Ball ball;

	if (!ball_unpack(PG_GETARG_DATUM(1), type->type, &ball))
		PG_RETURN_NULL();
	distance =
		DirectFunctionCall2(type->distance_operators[metric], PG_GETARG_DATUM(0), ball.centre);
	PG_RETURN_BOOL(float8_le(DatumGetFloat8(distance), ball.radius));
}

Datum
pmaccel_within_l2(PG_FUNCTION_ARGS)
{
	return is_within(fcinfo, SSTREE_EUCLIDEAN);
}

Datum
pmaccel_within_cosine(PG_FUNCTION_ARGS)
{
	return is_within(fcinfo, SSTREE_COSINE);
}

Datum
pmaccel_within_product(PG_FUNCTION_ARGS)
{
	return is_within(fcinfo, SSTREE_NEGATIVE_PRODUCT);
}

PGFunction
ball_function(SstreeMetric metric)
{
	static const PGFunction functions[METRICS] = {
		[SSTREE_EUCLIDEAN] = pmaccel_within_l2,
		[SSTREE_COSINE] = pmaccel_within_cosine,
		[SSTREE_NEGATIVE_PRODUCT] = pmaccel_within_product,
	};

	return functions[metric];
}
