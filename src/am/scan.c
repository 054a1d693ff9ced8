/*
 * The scan driver; see scan.h.  The executor calls these functions through index_beginscan() and
 * its relatives, and they reach a method only through its ScanOps.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/check.h"
#include "am/pools/old_snapshot.h"
#include "am/repair/readiness.h"
#include "am/scan.h"
#include "am/scan_hold.h"

/* So many TIDs go into a bitmap with one call. */
#define BITMAP_CHUNK 256

static IndexScanDesc
begin_scan(Relation index, int key_count, int order_count)
{
	IndexScanDesc scan = RelationGetIndexScan(index, key_count, order_count);
	IndexHandle *handle = handle_get(index);
	const ScanOps *ops = handle->method->scan_ops;
	ScanDriver *state = palloc(ops->state_size);

	make_current(handle, index);
	*state =
		(ScanDriver){.ops = ops, .handle = handle, .batch.row_mask = ((RowId) 1 << ROW_BITS) - 1};
	scan->opaque = state;
	replay_guard_begin(&state->guard, handle);
	scan->xs_itupdesc = RelationGetDescr(index);

	/* Every method returns its rows in exact order, so the executor needs no distances. */
	scan->xs_recheckorderby = false;
	ops->begin(scan);
	return scan;
}

static inline void
drop_dead_entries(IndexScanDesc scan, ScanDriver *state)
{
	if (unlikely(state->dead != NULL) && state->dead->count > 0)
		dead_entries_drop(state->dead, state->handle, scan);
}

void
scan_catch_up(IndexScanDesc scan)
{
	ScanDriver *state = scan->opaque;

	drop_dead_entries(scan, state);
	if (unlikely(BufferIsValid(state->guard.metapage)))
		replay_guard_renew(&state->guard, state->handle, scan->indexRelation);
}

static void
rescan(IndexScanDesc scan, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	ScanDriver *state = scan->opaque;

	for (int i = 0; keys != NULL && i < scan->numberOfKeys; i++)
		scan->keyData[i] = keys[i];
	for (int i = 0; orders != NULL && i < scan->numberOfOrderBys; i++)
		scan->orderByData[i] = orders[i];
	scan_catch_up(scan);
	scan_drop_batch(state);
	state->ops->restart(scan);
}

static void
end_scan(IndexScanDesc scan)
{
	ScanDriver *state = scan->opaque;

	scan_hold_release();
	drop_dead_entries(scan, state);
	if (state->dead != NULL)
		pfree(state->dead);
	replay_guard_end(&state->guard);
	state->ops->end(scan);
	pfree(state);
}

static inline RowId
row_at(const ScanBatch *batch, uint32 position)
{
	const char *word = (const char *) batch->first_row + (size_t) position * batch->stride;

	return *(const uint64 *) word & batch->row_mask;
}

void
scan_raise_impossible_row(IndexScanDesc scan)
{
	IndexHandle *handle = ((ScanDriver *) scan->opaque)->handle;

	handle_raise(handle, scan->indexRelation,
				 pool_fail(&handle->pool, POOL_DAMAGED, IMPOSSIBLE_ROW));
}

/*
 * Only CLUSTER scans with SnapshotAny.  It keeps just the rows that the scan returns, so an entry
 * that is missing from the index would destroy a row.
 */
static pg_noinline void
verify_before_cluster(IndexScanDesc scan, ScanDriver *state)
{
	if (!state->is_verified)
		check_entries(scan->heapRelation, scan->indexRelation);
	state->is_verified = true;
}

/* Every read of the index by a scan comes after this, whether for a batch or for a whole bitmap. */
static inline void
prepare_to_read(IndexScanDesc scan, ScanDriver *state)
{
	CHECK_FOR_INTERRUPTS();
	if (unlikely(scan->xs_snapshot->snapshot_type == SNAPSHOT_ANY))
		verify_before_cluster(scan, state);
	state->batch.sweeps = sweeps_finished(state->handle);
}

/*
 * Rows may be prefetched before their turn, but not those of one tuple.  The batch comes by
 * value, so that its fields stay in registers.
 */
static pg_attribute_always_inline void
require_possible_rows(IndexScanDesc scan, const ScanBatch batch)
{
	for (uint32 i = 0; i < (batch.has_one_tuple ? 0 : batch.count); i++)
		scan_require_possible_row(scan, row_at(&batch, i));
}

static pg_attribute_always_inline bool
next_batch(IndexScanDesc scan, ScanDriver *state)
{
	ScanBatch *batch = &state->batch;

	batch->count = state->quick_count = 0;
	state->taken = 0;
	state->batch_number++;
	do
	{
		if (batch->is_last)
			return false;
		prepare_to_read(scan, state);
		state->ops->next_batch(scan);
	} while (batch->count == 0);
	require_possible_rows(scan, *batch);
	return true;
}

bool
scan_next_batch(IndexScanDesc scan)
{
	return next_batch(scan, scan->opaque);
}

/*
 * "row" is the one just taken, or zero at the end of the scan.  Its page may be pruned between this
 * test and the executor's fetch.  The executor then comes back for another row, so each call also
 * tests the row before.
 */
static pg_noinline void
check_snapshot_age(IndexScanDesc scan, ScanDriver *state, RowId row)
{
	RowId rows[2];
	uint32 count = 0;

	if (state->prior_row != 0)
		rows[count++] = state->prior_row;
	if (row != 0)
		rows[count++] = row;
	state->prior_row = row;
	old_snapshot_check(scan->indexRelation, scan->xs_snapshot, rows, count);
}

/*
 * A sweep may finish while we look the entry up, and is_still_there() may run a comparison function
 * that releases the hold.  So repeat until the count that we announce is one that the lookup saw.
 */
static pg_noinline bool
outlasts_later_sweeps(IndexScanDesc scan, ScanDriver *state, uint32 position)
{
	uint32 known;

	do
	{
		known = sweeps_finished(state->handle);
		if (!state->ops->is_still_there(scan, position))
			return false;
	} while (scan_hold(state->handle) != known);
	return true;
}

/*
 * A plain scan with an MVCC snapshot needs none: if a new row has taken the TID, that snapshot
 * cannot see it.
 */
static inline bool
needs_holds(IndexScanDesc scan, const ScanDriver *state)
{
	return (scan->xs_want_itup || !IsMVCCSnapshot(scan->xs_snapshot)) &&
		   state->ops->is_still_there != NULL;
}

static inline bool
needs_accept(IndexScanDesc scan, const ScanBatch *batch)
{
	return batch->needs_accept || (scan->xs_want_itup && !batch->has_one_tuple);
}

/* Takes a hold for an entry if the scan needs one.  Returns false if VACUUM has removed the entry.
 */
static inline bool
hold_entry(IndexScanDesc scan, ScanDriver *state, uint32 position)
{
	if (!needs_holds(scan, state))
		return true;
	if (unlikely(state->guard.is_needed))
		return replay_guard_passes(&state->guard, scan, row_at(&state->batch, position));
	return likely(scan_hold(state->handle) == state->batch.sweeps) ||
		   outlasts_later_sweeps(scan, state, position);
}

static inline void
prefetch_heap(IndexScanDesc scan, ScanDriver *state, uint32 position)
{
	const ScanBatch *batch = &state->batch;

	if (scan->xs_want_itup || batch->is_prefetched)
		return;
	if (batch->count == 1)
		heap_look_ahead(&state->lookahead, scan->heapRelation, row_at(batch, 0));
	else if (position + 2 < batch->count)
		heap_look_ahead(&state->lookahead, scan->heapRelation, row_at(batch, position + 2));
}

static pg_noinline void
turn_round(IndexScanDesc scan, ScanDriver *state)
{
	Assert(state->ops->turn != NULL);
	state->ops->turn(scan);
	state->backward = !state->backward;
	scan_drop_batch(state);
}

void
scan_note_dead(IndexScanDesc scan, const IndexEntry *entry, uint32 sweeps)
{
	ScanDriver *state = scan->opaque;

	if (state->dead == NULL)
	{
		state->dead = MemoryContextAlloc(GetMemoryChunkContext(state), sizeof(DeadEntries));
		state->dead->count = state->dead->body_used = 0;
	}
	dead_entries_note(state->dead, state->handle, scan, entry, sweeps);
}

/* The executor has found that no transaction can see the row that we returned last. */
static pg_noinline void
note_dead_entry(IndexScanDesc scan, ScanDriver *state)
{
	IndexEntry entry;

	if (state->taken > 0 && state->ops->locate(scan, state->taken - 1, &entry))
		scan_note_dead(scan, &entry, state->batch.sweeps);
}

static pg_noinline bool
get_tuple_slowly(IndexScanDesc scan, ScanDirection direction)
{
	ScanDriver *state = scan->opaque;

	if (unlikely(scan->kill_prior_tuple))
		note_dead_entry(scan, state);
	if (unlikely(state->backward != ScanDirectionIsBackward(direction)))
		turn_round(scan, state);
	while (state->taken < state->batch.count || next_batch(scan, state))
	{
		uint32 position = state->taken++;
		RowId row = row_at(&state->batch, position);
		bool is_accepted = true;

		scan_require_possible_row(scan, row);
		scan->xs_recheck = state->batch.needs_recheck;
		if (needs_accept(scan, &state->batch))
			is_accepted = state->ops->accept(scan, position);
		if (unlikely(snapshots_can_expire()))
			check_snapshot_age(scan, state, row);

		/* No user code may run from here until the executor has looked at the heap. */
		if (is_accepted && hold_entry(scan, state, position))
		{
			row_to_tid(row, &scan->xs_heaptid);
			prefetch_heap(scan, state, position);
			if (state->batch.has_one_tuple && !state->guard.is_needed && !snapshots_can_expire())
				state->quick_count = state->batch.count;
			return true;
		}
		CHECK_FOR_INTERRUPTS();
	}
	scan_hold_release();
	drop_dead_entries(scan, state);
	if (unlikely(snapshots_can_expire()))
		check_snapshot_age(scan, state, 0);
	return false;
}

/* Counting the rows of one key costs so little for each that this shortcut matters. */
static bool
get_tuple(IndexScanDesc scan, ScanDirection direction)
{
	ScanDriver *state = scan->opaque;
	RowId row;

	if (state->taken >= state->quick_count || scan->kill_prior_tuple ||
		state->backward != ScanDirectionIsBackward(direction) ||
		!scan_hold_is_current(state->handle, state->batch.sweeps))
		return get_tuple_slowly(scan, direction);
	row = row_at(&state->batch, state->taken++);
	scan_require_possible_row(scan, row);
	row_to_tid(row, &scan->xs_heaptid);
	return true;
}

void
scan_add_to_bitmap(IndexScanDesc scan, RowId row, bool needs_recheck)
{
	ScanDriver *state = scan->opaque;
	ItemPointerData tid;

	Assert(handle_in_epoch(state->handle));
	scan_require_possible_row(scan, row);
	if (unlikely(snapshots_can_expire()))
		old_snapshot_check(scan->indexRelation, scan->xs_snapshot, &row, 1);
	row_to_tid(row, &tid);
	tbm_add_tuples(state->bitmap, &tid, 1, needs_recheck);
	state->bitmap_rows++;
}

static void
add_batch_to_bitmap(IndexScanDesc scan, ScanDriver *state)
{
	const ScanBatch batch = state->batch;

	for (uint32 first = 0; first < batch.count; first += BITMAP_CHUNK)
	{
		uint32 count = Min(batch.count - first, BITMAP_CHUNK);
		RowId rows[BITMAP_CHUNK];
		ItemPointerData tids[BITMAP_CHUNK];

		for (uint32 i = 0; i < count; i++)
		{
			rows[i] = row_at(&batch, first + i);
			row_to_tid(rows[i], &tids[i]);
		}
		if (unlikely(snapshots_can_expire()))
			old_snapshot_check(scan->indexRelation, scan->xs_snapshot, rows, count);
		tbm_add_tuples(state->bitmap, tids, (int) count, batch.needs_recheck);
	}
	state->bitmap_rows += batch.count;
}

/* A bitmap scan always has an MVCC snapshot, so like a plain scan it takes no hold. */
static int64
get_bitmap(IndexScanDesc scan, TIDBitmap *bitmap)
{
	ScanDriver *state = scan->opaque;

	Assert(IsMVCCSnapshot(scan->xs_snapshot) && !state->backward);
	state->bitmap = bitmap;
	state->bitmap_rows = 0;
	if (state->ops->fill_bitmap != NULL)
	{
		prepare_to_read(scan, state);
		state->ops->fill_bitmap(scan);
	}
	else
		while (next_batch(scan, state))
			add_batch_to_bitmap(scan, state);
	if (unlikely(snapshots_can_expire()))
		check_snapshot_age(scan, state, 0);
	return state->bitmap_rows;
}

void
scan_describe(IndexAmRoutine *routine)
{
	routine->ambeginscan = begin_scan;
	routine->amrescan = rescan;
	routine->amgettuple = get_tuple;
	routine->amgetbitmap = get_bitmap;
	routine->amendscan = end_scan;
}
