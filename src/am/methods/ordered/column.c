/*
 * Describes a key column from its operator class, and computes prefixes; see column.h.  Prefixes
 * are stored in pools, so a change to one is a change of the pool format.
 */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/genam.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "am/methods/ordered/column.h"
#include "common/compat.h"

static ColumnKind
kind_of(Oid comparison, Oid collation)
{
	switch (comparison)
	{
		case F_BTBOOLCMP:
		case F_BTCHARCMP:
			return KIND_UINT8;
		case F_BTINT2CMP:
			return KIND_INT16;
		case F_BTINT4CMP:
		case F_DATE_CMP:
			return KIND_INT32;
		case F_BTOIDCMP:
			return KIND_UINT32;
		case F_BTINT8CMP:
		case F_TIMESTAMP_CMP:
		case F_TIMESTAMPTZ_CMP:
		case F_TIME_CMP:
		case F_CASH_CMP:
			return KIND_INT64;
		case F_PG_LSN_CMP:
		case F_XID8CMP:
			return KIND_UINT64;
		case F_BTFLOAT4CMP:
			return KIND_FLOAT4;
		case F_BTFLOAT8CMP:
			return KIND_FLOAT8;
		case F_UUID_CMP:
			return KIND_UUID;
		case F_NUMERIC_CMP:
			return KIND_NUMERIC;
		case F_BYTEACMP:
		case F_BTTEXT_PATTERN_CMP:
			return KIND_BYTES;
		case F_BTBPCHAR_PATTERN_CMP:
			return KIND_PADDED_BYTES;
		case F_BTTEXTCMP:
			return collation_is_c(collation) ? KIND_BYTES : KIND_COLLATED_TEXT;
		case F_BPCHARCMP:
			return collation_is_c(collation) ? KIND_PADDED_BYTES : KIND_COLLATED_TEXT;
		default:
			return KIND_OTHER;
	}
}

static Oid
operator_of(const Column *column, int16 strategy)
{
	return get_opfamily_member(column->family, column->type, column->type, strategy);
}

static void
prepare_order(Column *column, Oid comparison)
{
	column->order.ssup_cxt = CurrentMemoryContext;
	column->order.ssup_collation = column->collation;

	/* These have sort support that is faster than a call of the comparison function. */
	if (column->kind == KIND_COLLATED_TEXT || column->kind == KIND_NUMERIC)
		DirectFunctionCall1(comparison == F_BTTEXTCMP   ? bttextsortsupport
							: comparison == F_BPCHARCMP ? bpchar_sortsupport
														: numeric_sortsupport,
							PointerGetDatum(&column->order));
	if (column->order.comparator == NULL)
		PrepareSortSupportComparisonShim(comparison, &column->order);
}

/*
 * Two keys are duplicates if the comparison function says so.  We rely on the class's equality
 * operator to agree with it only where PostgreSQL itself does, in a type's default class, and for
 * the functions that we know.  With any other class all values hash alike.
 */
static Equality
equality_of(const Column *column, Oid comparison, Oid stored_type)
{
	Oid type = get_typtype(column->type) == TYPTYPE_PSEUDO ? stored_type : column->type;
	bool is_reliable = column->kind != KIND_OTHER ||
					   comparison == lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc;

	return equality_describe(is_reliable ? operator_of(column, BTEqualStrategyNumber) : InvalidOid,
							 type, column->collation);
}

void
column_describe(Column *column, Relation index, int number)
{
	Oid comparison = index_getprocinfo(index, (AttrNumber) (number + 1), COMPARE_PROC)->fn_oid;

	*column = (Column){
		.kind = kind_of(comparison, index->rd_indcollation[number]),
		.descending = (index->rd_indoption[number] & INDOPTION_DESC) != 0,
		.nulls_first = (index->rd_indoption[number] & INDOPTION_NULLS_FIRST) != 0,
		.family = index->rd_opfamily[number],
		.type = index->rd_opcintype[number],
		.collation = index->rd_indcollation[number],
	};
	if (kind_is_word(column->kind))
		return;
	prepare_order(column, comparison);
	column->equality =
		equality_of(column, comparison, TupleDescAttr(RelationGetDescr(index), number)->atttypid);
}

static bool
report_lack(Oid class, const char *what)
{
	ObjectAddress address = {.classId = OperatorClassRelationId, .objectId = class};

	ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("%s lacks %s", getObjectDescription(&address, false), what));
	return false;
}

bool
column_validate_class(Oid class)
{
	Oid family = get_opclass_family(class);
	Oid type = get_opclass_input_type(class);
	Oid comparison = get_opfamily_proc(family, type, type, COMPARE_PROC);

	if (!OidIsValid(comparison) ||
		!check_amproc_signature(comparison, INT4OID, false, 2, 2, type, type))
		return report_lack(class, "a comparison function that returns integer");
	for (int16 strategy = 1; strategy <= BTMaxStrategyNumber; strategy++)
		if (!OidIsValid(get_opfamily_member(family, type, type, strategy)))
			return report_lack(class, psprintf("an operator for strategy %d", strategy));
	return true;
}

static double
float_of_word(uint64 word)
{
	uint64 bits = word & WORD_SIGN ? word & ~WORD_SIGN : ~word;
	double value;

	memcpy(&value, &bits, sizeof(value));
	return word == UINT64_MAX ? get_float8_nan() : value;
}

Datum
word_value(ColumnKind kind, uint64 word)
{
	switch (kind)
	{
		case KIND_INT16:
		case KIND_INT32:
		case KIND_INT64:
			return (Datum) (word ^ WORD_SIGN);
		case KIND_FLOAT4:
			return Float4GetDatum((float4) float_of_word(word));
		case KIND_FLOAT8:
			return Float8GetDatum(float_of_word(word));
		default:
			return (Datum) word;
	}
}

size_t
column_significant_length(const Column *column, const struct varlena *value)
{
	const char *bytes = VARDATA_ANY(value);
	size_t length = VARSIZE_ANY_EXHDR(value);

	while (column->kind == KIND_PADDED_BYTES && length > 0 && bytes[length - 1] == ' ')
		length--;
	return length;
}

static inline bool
is_toasted(Datum value)
{
	return VARATT_IS_COMPRESSED(DatumGetPointer(value)) ||
		   VARATT_IS_EXTERNAL(DatumGetPointer(value));
}

uint64
column_prefix(const Column *column, Datum value)
{
	const struct varlena *bytes;

	switch (column->kind)
	{
		case KIND_UUID:
			return word_of_bytes(DatumGetPointer(value), UUID_LEN);
		case KIND_BYTES:
		case KIND_PADDED_BYTES:
			bytes = PG_DETOAST_DATUM_PACKED(value);
			return word_of_bytes(VARDATA_ANY(bytes), column_significant_length(column, bytes));
		case KIND_NUMERIC:
			/* Rounding to a double may make two numbers tie, but never reverses their order. */
			return word_of_float(
				DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value)));
		case KIND_COLLATED_TEXT:
		case KIND_OTHER:
			return 0;
		default:
			return word_of(column->kind, value);
	}
}

static inline int
compare_bytes(const Column *column, const struct varlena *a, const struct varlena *b)
{
	size_t a_length = column_significant_length(column, a);
	size_t b_length = column_significant_length(column, b);
	int order = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_length, b_length));

	return order != 0 ? order : compare_words(a_length, b_length);
}

int
column_compare(const Column *column, Datum a, Datum b)
{
	if (kind_is_word(column->kind))
		return compare_words(word_of(column->kind, a), word_of(column->kind, b));
	if (kind_is_bytes(column->kind) && !is_toasted(a) && !is_toasted(b))
		return compare_bytes(column, (struct varlena *) DatumGetPointer(a),
							 (struct varlena *) DatumGetPointer(b));
	return column->order.comparator(a, b, unconstify(SortSupportData *, &column->order));
}
