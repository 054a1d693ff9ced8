/*
 * Describes the columns of an index, and computes hashes; see fields.h.  Hashes are stored in logs,
 * so no release may change one.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/tupmacs.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "am/methods/hashed/fields.h"

#ifdef WORDS_BIGENDIAN
#error "a field's bytes are taken to be the low ones of a word"
#endif

static FieldKind
kind_by_equality(Oid function)
{
	switch (function)
	{
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
			return FIELD_INTEGER;
		case F_FLOAT4EQ:
		case F_FLOAT8EQ:
			return FIELD_FLOAT;
		case F_BOOLEQ:
		case F_CHAREQ:
		case F_CIDEQ:
		case F_DATE_EQ:
		case F_ENUM_EQ:
		case F_MACADDR_EQ:
		case F_MACADDR8_EQ:
		case F_OIDEQ:
		case F_PG_LSN_EQ:
		case F_TIDEQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
		case F_XIDEQ:
		case F_XID8EQ:
			return FIELD_BITS;
		default:
			return FIELD_HASH;
	}
}

static Oid
equality_function(Relation index, int number)
{
	Oid type = index->rd_opcintype[number];
	Oid equals = get_opfamily_member(index->rd_opfamily[number], type, type, HASHED_EQUAL_STRATEGY);

	if (!OidIsValid(equals))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("operator class of column %d of index \"%s\" lacks operator %d", number + 1,
					   RelationGetRelationName(index), HASHED_EQUAL_STRATEGY),
				errhint("A %s operator class has its equality as operator %d.",
						method_of(index)->name, HASHED_EQUAL_STRATEGY));
	return get_opcode(equals);
}

static FieldKind
column_kind(Relation index, int number)
{
	int length = TupleDescAttr(RelationGetDescr(index), number)->attlen;

	if (length < 1 || length > (int) sizeof(uint64))
		return FIELD_HASH;
	return kind_by_equality(equality_function(index, number));
}

bool
fields_are_packed(Relation index)
{
	int bytes = 0;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		if (column_kind(index, i) == FIELD_HASH)
			return false;
		bytes += TupleDescAttr(RelationGetDescr(index), i)->attlen;
	}
	return bytes <= (int) sizeof(uint64);
}

static bool
hashes_a_container(Oid function)
{
	switch (function)
	{
		case F_HASH_ARRAY:
		case F_HASH_ARRAY_EXTENDED:
		case F_HASH_RECORD:
		case F_HASH_RECORD_EXTENDED:
		case F_HASH_RANGE:
		case F_HASH_RANGE_EXTENDED:
		case F_HASH_MULTIRANGE:
		case F_HASH_MULTIRANGE_EXTENDED:
			return true;
		default:
			return false;
	}
}

static void
describe_column(FieldColumn *column, Relation index, int number)
{
	const FormData_pg_attribute *attribute = TupleDescAttr(RelationGetDescr(index), number);
	AttrNumber attribute_number = (AttrNumber) (number + 1);

	column->kind = column_kind(index, number);
	column->width = column->kind == FIELD_HASH ? (int) sizeof(uint64) : attribute->attlen;
	column->by_value = attribute->attbyval;
	column->family = index->rd_opfamily[number];
	column->type = index->rd_opcintype[number];
	column->collation = index->rd_indcollation[number];
	column->is_nondeterministic =
		OidIsValid(column->collation) && !get_collation_isdeterministic(column->collation);
	fmgr_info(equality_function(index, number), &column->equal);
	if (column->kind != FIELD_HASH)
		return;

	/*
	 * Under a nondeterministic collation, PostgreSQL 15's 64-bit hash of a char(n) counts its
	 * trailing spaces, which equality ignores.  The 32-bit one is right.
	 */
	if (!column->is_nondeterministic &&
		OidIsValid(index_getprocid(index, attribute_number, HASHED_HASH64_PROC)))
		column->hash_proc = HASHED_HASH64_PROC;
	else
		column->hash_proc = HASHED_HASH32_PROC;
	fmgr_info_copy(&column->hash, index_getprocinfo(index, attribute_number, column->hash_proc),
				   CurrentMemoryContext);
	if (hashes_a_container(column->hash.fn_oid) &&
		type_hash_splits_equal_values(attribute->atttypid, column->collation))
	{
		column->kind = FIELD_OWN_HASH;
		column->equality =
			(Equality){.function = column->equal.fn_oid, .collation = column->collation};
	}
}

static void
pack_columns(FieldLayout *layout, Relation index)
{
	uint32 offset = (uint32) IndexInfoFindDataOffset(0);
	int shift = 0;

	for (int i = 0; i < layout->column_count; i++)
	{
		FieldColumn *column = &layout->columns[i];

		offset = att_align_nominal(offset, TupleDescAttr(RelationGetDescr(index), i)->attalign);
		column->tuple_offset = offset;
		column->shift = shift;
		column->trace_mask = field_mask(column) << shift;
		offset += column->width;
		shift += column->width * BITS_PER_BYTE;
	}
	layout->tuple_size = (uint16) MAXALIGN(offset);
}

FieldLayout *
fields_make_layout(Relation index, const HashedStructure *structure)
{
	int count = IndexRelationGetNumberOfKeyAttributes(index);
	FieldLayout *layout = palloc0(offsetof(FieldLayout, columns) + count * sizeof(FieldColumn));

	layout->structure = structure;
	layout->column_count = count;
	layout->is_packed = fields_are_packed(index);
	for (int i = 0; i < count; i++)
	{
		describe_column(&layout->columns[i], index, i);
		layout->has_floats |= layout->columns[i].kind == FIELD_FLOAT;
	}
	if (layout->is_packed)
		pack_columns(layout, index);
	else if (count > 1)
		layout->columns[0].trace_mask = CCEH_IDLE_BITS;
	return layout;
}

uint64
field_by_function(const FieldColumn *column, FmgrInfo *function, Datum value)
{
	/* The server compares names by their collation, but hashes them by their bytes. */
	if (unlikely(column->is_nondeterministic) && function->fn_oid == F_HASHNAME)
		return DatumGetUInt32(DirectFunctionCall1Coll(
			hashtext, column->collation, CStringGetTextDatum(NameStr(*DatumGetName(value)))));
	if (column->hash_proc == HASHED_HASH32_PROC)
		return DatumGetUInt32(FunctionCall1Coll(function, column->collation, value));
	return DatumGetUInt64(FunctionCall2Coll(function, column->collation, value, Int64GetDatum(0)));
}

/* As in SQL, both zeros are one value, and all NaNs another. */
static Datum
canonical_float(const FieldColumn *column, Datum value)
{
	bool is_narrow = column->width == sizeof(float4);
	float8 number = is_narrow ? DatumGetFloat4(value) : DatumGetFloat8(value);

	if (!isnan(number))
		return number == 0 ? 0 : value;
	return is_narrow ? Float4GetDatum(get_float4_nan()) : Float8GetDatum(get_float8_nan());
}

static inline uint64
make_field(const FieldColumn *column, Datum value)
{
	uint64 bits = 0;

	if (column->kind == FIELD_HASH)
		return field_by_function(column, (FmgrInfo *) &column->hash, value);
	if (unlikely(column->kind == FIELD_FLOAT))
		return canonical_float(column, value) & field_mask(column);
	if (likely(column->by_value))
		return value & field_mask(column);
	if (column->kind == FIELD_OWN_HASH)
		return equality_hash(&column->equality, value);
	memcpy(&bits, DatumGetPointer(value), column->width);
	return bits;
}

uint64
field_of(const FieldColumn *column, Datum value)
{
	return make_field(column, value);
}

uint64
fields_hash(const FieldLayout *layout, const uint64 *fields)
{
	uint64 word = fields[0];

	for (int i = 1; i < layout->column_count; i++)
		word = layout->is_packed ? word | fields[i] << layout->columns[i].shift
								 : mix_word(word + (uint64) i) + fields[i];
	if (layout->is_packed || layout->column_count == 1)
		return mix_word(word);
	return (mix_word(word) & ~CCEH_IDLE_BITS) | field_trace(layout, layout->columns, fields[0]);
}

void
fields_encode(const void *shape, Relation index, Datum *values, bool *isnull, IndexEntry *entry)
{
	const FieldLayout *layout = shape;
	uint64 fields[INDEX_MAX_KEYS];
	int i = 0;

	do
	{
		const FieldColumn *column = &layout->columns[i];

		fields[i] = isnull[i] ? field_of_null(column) : make_field(column, values[i]);
		entry->flag |= isnull[i] || (column->kind == FIELD_FLOAT &&
									 fields[i] != (values[i] & field_mask(column)));
	} while (++i < layout->column_count);
	entry->prefix = fields_hash(layout, fields);
}

/*
 * Each value is stored as a whole word, which spills into the places of the later values.  Those
 * are stored afterwards, and PackedTuple has a spare word for the last.
 */
IndexTuple
fields_unpack(const FieldLayout *layout, uint64 hash, PackedTuple *room)
{
	uint64 word = unmix_word(hash);

	room->header.t_info = layout->tuple_size;
	for (int i = 0; i < layout->column_count; i++)
	{
		const FieldColumn *column = &layout->columns[i];
		uint64 field = word >> column->shift & field_mask(column);

		memcpy((char *) room + column->tuple_offset, &field, sizeof(field));
	}
	return &room->header;
}
