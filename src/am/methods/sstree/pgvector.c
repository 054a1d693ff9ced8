/*
 * The VectorType of pgvector's "vector"; see pgvector.h.
 *
 * pgvector sums in single precision, in an order that depends on its compiler and on the CPU.  The
 * only way to order rows as its operators do is to call them, so an index of this type ranks by
 * pgvector's own functions.  We find them through the catalogs, and link to nothing of pgvector's.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/syscache.h"

#include "am/methods/sstree/pgvector.h"
#include "common/compat.h"

#define EXTENSION_NAME "vector"
#define TYPE_NAME "vector"

/* pgvector's own limit. */
#define MOST_DIMENSIONS 16000

/* A value of the type, as tables store it. */
typedef struct ForeignVector
{
	int32 vl_len_;
	int16 dimensions;
	int16 reserved;
	float elements[MOST_DIMENSIONS]; /* only as many as there are dimensions */
} ForeignVector;

#define VALUE_SIZE(dimensions) (offsetof(ForeignVector, elements) + (dimensions) * sizeof(float))

static Datum
fill(ForeignVector *value, const void *coordinates, uint32 dimensions)
{
	SET_VARSIZE(value, VALUE_SIZE(dimensions));
	value->dimensions = (int16) dimensions;
	value->reserved = 0;
	memcpy((char *) value + VALUE_SIZE(0), coordinates, dimensions * sizeof(float));
	return PointerGetDatum(value);
}

/* Both vectors have the length of a query or of an entry, which unpack() has checked. */
static double
foreign_distance(const SstreeShape *shape, SstreeMetric metric, const void *a, const void *b,
				 uint32_t dimensions)
{
	static ForeignVector left;
	static ForeignVector right;

	dimensions = Min(dimensions, MOST_DIMENSIONS);
	return DatumGetFloat8(
		DirectFunctionCall2(((const VectorType *) shape)->distance_operators[metric],
							fill(&left, a, dimensions), fill(&right, b, dimensions)));
}

static const void *
unpack(Datum datum, uint32 *size)
{
	const ForeignVector *value = (const ForeignVector *) PG_DETOAST_DATUM(datum);

	if (VARSIZE(value) < VALUE_SIZE(1) || value->dimensions > MOST_DIMENSIONS ||
		VARSIZE(value) != VALUE_SIZE(value->dimensions))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a value of type vector has a layout that sstree does not know"));
	vector_require_finite(value->elements, value->dimensions);
	*size = value->dimensions * sizeof(float);
	return value->elements;
}

static Datum
pack(const void *coordinates, uint32 size)
{
	return fill(palloc(VALUE_SIZE(0) + size), coordinates, size / sizeof(float));
}

static bool
belongs_to_pgvector(Oid catalog, Oid object)
{
	Oid extension = get_extension_oid(EXTENSION_NAME, true);

	return OidIsValid(extension) && getExtensionOfObject(catalog, object) == extension;
}

/* The schema of the type if it is pgvector's. */
static Oid
find_schema(Oid type)
{
	HeapTuple row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	Oid schema = InvalidOid;

	if (row == NULL)
		return InvalidOid;
	if (strcmp(NameStr(((Form_pg_type) GETSTRUCT(row))->typname), TYPE_NAME) == 0 &&
		belongs_to_pgvector(TypeRelationId, type))
		schema = ((Form_pg_type) GETSTRUCT(row))->typnamespace;
	ReleaseSysCache(row);
	return schema;
}

static PGFunction
find_distance(Oid schema, Oid type, SstreeMetric metric)
{
	HeapTuple row =
		SearchSysCache4(OPERNAMENSP, CStringGetDatum(metric_operator_name(metric)),
						ObjectIdGetDatum(type), ObjectIdGetDatum(type), ObjectIdGetDatum(schema));
	Oid function_oid;
	char *library;
	char *symbol;

	if (row == NULL)
		return NULL;
	function_oid = ((Form_pg_operator) GETSTRUCT(row))->oprcode;
	ReleaseSysCache(row);
	if (!belongs_to_pgvector(ProcedureRelationId, function_oid))
		return NULL;

	/* There is no library unless the function is plain C, which can be called directly. */
	fmgr_symbol(function_oid, &library, &symbol);
	return library != NULL ? (PGFunction) load_external_function(library, symbol, true, NULL)
						   : NULL;
}

bool
pgvector_describe(Oid type, VectorType *found)
{
	Oid schema = find_schema(type);

	if (!OidIsValid(schema))
		return false;
	found->type = type;
	found->shape.rough_distance = foreign_distance;
	found->unpack = unpack;
	found->pack = pack;
	for (int metric = 0; metric < METRICS; metric++)
	{
		found->distance_operators[metric] = find_distance(schema, type, metric);
		if (found->distance_operators[metric] == NULL)
			return false;
	}
	return true;
}
