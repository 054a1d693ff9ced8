/*
 * The SQL functions behind the operators that test whether a vector lies in a ball; see ball.h.
 * The executor calls them, and scan_keys.c unpacks the same balls for an index scan.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "am/methods/vectors/ball.h"
#include "am/methods/vectors/vector.h"

PG_FUNCTION_INFO_V1(pmaccel_within_l2);
PG_FUNCTION_INFO_V1(pmaccel_within_cosine);
PG_FUNCTION_INFO_V1(pmaccel_within_product);
PG_FUNCTION_INFO_V1(pmaccel_within_l1);
PG_FUNCTION_INFO_V1(pmaccel_within_hamming);
PG_FUNCTION_INFO_V1(pmaccel_within_jaccard);

enum
{
	FIELD_CENTRE,
	FIELD_LIMIT,
	FIELD_OFFSET,
	FIELD_FACTOR,
	LENIENT_FIELDS
};

#define PLAIN_FIELDS (FIELD_LIMIT + 1)

/* See "Similarities" in index/sstree/PROOFS.md. */
#define RELATIVE_LENIENCE 0x1p-40
#define ABSOLUTE_LENIENCE 0x1p-900

double
ball_radius(double limit, double offset, double factor)
{
	double margin = RELATIVE_LENIENCE * (fabs(limit) + fabs(offset)) + ABSOLUTE_LENIENCE;

	return (limit - offset) / factor + margin / fabs(factor);
}

static bool
has_type(TupleDesc fields, int number, Oid type)
{
	Form_pg_attribute field = TupleDescAttr(fields, number);

	return !field->attisdropped &&
		   (field->atttypid == type || IsBinaryCoercible(field->atttypid, type));
}

static bool
has_fields_of_ball(TupleDesc fields, Oid type)
{
	if (fields->natts != PLAIN_FIELDS && fields->natts != LENIENT_FIELDS)
		return false;
	for (int i = 0; i < fields->natts; i++)
		if (!has_type(fields, i, i == FIELD_CENTRE ? type : FLOAT8OID))
			return false;
	return true;
}

bool
ball_unpack(Datum row, Oid type, Ball *ball)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc fields =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	bool is_lenient = fields->natts == LENIENT_FIELDS;
	Datum values[LENIENT_FIELDS];
	bool isnull[LENIENT_FIELDS] = {0};

	if (!has_fields_of_ball(fields, type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a ball must be a row of a centre of type %s and a radius of type %s",
					   format_type_be(type), format_type_be(FLOAT8OID)));
	heap_deform_tuple(&tuple, fields, values, isnull);
	ReleaseTupleDesc(fields);
	if (isnull[FIELD_CENTRE] || isnull[FIELD_LIMIT] || isnull[FIELD_OFFSET] || isnull[FIELD_FACTOR])
		return false;
	*ball = (Ball){.centre = values[FIELD_CENTRE],
				   .radius = DatumGetFloat8(values[FIELD_LIMIT]),
				   .is_lenient = is_lenient,
				   .holds_nan = is_lenient && DatumGetFloat8(values[FIELD_FACTOR]) < 0};
	if (is_lenient)
		ball->radius = ball_radius(ball->radius, DatumGetFloat8(values[FIELD_OFFSET]),
								   DatumGetFloat8(values[FIELD_FACTOR]));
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
	if (OidIsValid(type) && getBaseType(type) == VARBITOID)
		type = BITOID;
	if (!OidIsValid(type) || !vector_type_find(getBaseType(type), &found) ||
		found.distance_operators[metric] == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type %s has no distance %s that sstree knows", format_type_be(type),
					   metric_operator_name(metric)));
	function->fn_extra =
		memcpy(MemoryContextAlloc(function->fn_mcxt, sizeof(found)), &found, sizeof(found));
	return function->fn_extra;
}

/* Ranks as the index does, which raises no error for any vector that the index can hold. */
static bool
is_within_lenient(const VectorType *type, SstreeMetric metric, Datum value, const Ball *ball)
{
	IndexEntry entry = {0};
	const void *centre;
	uint32 size;
	uint64 rank;

	entry.body = type->unpack(value, &entry.size);
	centre = type->unpack(ball->centre, &size);
	rank = sstree_rank_by(&type->shape, metric, &entry, centre, size);
	return rank <= sstree_distance_rank(ball->radius) || rank == SSTREE_RANK_MISFIT ||
		   (rank == SSTREE_RANK_NAN && ball->holds_nan);
}

static Datum
is_within(FunctionCallInfo fcinfo, SstreeMetric metric)
{
	const VectorType *type = argument_type(fcinfo->flinfo, metric);
	Datum distance;
	Ball ball;

	if (!ball_unpack(PG_GETARG_DATUM(1), type->type, &ball))
		PG_RETURN_NULL();
	if (ball.is_lenient)
		PG_RETURN_BOOL(is_within_lenient(type, metric, PG_GETARG_DATUM(0), &ball));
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

Datum
pmaccel_within_l1(PG_FUNCTION_ARGS)
{
	return is_within(fcinfo, SSTREE_TAXICAB);
}

Datum
pmaccel_within_hamming(PG_FUNCTION_ARGS)
{
	return is_within(fcinfo, SSTREE_HAMMING);
}

Datum
pmaccel_within_jaccard(PG_FUNCTION_ARGS)
{
	return is_within(fcinfo, SSTREE_JACCARD);
}

PGFunction
ball_function(SstreeMetric metric)
{
	static const PGFunction functions[METRICS] = {
		[SSTREE_EUCLIDEAN] = pmaccel_within_l2,
		[SSTREE_COSINE] = pmaccel_within_cosine,
		[SSTREE_NEGATIVE_PRODUCT] = pmaccel_within_product,
		[SSTREE_TAXICAB] = pmaccel_within_l1,
		[SSTREE_HAMMING] = pmaccel_within_hamming,
		[SSTREE_JACCARD] = pmaccel_within_jaccard,
	};

	return functions[metric];
}
