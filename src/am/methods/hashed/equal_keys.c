/*
 * The UniqueKeys of cceh and wbtree: finds the rows whose key equals that of an insertion.  Called
 * by am/unique.c.
 *
 * An equal hash proves an equal key only if the key is packed (fields.h).  For any other, the row's
 * key must be computed and compared, which may run user code and so must not happen under the key's
 * LWLock.  find_conflict() therefore only copies such rows as candidates.  compare_candidates()
 * compares them once the lock is released, and unique.c searches again, until a search meets no new
 * candidate.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "am/methods/hashed/hashed.h"
#include "am/methods/hashed/row_key.h"
#include "am/pools/handle.h"
#include "am/unique.h"

/* A row with the same hash that may be alive. */
typedef struct Candidate
{
	RowId row;
	HeapTuple tuple; /* its xmin tells it from a later row with the same TID */
	bool is_compared;
	bool is_equal;
} Candidate;

typedef struct Candidates
{
	List *candidates;
	int last_met;
} Candidates;

/* Every search meets the candidates in much the same order, so start after the last one met. */
static Candidate *
find_or_add_candidate(UniqueSearch *search, RowId row, HeapTuple tuple)
{
	Candidates *known;
	Candidate *candidate;
	int count;

	if (search->method_state == NULL)
		search->method_state = palloc0(sizeof(Candidates));
	known = search->method_state;
	count = list_length(known->candidates);
	for (int i = 1; i <= count; i++)
	{
		int number = (known->last_met + i) % count;

		candidate = list_nth(known->candidates, number);
		if (candidate->row != row || HeapTupleHeaderGetRawXmin(candidate->tuple->t_data) !=
										 HeapTupleHeaderGetRawXmin(tuple->t_data))
			continue;
		known->last_met = number;
		heap_freetuple(tuple);
		return candidate;
	}
	candidate = palloc(sizeof(Candidate));
	*candidate = (Candidate){.row = row, .tuple = tuple};
	known->candidates = lappend(known->candidates, candidate);
	return candidate;
}

static PoolStatus
examine_entry(UniqueSearch *search, const HashKey *key)
{
	const Insertion *insertion = search->insertion;
	const FieldLayout *layout = insertion->handle->index.shape;
	RowId row = b3_row(key);
	IndexEntry entry = b3_entry_of(key);
	const Candidate *candidate;
	bool is_dead = false;
	SnapshotData dirty;
	HeapTuple tuple;

	if (row == insertion->entry.row ||
		(b3_flag(key) != insertion->entry.flag && !layout->has_floats))
		return POOL_OK;
	if (layout->is_packed && !b3_flag(key) && !insertion->entry.flag)
		return unique_examine_row(search, row);
	POOL_TRY(handle_check_row(insertion->handle, row));
	InitDirtySnapshot(dirty);
	tuple = row_key_fetch(insertion->heap, row, &dirty, &is_dead);
	if (tuple == NULL)
		return is_dead ? unique_drop_dead(search, &entry) : POOL_OK;
	candidate = find_or_add_candidate(search, row, tuple);
	search->has_doubts |= !candidate->is_compared;
	return candidate->is_equal ? unique_examine_row(search, row) : POOL_OK;
}

static PoolStatus
find_conflict(UniqueSearch *search)
{
	const Insertion *insertion = search->insertion;
	const FieldLayout *layout = insertion->handle->index.shape;
	HashCursor cursor = cceh_cursor_on(insertion->entry.prefix);
	HashBatch batch;

	Assert(handle_in_epoch(insertion->handle));
	hash_batch_begin(&batch);
	while (!cursor.is_done && !search->has_conflict)
	{
		POOL_TRY(layout->structure->read(&insertion->handle->index, &cursor, &batch));
		for (uint32 i = 0; i < batch.count && !search->has_conflict; i++)
			POOL_TRY(examine_entry(search, &batch.keys[i]));
	}
	hash_batch_end(&batch);
	return POOL_OK;
}

static void
compare_candidates(UniqueSearch *search)
{
	const Insertion *insertion = search->insertion;
	ListCell *cell;

	Assert(!handle_in_epoch(NULL));
	foreach(cell, ((const Candidates *) search->method_state)->candidates)
	{
		Candidate *candidate = lfirst(cell);
		RowKey key;

		if (candidate->is_compared)
			continue;
		CHECK_FOR_INTERRUPTS();
		row_key_form(insertion->heap, insertion->index, candidate->tuple, &key);
		candidate->is_equal = row_key_equals(insertion->handle->index.shape, &key,
											 insertion->values, insertion->isnull);
		candidate->is_compared = true;
	}
}

static uint64
hash_of_key(const Insertion *insertion)
{
	return insertion->entry.prefix;
}

const UniqueKeys hashed_unique_keys = {
	.hash = hash_of_key, .find_conflict = find_conflict, .settle_doubts = compare_candidates};
