/*
 * The part of a scan that is cceh's or wbtree's, called by the scan driver (am/scan.h).
 *
 * probes.c turns the scan keys into a list of hashes, or into a filter for one pass over the whole
 * index.  The scan's position is a HashCursor, made of a hash and a row, which no split moves.  An
 * entry holds only a hash unless its key is packed (fields.h), so most rows need a recheck.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/insert.h"
#include "am/methods/hashed/hashed.h"
#include "am/methods/hashed/probes.h"
#include "am/methods/hashed/row_key.h"
#include "am/methods/list_lookup.h"
#include "am/repair/readiness.h"
#include "am/scan.h"
#include "am/scan_hold.h"

/* With a list of hashes, the one so many ahead is prefetched. */
#define PREFETCH_DISTANCE 4

typedef struct HashedScan
{
	ScanDriver driver;
	int64 searches_begun;
	int64 search_count;
	HashCursor cursor;
	ListPace list_pace;
	PackedTuple tuple;
	MemoryContext row_memory; /* for a key read from the table; made when first needed */
	Probes probes;
	HashBatch batch;
} HashedScan;

static void
begin(IndexScanDesc scan)
{
	HashedScan *state = scan->opaque;

	state->tuple = (PackedTuple){.words = {0}};
	state->row_memory = NULL;
	probes_begin(&state->probes, state->driver.handle->index.shape, scan->numberOfKeys);
	hash_batch_begin(&state->batch);
	state->driver.batch.stride = sizeof(HashKey);
}

static void
restart(IndexScanDesc scan)
{
	HashedScan *state = scan->opaque;

	probes_set(&state->probes, scan->keyData, scan->numberOfKeys);
	state->searches_begun = 0;
	state->search_count = state->probes.reads_all ? 1 : state->probes.hashes.count;
	state->cursor.is_done = true;
	state->list_pace = FIRST_LIST_PACE;
	state->batch.last_room = 0;
	state->driver.batch.is_last = state->search_count == 0;
}

static void
end(IndexScanDesc scan)
{
	HashedScan *state = scan->opaque;

	probes_end(&state->probes);
	hash_batch_end(&state->batch);
	if (state->row_memory != NULL)
		MemoryContextDelete(state->row_memory);
}

/* A predicate lock's page number is only a number, so it can stand for a hash. */
static inline BlockNumber
lock_number(uint64 hash)
{
	return mix_word(hash) % InvalidBlockNumber;
}

void
hashed_check_predicate_locks(const Insertion *insertion)
{
	CheckForSerializableConflictIn(insertion->index, NULL, lock_number(insertion->entry.prefix));
}

/* Points the cursor at the next hash, or at the whole index. */
static inline void
begin_search(IndexScanDesc scan, HashedScan *state)
{
	const Probes *probes = &state->probes;

	Assert(state->searches_begun < state->search_count);
	state->cursor = probes->reads_all ? CCEH_WHOLE_TABLE
									  : cceh_cursor_on(probes->hashes.words[state->searches_begun]);
	state->searches_begun++;
	if (unlikely(IsolationIsSerializable()))
	{
		if (probes->reads_all)
			PredicateLockRelation(scan->indexRelation, scan->xs_snapshot);
		else
			PredicateLockPage(scan->indexRelation, lock_number(state->cursor.hash),
							  scan->xs_snapshot);
	}
	count_index_search(scan);
}

/* Drops the entries that cannot match, and tells the driver of the others. */
static inline void
filter_batch(HashedScan *state)
{
	HashKey *keys = state->batch.keys;
	bool needs_recheck = state->probes.plain_needs_recheck;
	uint32 kept = 0;

	for (uint32 i = 0; i < state->batch.count; i++)
	{
		if (!probes_want(&state->probes, &keys[i]))
			continue;
		needs_recheck |= b3_flag(&keys[i]);
		if (kept != i)
			keys[kept] = keys[i];
		kept++;
	}
	state->driver.batch.first_row = &keys[0].tail;
	state->driver.batch.count = kept;
	state->driver.batch.needs_recheck = needs_recheck;
	state->driver.batch.needs_accept = needs_recheck;
}

/* Reads the entries of the next hashes of a long list.  Returns false if the next needs a search.
 */
static pg_noinline bool
read_from_list(IndexScanDesc scan, HashedScan *state)
{
	IndexHandle *handle = state->driver.handle;
	ListGroup group = {.words = &state->probes.hashes.words[state->searches_begun],
					   .entries = state->batch.keys};

	if (IsolationIsSerializable())
		return false;
	group.count = list_lookup_width(&state->list_pace, state->search_count - state->searches_begun);
	if (group.count == 0)
		return false;
	handle_begin_read(handle, scan->indexRelation);
	handle_end(handle, scan->indexRelation, list_look_up(scan, &state->list_pace, &group));
	state->searches_begun += group.settled;
	state->batch.count = group.entry_count;
	return group.settled > 0;
}

static inline void
read_from_cursor(IndexScanDesc scan, HashedScan *state)
{
	IndexHandle *handle = state->driver.handle;
	const HashedStructure *structure = state->probes.layout->structure;
	int64 ahead;

	if (state->cursor.is_done)
		begin_search(scan, state);
	ahead = state->searches_begun + PREFETCH_DISTANCE - 1;
	handle_begin_read(handle, scan->indexRelation);
	if (ahead < state->search_count && structure->prefetch != NULL)
		structure->prefetch(&handle->index, state->probes.hashes.words[ahead]);
	handle_end(handle, scan->indexRelation,
			   structure->read(&handle->index, &state->cursor, &state->batch));
}

static void
next_batch(IndexScanDesc scan)
{
	HashedScan *state = scan->opaque;

	if (state->search_count < LEAST_LOOKED_UP_LIST || !state->cursor.is_done ||
		!read_from_list(scan, state))
		read_from_cursor(scan, state);
	filter_batch(state);
	state->driver.batch.is_last =
		state->cursor.is_done && state->searches_begun == state->search_count;
}

/* A condition with an array passes here.  Only the executor makes those, and it rechecks them. */
static bool
meets_conditions(IndexScanDesc scan, const RowKey *key)
{
	for (int i = 0; i < scan->numberOfKeys; i++)
	{
		ScanKey condition = &scan->keyData[i];
		int number = condition->sk_attno - 1;

		if (key->isnull[number] != ((condition->sk_flags & SK_SEARCHNULL) != 0))
			return false;
		if (condition->sk_flags == 0 &&
			!DatumGetBool(FunctionCall2Coll(&condition->sk_func, condition->sk_collation,
											key->values[number], condition->sk_argument)))
			return false;
	}
	return true;
}

/*
 * Returns false if the scan cannot see the row, or its key does not match.  Sets xs_itup.  The
 * executor never gets a dead row from here, so it cannot report one by kill_prior_tuple.
 */
static pg_noinline bool
consult_table(IndexScanDesc scan, const HashKey *stored)
{
	HashedScan *state = scan->opaque;
	IndexEntry entry = b3_entry_of(stored);
	bool is_dead = false;
	bool matches = false;
	MemoryContext caller;
	HeapTuple tuple;
	RowKey key;

	if (state->row_memory == NULL)
		state->row_memory = AllocSetContextCreate(GetMemoryChunkContext(state), "hashed row",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(state->row_memory);
	caller = MemoryContextSwitchTo(state->row_memory);
	tuple = row_key_fetch(scan->heapRelation, entry.row, scan->xs_snapshot, &is_dead);
	if (tuple != NULL)
	{
		row_key_form(scan->heapRelation, scan->indexRelation, tuple, &key);
		matches = meets_conditions(scan, &key);
	}
	if (matches && scan->xs_want_itup)
		scan->xs_itup = index_form_tuple(scan->xs_itupdesc, key.values, key.isnull);
	MemoryContextSwitchTo(caller);
	if (is_dead && !scan->xactStartedInRecovery)
		scan_note_dead(scan, &entry, state->driver.batch.sweeps);
	return matches;
}

/*
 * A scan with a dirty snapshot is rechecked here and not by its caller: a logical replication
 * worker would not do it, and the recheck of ON CONFLICT rejects every NULL, even where NULLs are
 * not distinct.  An index-only scan needs the table for the values of an entry that does not hold
 * them.
 */
static bool
accept_entry(IndexScanDesc scan, uint32 position)
{
	HashedScan *state = scan->opaque;
	const FieldLayout *layout = state->probes.layout;
	const HashKey *key = &state->batch.keys[position];

	if (scan->xs_recheck)
	{
		scan->xs_recheck = state->probes.plain_needs_recheck || b3_flag(key);
		if (scan->xs_recheck && unlikely(!IsMVCCSnapshot(scan->xs_snapshot)))
		{
			scan->xs_recheck = false;
			return consult_table(scan, key);
		}
		if (scan->xs_want_itup && (b3_flag(key) || !layout->is_packed))
			return consult_table(scan, key);
	}
	if (scan->xs_want_itup)
		scan->xs_itup = fields_unpack(layout, key->prefix, &state->tuple);
	return true;
}

static bool
locate_entry(IndexScanDesc scan, uint32 position, IndexEntry *entry)
{
	*entry = b3_entry_of(&((HashedScan *) scan->opaque)->batch.keys[position]);
	return true;
}

/* Checks all the rest of the batch, and takes the later entries that are gone out of it. */
static bool
check_rest_of_batch(IndexScanDesc scan, uint32 position)
{
	HashedScan *state = scan->opaque;
	IndexHandle *handle = state->driver.handle;
	ScanBatch *batch = &state->driver.batch;
	HashKey *keys = state->batch.keys;
	uint32 count = batch->count - position;
	IndexEntry *entries = palloc(count * (sizeof(IndexEntry) + sizeof(bool)));
	bool *found = (bool *) (entries + count);
	uint32 sweeps = sweeps_finished(handle);
	bool is_there;

	for (uint32 i = 0; i < count; i++)
		entries[i] = b3_entry_of(&keys[position + i]);
	handle_begin_read(handle, scan->indexRelation);
	handle_end(handle, scan->indexRelation,
			   handle->method->ops->contains_many(&handle->index, entries, count, found));
	batch->count = position + 1;
	for (uint32 i = 1; i < count; i++)
		if (found[i])
			keys[batch->count++] = keys[position + i];
	batch->sweeps = sweeps;
	is_there = found[0];
	pfree(entries);
	return is_there;
}

static bool
is_still_there(IndexScanDesc scan, uint32 position)
{
	HashedScan *state = scan->opaque;
	IndexHandle *handle = state->driver.handle;
	IndexEntry entry = b3_entry_of(&state->batch.keys[position]);
	bool is_there = false;

	if (handle->method->ops->contains_many != NULL)
		return check_rest_of_batch(scan, position);
	handle_begin_read(handle, scan->indexRelation);
	handle_end(handle, scan->indexRelation,
			   handle->method->ops->contains(&handle->index, &entry, &is_there));
	return is_there;
}

/* accept_entry() would go to the table for the tuple of a key that is not packed. */
Aim
hashed_aim(IndexScanDesc scan, const ScanKeyData *keys, uint64 *word, bool *flag)
{
	Probes *probes = &((HashedScan *) scan->opaque)->probes;

	probes_set(probes, keys, scan->numberOfKeys);
	if (probes->reads_all || probes->hashes.count != 1 || !probes->wants_plain)
		return AIM_NONE;
	*word = probes->hashes.words[0];
	*flag = false;
	if (!probes->plain_needs_recheck)
		return AIM_EXACT;
	return scan->xs_want_itup && !probes->layout->is_packed ? AIM_NEAR : AIM_RECHECK;
}

IndexTuple
hashed_tuple_of(IndexScanDesc scan, const IndexEntry *entry)
{
	HashedScan *state = scan->opaque;

	return fields_unpack(state->probes.layout, entry->prefix, &state->tuple);
}

const ScanOps hashed_scan_ops = {
	.state_size = sizeof(HashedScan),
	.begin = begin,
	.end = end,
	.restart = restart,
	.next_batch = next_batch,
	.accept = accept_entry,
	.locate = locate_entry,
	.is_still_there = is_still_there,
};
