/*
 * Turns scan keys into hashes, or into a filter; see probes.h.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/methods/hashed/probes.h"
#include "am/methods/scan_key.h"

#define ST_SORT sort_words
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* How an argument becomes a field. */
typedef enum Conversion
{
	NOT_CHOSEN,
	AS_OWN_TYPE,
	AS_NUMBER,
	BY_FUNCTION,
	NOT_POSSIBLE /* the condition is left to the recheck */
} Conversion;

struct ArgumentType
{
	Oid type;
	Conversion conversion;
	FmgrInfo hash;
};

void
probes_begin(Probes *probes, const FieldLayout *layout, int key_count)
{
	probes->layout = layout;
	probes->is_word_lookup = false;
	probes->memory =
		AllocSetContextCreate(CurrentMemoryContext, "hashed scan", ALLOCSET_SMALL_SIZES);
	probes->types = palloc0(key_count * sizeof(ArgumentType));
}

void
probes_end(Probes *probes)
{
	MemoryContextDelete(probes->memory);
	pfree(probes->types);
}

static FieldKind
number_kind(Oid type)
{
	if (type == INT2OID || type == INT4OID || type == INT8OID)
		return FIELD_INTEGER;
	return type == FLOAT4OID || type == FLOAT8OID ? FIELD_FLOAT : FIELD_HASH;
}

static Conversion
choose_conversion(const FieldColumn *column, ArgumentType *argument, MemoryContext memory)
{
	Oid function;

	if (!OidIsValid(argument->type) || argument->type == column->type)
		return AS_OWN_TYPE;
	if (column->kind != FIELD_HASH)
		return column->kind == number_kind(argument->type) ? AS_NUMBER : NOT_POSSIBLE;
	function = get_opfamily_proc(column->family, argument->type, argument->type, column->hash_proc);
	if (!OidIsValid(function))
		return NOT_POSSIBLE;
	fmgr_info_cxt(function, &argument->hash, memory);
	return BY_FUNCTION;
}

static inline ArgumentType *
argument_type(Probes *probes, const ScanKeyData *keys, int number)
{
	ArgumentType *argument = &probes->types[number];

	if (unlikely(argument->conversion == NOT_CHOSEN || argument->type != keys[number].sk_subtype))
	{
		argument->type = keys[number].sk_subtype;
		argument->conversion =
			choose_conversion(&probes->layout->columns[keys[number].sk_attno - 1], argument,
							  GetMemoryChunkContext(probes->types));
	}
	return argument;
}

/* Gives the value in the column's type, or false if that type has none that is equal. */
static bool
convert_number(const FieldColumn *column, Oid type, Datum *value)
{
	float8 real;

	if (column->kind == FIELD_INTEGER)
	{
		int64 greatest = (int64) (field_mask(column) >> 1);
		int64 integer = type == INT2OID   ? DatumGetInt16(*value)
						: type == INT4OID ? DatumGetInt32(*value)
										  : DatumGetInt64(*value);

		*value = Int64GetDatum(integer);
		return integer <= greatest && integer >= -greatest - 1;
	}
	real = type == FLOAT4OID ? DatumGetFloat4(*value) : DatumGetFloat8(*value);
	if (column->width == sizeof(float8))
	{
		*value = Float8GetDatum(real);
		return true;
	}
	*value = Float4GetDatum((float4) real);
	return isnan(real) || DatumGetFloat4(*value) == real;
}

static inline bool
field_of_argument(const FieldColumn *column, ArgumentType *argument, Datum value, uint64 *field)
{
	if (argument->conversion == AS_NUMBER && !convert_number(column, argument->type, &value))
		return false;
	*field = argument->conversion == BY_FUNCTION ? field_by_function(column, &argument->hash, value)
												 : field_of(column, value);
	return true;
}

static WordList
list_with_room(int64 count)
{
	return (WordList){palloc_extended(count * sizeof(uint64), MCXT_ALLOC_HUGE), 0};
}

static void
list_make_distinct(WordList *list)
{
	int64 kept = Min(list->count, 1);

	sort_words(list->words, list->count);
	for (int64 i = 1; i < list->count; i++)
		if (list->words[i] != list->words[kept - 1])
			list->words[kept++] = list->words[i];
	list->count = kept;
}

/* The fields that a condition allows. */
static WordList
fields_of_condition(const FieldColumn *column, const ScanKeyData *key, ArgumentType *argument)
{
	Datum *values;
	int count = scan_key_arguments(key, &values);
	WordList fields = list_with_room(count + 1);

	if (key->sk_flags & SK_SEARCHNULL)
		fields.words[fields.count++] = field_of_null(column);
	for (int i = 0; i < count; i++)
		fields.count += field_of_argument(column, argument, values[i], &fields.words[fields.count]);
	list_make_distinct(&fields);
	return fields;
}

/*
 * Lists the fields that each column may have.  Of several conditions on one column it keeps the
 * shortest list, and leaves the others to the recheck.  Returns a mask of the columns that cannot
 * be NULL.
 */
static uint32
list_fields(Probes *probes, const ScanKeyData *keys, int key_count, WordList *lists)
{
	uint32 not_null = 0;

	for (int i = 0; i < key_count; i++)
	{
		int number = keys[i].sk_attno - 1;
		ArgumentType *argument = argument_type(probes, keys, i);
		WordList fields;

		if (keys[i].sk_flags & SK_SEARCHNULL)
			probes->wants_plain = false;
		else
			not_null |= 1U << number;
		if (keys[i].sk_flags & SK_SEARCHNOTNULL)
			continue;
		probes->plain_needs_recheck |=
			argument->conversion == NOT_POSSIBLE || lists[number].words != NULL;
		if (argument->conversion == NOT_POSSIBLE)
			continue;
		fields = fields_of_condition(&probes->layout->columns[number], &keys[i], argument);
		if (lists[number].words == NULL || fields.count < lists[number].count)
			lists[number] = fields;
	}
	return not_null;
}

/*
 * The number of combinations of fields.  Returns -1 if a column has no list, or if their hashes
 * would not fit work_mem.
 */
static int64
count_combinations(const WordList *lists, int column_count)
{
	double room = (double) work_mem * 1024 / sizeof(uint64);
	double product = 1;
	bool has_free_column = false;

	for (int i = 0; i < column_count; i++)
	{
		has_free_column |= lists[i].words == NULL;
		product *= lists[i].words == NULL ? 1 : (double) lists[i].count;
		room = Max(room, (double) lists[i].count);
	}
	return product > 0 && (has_free_column || product > room) ? -1 : (int64) product;
}

/* Two combinations may share a hash, whose rows must still come only once. */
static void
list_hashes(Probes *probes, const WordList *lists, int64 combinations)
{
	const FieldLayout *layout = probes->layout;

	probes->hashes = list_with_room(combinations);
	for (int64 combination = 0; combination < combinations; combination++)
	{
		uint64 fields[INDEX_MAX_KEYS];
		int64 rest = combination;

		for (int i = 0; i < layout->column_count; i++)
		{
			fields[i] = lists[i].words[rest % lists[i].count];
			rest /= lists[i].count;
		}
		probes->hashes.words[probes->hashes.count++] = fields_hash(layout, fields);
	}
	list_make_distinct(&probes->hashes);
}

static void
turn_into_traces(const FieldLayout *layout, WordList *lists)
{
	for (int number = 0; number < layout->column_count; number++)
	{
		WordList *list = &lists[number];

		if (list->words == NULL)
			continue;
		for (int64 i = 0; i < list->count; i++)
			list->words[i] = field_trace(layout, &layout->columns[number], list->words[i]);
		list_make_distinct(list);
	}
}

static void
set_any_conditions(Probes *probes, const ScanKeyData *keys, int key_count)
{
	const FieldLayout *layout = probes->layout;
	WordList *lists = memset(probes->traces, 0, layout->column_count * sizeof(WordList));
	uint32 not_null = list_fields(probes, keys, key_count, lists);
	int64 combinations = count_combinations(lists, layout->column_count);

	probes->wants_flagged |= not_null != PG_UINT32_MAX >> (32 - layout->column_count);
	probes->reads_all = combinations < 0;
	if (probes->reads_all)
		turn_into_traces(layout, lists);
	else
		list_hashes(probes, lists, combinations);
}

/* The inner side of most joins: one value for each column.  False if that is not the case. */
static inline bool
set_plain_equalities(Probes *probes, const ScanKeyData *keys, int key_count)
{
	const FieldLayout *layout = probes->layout;
	uint64 fields[INDEX_MAX_KEYS];

	if (key_count != layout->column_count)
		return false;
	for (int i = 0; i < key_count; i++)
	{
		ArgumentType *argument = argument_type(probes, keys, i);

		if (keys[i].sk_flags != 0 || keys[i].sk_attno != i + 1 ||
			argument->conversion == NOT_POSSIBLE ||
			!field_of_argument(&layout->columns[i], argument, keys[i].sk_argument, &fields[i]))
			return false;
	}
	probes->lone_hash = fields_hash(layout, fields);
	probes->hashes = (WordList){&probes->lone_hash, 1};
	return true;
}

static pg_noinline void
set_conditions(Probes *probes, const ScanKeyData *keys, int key_count)
{
	MemoryContext caller;

	if (!probes->memory->isReset)
		MemoryContextReset(probes->memory);
	probes->reads_all = false;
	probes->wants_plain = true;
	probes->wants_flagged = probes->layout->has_floats;
	probes->plain_needs_recheck = !probes->layout->is_packed;
	caller = MemoryContextSwitchTo(probes->memory);
	probes->is_word_lookup = false;
	if (set_plain_equalities(probes, keys, key_count))
		probes->is_word_lookup = key_count == 1 && probes->layout->is_packed;
	else
		set_any_conditions(probes, keys, key_count);
	MemoryContextSwitchTo(caller);
}

/* From one row of a join to the next, often nothing changes but the one hash. */
void
probes_set(Probes *probes, const ScanKeyData *keys, int key_count)
{
	uint64 field;

	if (probes->is_word_lookup && keys->sk_flags == 0 && keys->sk_subtype == probes->types->type &&
		field_of_argument(probes->layout->columns, probes->types, keys->sk_argument, &field))
		probes->lone_hash = fields_hash(probes->layout, &field);
	else
		set_conditions(probes, keys, key_count);
}

static bool
list_holds(const WordList *list, uint64 word)
{
	const uint64 *at = list->words;

	for (int64 left = list->count; left > 1; left -= left / 2)
		at += at[left / 2] <= word ? left / 2 : 0;
	return *at == word;
}

bool
probes_pass_filter(const Probes *probes, uint64 hash)
{
	const FieldLayout *layout = probes->layout;
	uint64 traces = fields_traces(layout, hash);

	for (int i = 0; i < layout->column_count; i++)
		if (probes->traces[i].words != NULL &&
			!list_holds(&probes->traces[i], traces & layout->columns[i].trace_mask))
			return false;
	return true;
}
