/*
 * Finds the rows whose key equals that of an insertion into a unique index.  An equal hash proves
 * that only for packed keys.  Other rows are copied under the unique lock, and compared outside it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "am/methods/cceh/callbacks.h"
#include "am/methods/cceh/row_key.h"
#include "am/pools/handle.h"
#include "am/unique.h"

/* A row with the same hash that may be alive. */
typedef struct Suspect
{
	RowId row;
	HeapTuple tuple; /* its inserter tells it from a later row in the same place */
	bool is_judged;
	bool is_equal;
} Suspect;

typedef struct Inquiry
{
	List *suspects;
	int last_met;
} Inquiry;

/* Every search meets the suspects in much the same order. */
static Suspect *
find_or_add_suspect(UniqueSearch *search, RowId row, HeapTuple tuple)
{
	Inquiry *inquiry;
	Suspect *suspect;
	int count;

	if (search->method_state == NULL)
		search->method_state = palloc0(sizeof(Inquiry));
	inquiry = search->method_state;
	count = list_length(inquiry->suspects);
	for (int i = 1; i <= count; i++)
	{
		int number = (inquiry->last_met + i) % count;

		suspect = list_nth(inquiry->suspects, number);
		if (suspect->row != row || HeapTupleHeaderGetRawXmin(suspect->tuple->t_data) !=
									   HeapTupleHeaderGetRawXmin(tuple->t_data))
			continue;
		inquiry->last_met = number;
		heap_freetuple(tuple);
		return suspect;
	}
	suspect = palloc(sizeof(Suspect));
	*suspect = (Suspect){.row = row, .tuple = tuple};
	inquiry->suspects = lappend(inquiry->suspects, suspect);
	return suspect;
}

static PoolStatus
examine_entry(UniqueSearch *search, const CcehKey *key)
{
	const Insertion *insertion = search->insertion;
	const FieldLayout *layout = insertion->handle->index.shape;
	RowId row = b3_row(key);
	const Suspect *suspect;
	SnapshotData dirty;
	HeapTuple tuple;

	if (row == insertion->entry.row ||
		(b3_flag(key) != insertion->entry.flag && !layout->has_floats))
		return POOL_OK;
	if (layout->is_packed && !b3_flag(key) && !insertion->entry.flag)
		return unique_examine_row(search, row);
	POOL_TRY(handle_check_row(insertion->handle, row));
	InitDirtySnapshot(dirty);
	tuple = row_key_fetch(insertion->heap, row, &dirty);
	if (tuple == NULL)
		return POOL_OK;
	suspect = find_or_add_suspect(search, row, tuple);
	search->has_doubts |= !suspect->is_judged;
	return suspect->is_equal ? unique_examine_row(search, row) : POOL_OK;
}

static PoolStatus
find_conflict(UniqueSearch *search)
{
	const Insertion *insertion = search->insertion;
	CcehCursor cursor = cceh_cursor_on(insertion->entry.prefix);
	CcehBatch batch;

	while (!cursor.is_done && !search->has_conflict)
	{
		POOL_TRY(cceh_read(&insertion->handle->index, &cursor, &batch));
		for (uint32 i = 0; i < batch.count && !search->has_conflict; i++)
			POOL_TRY(examine_entry(search, &batch.keys[i]));
	}
	return POOL_OK;
}

static void
judge_suspects(UniqueSearch *search)
{
	const Insertion *insertion = search->insertion;
	ListCell *cell;

	foreach(cell, ((const Inquiry *) search->method_state)->suspects)
	{
		Suspect *suspect = lfirst(cell);
		RowKey key;

		if (suspect->is_judged)
			continue;
		CHECK_FOR_INTERRUPTS();
		row_key_form(insertion->heap, insertion->index, suspect->tuple, &key);
		suspect->is_equal = row_key_equals(insertion->handle->index.shape, &key, insertion->values,
										   insertion->isnull);
		suspect->is_judged = true;
	}
}

static uint64
entry_hash(const Insertion *insertion)
{
	return insertion->entry.prefix;
}

const UniqueKeys cceh_unique_keys = {
	.hash = entry_hash, .find_conflict = find_conflict, .settle_doubts = judge_suspects};
