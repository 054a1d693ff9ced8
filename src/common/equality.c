/*
 * Hashing that agrees with an equality operator; see equality.h.  Containers are taken apart here,
 * and each part is hashed under the operator and collation by which PostgreSQL compares it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "catalog/pg_range.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "common/equality.h"
#include "pmem/hash.h"

static bool
is_nondeterministic(Oid collation)
{
	return OidIsValid(collation) && !get_collation_isdeterministic(collation);
}

/*
 * When it is asked for both at once, the type cache withholds a hash function that belongs to a
 * different equality operator.
 */
static TypeCacheEntry *
default_operations(Oid type)
{
	return lookup_type_cache(getBaseType(type), TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC_FINFO);
}

static FmgrInfo *
find_hash_function(Oid equals, Oid type)
{
	TypeCacheEntry *defaults = default_operations(type);
	RegProcedure function;
	FmgrInfo *info;

	if (equals == defaults->eq_opr)
		return OidIsValid(defaults->hash_proc) ? &defaults->hash_proc_finfo : NULL;
	if (!get_op_hash_functions(equals, &function, NULL))
		return NULL;
	info = palloc(sizeof(FmgrInfo));
	fmgr_info(function, info);
	return info;
}

Equality
equality_describe(Oid equals, Oid type, Oid collation)
{
	Equality equality = {.function = get_opcode(equals), .collation = collation};

	if (OidIsValid(equals) && !is_nondeterministic(collation))
		equality.hash = find_hash_function(equals, type);
	return equality;
}

/* How an array compares its elements, and a composite type its fields. */
static Equality
default_equality(Oid type, Oid collation)
{
	return equality_describe(default_operations(type)->eq_opr, type, collation);
}

/* The equality operator of the btree class by which a range type compares its bounds. */
static Oid
bound_operator(Oid range_type)
{
	Oid class = GetSysCacheOid1(RANGETYPE, Anum_pg_range_rngsubopc, ObjectIdGetDatum(range_type));
	Oid type = get_opclass_input_type(class);

	return get_opfamily_member(get_opclass_family(class), type, type, BTEqualStrategyNumber);
}

static Equality
bound_equality(Oid range_type)
{
	return equality_describe(bound_operator(range_type), get_range_subtype(range_type),
							 get_range_collation(range_type));
}

/* Folds the next part of a container into its hash.  An absent part still counts as a place. */
static uint32
add_part(uint32 hash, const Equality *equality, Datum value, bool is_absent)
{
	return (uint32) mix_word((uint64) hash << 32 |
							 (is_absent ? 1 : equality_hash(equality, value)));
}

static uint32
hash_elements(ArrayType *array, Oid collation)
{
	Equality equality = default_equality(ARR_ELEMTYPE(array), collation);
	ArrayIterator elements = array_create_iterator(array, 0, NULL);
	uint32 hash = 0;
	Datum value;
	bool isnull;

	while (array_iterate(elements, &value, &isnull))
		hash = add_part(hash, &equality, value, isnull);
	array_free_iterator(elements);
	return hash;
}

/* NULL fields are left out, so that ALTER TYPE ... ADD ATTRIBUTE changes no value's hash. */
static uint32
hash_fields(HeapTupleHeader record)
{
	TupleDesc fields =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(record), HeapTupleHeaderGetTypMod(record));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(record), .t_data = record};
	uint32 hash = 0;

	for (int i = 0; i < fields->natts; i++)
	{
		const FormData_pg_attribute *field = TupleDescAttr(fields, i);
		Equality equality;
		bool isnull;
		Datum value = heap_getattr(&tuple, i + 1, fields, &isnull);

		if (isnull || field->attisdropped)
			continue;
		equality = default_equality(field->atttypid, field->attcollation);
		hash = add_part(hash, &equality, value, false);
	}
	ReleaseTupleDesc(fields);
	return hash;
}

static uint32
add_bounds(uint32 hash, const Equality *equality, const RangeBound *lower, const RangeBound *upper)
{
	hash = add_part(hash, equality, lower->val, lower->infinite);
	return add_part(hash, equality, upper->val, upper->infinite);
}

static uint32
hash_bounds(const RangeType *range)
{
	TypeCacheEntry *type = lookup_type_cache(RangeTypeGetOid(range), TYPECACHE_RANGE_INFO);
	Equality equality = bound_equality(type->type_id);
	RangeBound lower;
	RangeBound upper;
	bool is_empty;

	range_deserialize(type, range, &lower, &upper, &is_empty);
	return is_empty ? 0 : add_bounds(0, &equality, &lower, &upper);
}

static uint32
hash_ranges(const MultirangeType *ranges)
{
	TypeCacheEntry *range_type =
		lookup_type_cache(MultirangeTypeGetOid(ranges), TYPECACHE_MULTIRANGE_INFO)->rngtype;
	Equality equality = bound_equality(range_type->type_id);
	uint32 hash = 0;

	for (uint32 i = 0; i < ranges->rangeCount; i++)
	{
		RangeBound lower;
		RangeBound upper;

		multirange_get_bounds(range_type, ranges, i, &lower, &upper);
		hash = add_bounds(hash, &equality, &lower, &upper);
	}
	return hash;
}

uint32
equality_hash(const Equality *equality, Datum value)
{
	Oid collation = equality->collation;

	check_stack_depth();
	switch (equality->function)
	{
		case F_TEXTEQ:
			return DatumGetUInt32(DirectFunctionCall1Coll(hashtext, collation, value));
		case F_BPCHAREQ:
			return DatumGetUInt32(DirectFunctionCall1Coll(hashbpchar, collation, value));
		case F_NAMEEQ:
			return DatumGetUInt32(DirectFunctionCall1Coll(
				hashtext, collation, CStringGetTextDatum(NameStr(*DatumGetName(value)))));
		case F_ARRAY_EQ:
			return hash_elements(DatumGetArrayTypeP(value), collation);
		case F_RECORD_EQ:
			return hash_fields(DatumGetHeapTupleHeader(value));
		case F_RANGE_EQ:
			return hash_bounds(DatumGetRangeTypeP(value));
		case F_MULTIRANGE_EQ:
			return hash_ranges(DatumGetMultirangeTypeP(value));
		default:
			if (equality->hash == NULL)
				return 0;
			return DatumGetUInt32(FunctionCall1Coll(equality->hash, collation, value));
	}
}

static bool hash_splits(Oid type, Oid collation, bool is_in_range);

static bool
hash_splits_a_field(Oid type, bool is_in_range)
{
	TupleDesc fields = lookup_rowtype_tupdesc(type, -1);
	bool splits = false;

	for (int i = 0; i < fields->natts && !splits; i++)
	{
		const FormData_pg_attribute *field = TupleDescAttr(fields, i);

		splits =
			!field->attisdropped && hash_splits(field->atttypid, field->attcollation, is_in_range);
	}
	ReleaseTupleDesc(fields);
	return splits;
}

static bool
hash_splits_a_bound(Oid range_type)
{
	Oid subtype = get_range_subtype(range_type);

	return bound_operator(range_type) != default_operations(subtype)->eq_opr ||
		   hash_splits(subtype, get_range_collation(range_type), true);
}

/* Inside a range, values are equal if the comparison function says so, whatever "=" says. */
static bool
hash_splits(Oid type, Oid collation, bool is_in_range)
{
	const TypeCacheEntry *defaults = default_operations(type);

	check_stack_depth();

	/* The parts of an anonymous record or of an anyarray are not known here. */
	if (defaults->typtype == TYPTYPE_PSEUDO)
		return false;
	switch (get_opcode(defaults->eq_opr))
	{
		case F_TEXTEQ:
		case F_BPCHAREQ:
			return false;
		case F_NAMEEQ:
			return is_nondeterministic(collation);
		case F_ARRAY_EQ:
			return hash_splits(get_element_type(defaults->type_id), collation, is_in_range);
		case F_RECORD_EQ:
			return hash_splits_a_field(defaults->type_id, is_in_range);
		case F_RANGE_EQ:
			return hash_splits_a_bound(defaults->type_id);
		case F_MULTIRANGE_EQ:
			return hash_splits_a_bound(get_multirange_range(defaults->type_id));
		default:
			/*
			 * The type cache has withheld the hash function if the default hash class has another
			 * equality than the default btree class.
			 */
			if (!OidIsValid(defaults->hash_proc))
				return OidIsValid(defaults->hash_opf) && OidIsValid(defaults->eq_opr);
			return is_in_range && is_nondeterministic(collation);
	}
}

bool
type_hash_splits_equal_values(Oid type, Oid collation)
{
	return hash_splits(type, collation, false);
}
