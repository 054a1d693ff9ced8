/*
 * The VectorTypes that have pgvector's distances; see pgvector.h.
 *
 * pgvector sums in single precision, in an order that depends on its compiler and on the CPU.  The
 * only way to order rows as its operators do is to call them, so an index of this type ranks by
 * pgvector's own functions.  We find them through the catalogs, and link to nothing of pgvector's.
 * Its distances between bits are exact, so for those the structure's own give the same.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "am/methods/vectors/bits.h"
#include "am/methods/vectors/pgvector.h"
#include "common/compat.h"

#define EXTENSION_NAME "vector"

/* pgvector's own limit. */
#define MOST_DIMENSIONS 16000

/* A vector or a halfvec, as tables store it. */
typedef struct ForeignVector
{
	int32 vl_len_;
	int16 dimensions;
	int16 reserved;
	float elements[MOST_DIMENSIONS]; /* only as many as there are dimensions, and perhaps halves */
} ForeignVector;

#define HEADER_SIZE offsetof(ForeignVector, elements)

static Datum
fill(ForeignVector *value, const void *coordinates, uint32 dimensions, size_t coordinate_size)
{
	SET_VARSIZE(value, HEADER_SIZE + dimensions * coordinate_size);
	value->dimensions = (int16) dimensions;
	value->reserved = 0;
	memcpy((char *) value + HEADER_SIZE, coordinates, dimensions * coordinate_size);
	return PointerGetDatum(value);
}

/* Both vectors have the length of a query or of an entry, which unpacking has checked. */
static double
foreign_distance(const SstreeShape *shape, SstreeMetric metric, const void *a, const void *b,
				 uint32_t dimensions)
{
	static ForeignVector left;
	static ForeignVector right;

	dimensions = Min(dimensions, MOST_DIMENSIONS);
	return DatumGetFloat8(
		DirectFunctionCall2(((const VectorType *) shape)->distance_operators[metric],
							fill(&left, a, dimensions, shape->coordinate_size),
							fill(&right, b, dimensions, shape->coordinate_size)));
}

static const void *
find_elements(Datum datum, size_t coordinate_size, uint32 *size)
{
	const ForeignVector *value = (const ForeignVector *) PG_DETOAST_DATUM(datum);

	if (VARSIZE(value) < HEADER_SIZE + coordinate_size || value->dimensions > MOST_DIMENSIONS ||
		VARSIZE(value) != HEADER_SIZE + value->dimensions * coordinate_size)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a value of one of pgvector's types has a layout that sstree does not know"));
	*size = value->dimensions * coordinate_size;
	return value->elements;
}

static const void *
unpack_floats(Datum datum, uint32 *size)
{
	const float *elements = find_elements(datum, sizeof(float), size);

	vector_require_finite(elements, (int) (*size / sizeof(float)));
	return elements;
}

static const void *
unpack_halves(Datum datum, uint32 *size)
{
	return find_elements(datum, SSTREE_HALVES, size);
}

static Datum
pack_floats(const void *coordinates, uint32 size)
{
	return fill(palloc(HEADER_SIZE + size), coordinates, size / sizeof(float), sizeof(float));
}

static Datum
pack_halves(const void *coordinates, uint32 size)
{
	return fill(palloc(HEADER_SIZE + size), coordinates, size / SSTREE_HALVES, SSTREE_HALVES);
}

/* pgvector's own cast does the rounding. */
static void
convert_to_halves(const VectorType *type, const double *numbers, uint32 dimensions,
				  void *coordinates)
{
	Datum *elements = palloc(dimensions * sizeof(Datum));
	ArrayType *array;
	Datum value;
	uint32 size;
	Oid cast;

	if (find_coercion_pathway(type->type, FLOAT8ARRAYOID, COERCION_EXPLICIT, &cast) !=
		COERCION_PATH_FUNC)
		elog(ERROR, "there is no cast from double precision[] to halfvec");
	for (uint32 i = 0; i < dimensions; i++)
		elements[i] = Float8GetDatum(numbers[i]);
	array = construct_array(elements, (int) dimensions, FLOAT8OID, sizeof(float8), FLOAT8PASSBYVAL,
							TYPALIGN_DOUBLE);
	value = OidFunctionCall3(cast, PointerGetDatum(array), Int32GetDatum(-1), BoolGetDatum(true));
	memcpy(coordinates, unpack_halves(value, &size), (size_t) dimensions * SSTREE_HALVES);
	pfree(DatumGetPointer(value));
	pfree(array);
	pfree(elements);
}

static bool
belongs_to_pgvector(Oid catalog, Oid object)
{
	Oid extension = get_extension_oid(EXTENSION_NAME, true);

	return OidIsValid(extension) && getExtensionOfObject(catalog, object) == extension;
}

static bool
is_pgvector_type(Oid type, const char *name)
{
	HeapTuple row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	bool has_name;

	if (row == NULL)
		return false;
	has_name = strcmp(NameStr(((Form_pg_type) GETSTRUCT(row))->typname), name) == 0;
	ReleaseSysCache(row);
	return has_name && belongs_to_pgvector(TypeRelationId, type);
}

/* Other schemas may have an operator of the same name and types. */
static PGFunction
find_distance(Oid type, SstreeMetric metric)
{
	CatCList *operators =
		SearchSysCacheList3(OPERNAMENSP, CStringGetDatum(metric_operator_name(metric)),
							ObjectIdGetDatum(type), ObjectIdGetDatum(type));
	char *library = NULL;
	char *symbol;

	for (int i = 0; i < operators->n_members && library == NULL; i++)
	{
		Form_pg_operator entry = (Form_pg_operator) GETSTRUCT(&operators->members[i]->tuple);

		/* There is no library unless the function is plain C, which can be called directly. */
		if (belongs_to_pgvector(OperatorRelationId, entry->oid) &&
			belongs_to_pgvector(ProcedureRelationId, entry->oprcode))
			fmgr_symbol(entry->oprcode, &library, &symbol);
	}
	ReleaseCatCacheList(operators);
	return library != NULL ? (PGFunction) load_external_function(library, symbol, true, NULL)
						   : NULL;
}

static bool
describe_storage(Oid type, VectorType *found)
{
	if (type == BITOID)
	{
		bits_describe(found);
		return true;
	}
	found->shape.rough_distance = foreign_distance;
	found->is_sound = NULL;
	if (is_pgvector_type(type, "vector"))
	{
		found->unpack = unpack_floats;
		found->pack = pack_floats;
		return true;
	}
	found->shape.coordinate_size = SSTREE_HALVES;
	found->unpack = unpack_halves;
	found->pack = pack_halves;
	found->convert = convert_to_halves;
	return is_pgvector_type(type, "halfvec");
}

/* pgvector has had "<+>" only since 0.7. */
bool
pgvector_describe(Oid type, VectorType *found)
{
	if (!describe_storage(type, found))
		return false;
	found->type = type;
	for (int metric = 0; metric < METRICS; metric++)
	{
		bool is_expected = (metric >= SSTREE_HAMMING) == (type == BITOID);

		found->distance_operators[metric] = is_expected ? find_distance(type, metric) : NULL;
		if (is_expected && found->distance_operators[metric] == NULL && metric != SSTREE_TAXICAB)
			return false;
	}
	return true;
}

bool
pgvector_is_sparse(Oid type)
{
	return is_pgvector_type(type, "sparsevec");
}
