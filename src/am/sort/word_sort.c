/*
 * A tuplesort whose tuples are columns of bigint, one for each word of a record.  See word_sort.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "am/sort/word_sort.h"

/* With this bit flipped, unsigned words compare as bigint values do. */
#define SIGN_BIT (UINT64CONST(1) << 63)

/* What tuplesort.c needs for a record besides its words: a SortTuple and two headers. */
#define RECORD_OVERHEAD 56

/* A bound leaves room for palloc() to round sizes up, and for the array of SortTuples to grow. */
#define BOUND_HEADROOM 4

struct WordSort
{
	MemoryContext memory;
	Tuplesortstate *state;
	TupleTableSlot *input;
	TupleTableSlot *output;
	int length;
	int64 bound;
	int64 put_count;
	int64 get_count;
};

static Tuplesortstate *
begin_tuplesort(TupleDesc columns, int key_length, int options)
{
	AttrNumber *numbers = palloc(key_length * sizeof(AttrNumber));
	Oid *operators = palloc(key_length * sizeof(Oid));

	for (int i = 0; i < key_length; i++)
	{
		numbers[i] = (AttrNumber) (i + 1);
		operators[i] = lookup_type_cache(INT8OID, TYPECACHE_LT_OPR)->lt_opr;
	}
	return tuplesort_begin_heap(columns, key_length, numbers, operators,
								palloc0(key_length * sizeof(Oid)),
								palloc0(key_length * sizeof(bool)), work_mem, NULL, options);
}

WordSort *
word_sort_begin(int length, int key_length, bool is_bounded)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel word sort", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	WordSort *sort = palloc0(sizeof(WordSort));
	TupleDesc columns = CreateTemplateTupleDesc(length);

	Assert(key_length > 0 && key_length <= length);
	for (int i = 0; i < length; i++)
		TupleDescInitBuiltinEntry(columns, (AttrNumber) (i + 1), "word", INT8OID, -1, 0);
	sort->memory = memory;
	sort->length = length;
	sort->input = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	sort->output = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	sort->state =
		begin_tuplesort(columns, key_length, is_bounded ? TUPLESORT_ALLOWBOUNDED : TUPLESORT_NONE);
	sort->bound = PG_INT64_MAX;
	if (is_bounded)
	{
		int64 record_size = RECORD_OVERHEAD + length * (int64) sizeof(uint64);

		sort->bound = Max((int64) work_mem * 1024 / (BOUND_HEADROOM * record_size), 1);
		tuplesort_set_bound(sort->state, sort->bound);
	}
	MemoryContextSwitchTo(caller);
	return sort;
}

void
word_sort_put(WordSort *sort, const uint64 *record)
{
	ExecClearTuple(sort->input);
	for (int i = 0; i < sort->length; i++)
	{
		sort->input->tts_values[i] = UInt64GetDatum(record[i] ^ SIGN_BIT);
		sort->input->tts_isnull[i] = false;
	}
	tuplesort_puttupleslot(sort->state, ExecStoreVirtualTuple(sort->input));
	sort->put_count++;
}

void
word_sort_perform(WordSort *sort)
{
	tuplesort_performsort(sort->state);
}

bool
word_sort_get(WordSort *sort, uint64 *record)
{
	/* tuplesort.c raises an error if it is asked for a tuple beyond its bound. */
	if (sort->get_count == sort->bound ||
		!tuplesort_gettupleslot(sort->state, true, false, sort->output, NULL))
		return false;
	sort->get_count++;
	slot_getallattrs(sort->output);
	for (int i = 0; i < sort->length; i++)
		record[i] = DatumGetUInt64(sort->output->tts_values[i]) ^ SIGN_BIT;
	return true;
}

bool
word_sort_is_truncated(const WordSort *sort)
{
	return sort->put_count > sort->bound;
}

void
word_sort_end(WordSort *sort)
{
	tuplesort_end(sort->state);
	MemoryContextDelete(sort->memory);
}
