/*
 * b3tree's part of a scan, called by the scan driver (am/scan.h), and the callbacks that only
 * b3tree has: mark and restore, and parallel scans.
 * batches.c reads the entries.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "am/methods/b3tree/batches.h"
#include "am/methods/b3tree/callbacks.h"
#include "am/methods/ordered/aim.h"
#include "am/repair/readiness.h"

#define BATCH_BODY_ROOM 8192

/* The processes of a parallel scan share one position, and take batches from it in turn. */
typedef struct SharedScan
{
	LWLock lock;
	Position next;
} SharedScan;

typedef struct Mark
{
	ScanMark in_batch;
	Position by_key;
} Mark;

static void
begin(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	state->layout = state->driver.handle->index.shape;
	state->key_memory =
		AllocSetContextCreate(CurrentMemoryContext, "b3tree scan", ALLOCSET_SMALL_SIZES);
	state->test_memory = NULL;
	conditions_init(&state->conditions, state->layout);
	ranges_init(&state->ranges, state->layout);
	state->locked = NO_COVER;
	state->batch = (B3Batch){.bodies = palloc(BATCH_BODY_ROOM), .body_room = BATCH_BODY_ROOM};
	state->driver.batch.stride = sizeof(B3Key);
	state->later_keys = NULL;
	state->mark = NULL;
}

static void
restart(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	batches_restart(state);
	state->next.kind = POSITION_START;
	if (state->mark != NULL)
		state->mark->by_key.kind = POSITION_START;
	ranges_restart(&state->ranges, &state->conditions, scan, state->key_memory);
	state->locks_batches = IsolationIsSerializable() && !key_locks_take_lists(scan, &state->ranges);
}

static void
end(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	MemoryContextDelete(state->key_memory);
	if (state->test_memory != NULL)
		MemoryContextDelete(state->test_memory);
	if (state->later_keys != NULL)
		pfree(state->later_keys);
	if (state->mark != NULL)
		pfree(state->mark);
	rules_free(&state->ranges.rules);
	conditions_free(&state->conditions);
	pfree(state->batch.bodies);
}

/*
 * Lock order: the epoch, and then the scan's LWLock.  Entering the epoch may wait for a repair, and
 * the other processes must not be stuck on an LWLock meanwhile.
 */
static pg_noinline PoolStatus
read_shared_batch(IndexScanDesc scan, B3Scan *state)
{
	SharedScan *shared_scan = (SharedScan *) parallel_scan_area(scan);
	PoolStatus status = POOL_OK;

	Assert(handle_in_epoch(state->driver.handle));
	state->batch.count = 0;
	state->batch_is_wide = false;
	LWLockAcquire(&shared_scan->lock, LW_EXCLUSIVE);
	if (shared_scan->next.kind != POSITION_END)
		status = batches_read(scan, state, &shared_scan->next);
	state->driver.batch.is_last = shared_scan->next.kind == POSITION_END;
	LWLockRelease(&shared_scan->lock);
	return status;
}

static void
next_batch(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;
	IndexHandle *handle = state->driver.handle;
	MemoryContext caller;
	PoolStatus status;

	if (state->ranges.rules.is_impossible || state->next.kind == POSITION_END)
	{
		state->driver.batch.is_last = true;
		return;
	}
	handle_begin_read(handle, scan->indexRelation);
	caller = MemoryContextSwitchTo(state->key_memory);
	if (unlikely(scan->parallel_scan != NULL))
		status = read_shared_batch(scan, state);
	else
	{
		status = batches_read(scan, state, &state->next);
		state->driver.batch.is_last = state->next.kind == POSITION_END;
	}
	MemoryContextSwitchTo(caller);

	/* Still within the epoch, because keys_check() reports damage against the index in use. */
	if (status == POOL_OK)
		batches_filter(scan, state);
	state->driver.batch.first_row = &state->batch.keys->tail;
	state->driver.batch.count = state->batch.count;
	handle_end(handle, scan->indexRelation, status);
}

static bool
locate_entry(IndexScanDesc scan, uint32 position, IndexEntry *entry)
{
	*entry = b3_entry_of(&((B3Scan *) scan->opaque)->batch.keys[position]);
	return true;
}

static bool
accept_entry(IndexScanDesc scan, uint32 position)
{
	B3Scan *state = scan->opaque;

	scan->xs_itup = keys_tuple(state->layout, &state->batch.keys[position], &state->tuple);
	return true;
}

/* A read with no room copies nothing, but sets "more" if there is an entry in its range. */
static bool
is_still_there(IndexScanDesc scan, uint32 position)
{
	B3Scan *state = scan->opaque;
	IndexHandle *handle = state->driver.handle;
	B3Place before = b3_place_before(&state->layout->shape, &state->batch.keys[position]);
	B3Place after = b3_place_after(&state->layout->shape, &state->batch.keys[position]);
	B3Batch nothing = {.limit = 0};

	handle_begin_read(handle, scan->indexRelation);
	handle_end(handle, scan->indexRelation,
			   b3tree_read(&handle->index, &before, &after, false, &nothing));
	return nothing.more;
}

static void
set_to_current_entry(Position *position, const B3Scan *state)
{
	Assert(state->driver.taken > 0);
	position_set(position, POSITION_AFTER, &state->batch.keys[state->driver.taken - 1]);
}

/* A cursor that has run off one end starts again from that end. */
static void
turn(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	if (state->driver.taken > 0)
		set_to_current_entry(&state->next, state);
	else
		state->next.kind = POSITION_START;
}

static Aim
aim(IndexScanDesc scan, const ScanKeyData *keys, uint64 *word, bool *flag)
{
	return ordered_aim(&((B3Scan *) scan->opaque)->conditions, keys, scan->numberOfKeys, word,
					   flag);
}

static IndexTuple
tuple_of(IndexScanDesc scan, const IndexEntry *entry)
{
	B3Scan *state = scan->opaque;
	B3Key key = b3_key_of(entry);

	return keys_tuple(state->layout, &key, &state->tuple);
}

const LookupOps b3tree_lookup_ops = {
	.look_up = b3tree_look_up,
	.aim = aim,
	.expected_aim = ordered_expected_aim,
	.tuple_of = tuple_of,
};

const ScanOps b3tree_scan_ops = {
	.state_size = sizeof(B3Scan),
	.begin = begin,
	.end = end,
	.restart = restart,
	.next_batch = next_batch,
	.accept = accept_entry,
	.locate = locate_entry,
	.is_still_there = is_still_there,
	.turn = turn,
};

static void
mark_position(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	if (state->mark == NULL)
		state->mark = MemoryContextAlloc(GetMemoryChunkContext(state), sizeof(Mark));
	state->mark->in_batch = scan_mark(&state->driver);
	if (state->driver.taken > 0)
		set_to_current_entry(&state->mark->by_key, state);
	else
		state->mark->by_key = state->next;
}

static void
restore_position(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	if (state->mark == NULL)
		elog(ERROR, "no position is marked");
	if (!scan_return_to_mark(&state->driver, state->mark->in_batch))
		state->next = state->mark->by_key;
}

static Size
shared_scan_size(PARALLEL_SCAN_SIZE_PARAMETERS)
{
	return sizeof(SharedScan);
}

static void
shared_scan_init(void *area)
{
	SharedScan *shared_scan = area;

	shared_require();
	LWLockInitialize(&shared_scan->lock, shared->scan_tranche);
	shared_scan->next.kind = POSITION_START;
}

/* The leader calls this while no worker is running, so it needs no lock. */
static void
shared_scan_restart(IndexScanDesc scan)
{
	((SharedScan *) parallel_scan_area(scan))->next.kind = POSITION_START;
}

void
b3tree_describe_scans(IndexAmRoutine *routine)
{
	routine->ammarkpos = mark_position;
	routine->amrestrpos = restore_position;
	routine->amestimateparallelscan = shared_scan_size;
	routine->aminitparallelscan = shared_scan_init;
	routine->amparallelrescan = shared_scan_restart;
}
