/*
 * b3tree's part of a scan, called by the scan driver (am/scan.h), and the callbacks that only
 * b3tree has: mark and restore, and parallel scans.
 *
 * ordered/ranges.c turns the scan keys into numbered ranges of the index.  A batch is a stretch of
 * consecutive entries from one range.  The scan remembers a copy of the batch's last entry, and
 * descends the tree again from that for the next batch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/methods/b3tree/callbacks.h"
#include "am/methods/ordered/ranges.h"
#include "am/repair/readiness.h"
#include "am/scan.h"

/* Most scans end within a first, small batch. */
#define FIRST_BATCH 32
#define LATER_BATCH 256
#define BATCH_BODY_ROOM 8192
#define MAX_BODY B3_MAX_BODY(B3_MAX_PAGE_SIZE)

/* Where a scan goes on: at the start of a range, or next to a key in it. */
typedef struct Position
{
	bool is_set; /* if not, the scan begins at its first or last range, by its direction */
	bool has_key;
	int64 range;
	B3Key key; /* its body, if not NULL, stands for the copy below */
	uint64 body[MAX_BODY / sizeof(uint64)];
} Position;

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

typedef struct B3Scan
{
	ScanDriver driver;
	const KeyLayout *layout;
	MemoryContext key_memory;    /* lasts until the next rescan */
	MemoryContext filter_memory; /* made when first needed */
	Conditions conditions;
	Ranges ranges;

	B3Batch batch;
	int64 batch_range;
	B3Key *later_keys; /* made when first needed */
	B3Key first_keys[FIRST_BATCH];
	TupleRoom tuple;

	Mark *mark; /* made when first needed */
	Position next;
} B3Scan;

static void
position_set(Position *position, int64 range, const B3Key *key)
{
	position->is_set = true;
	position->range = range;
	position->has_key = key != NULL;
	if (key != NULL)
		position->key = b3_key_copy(key, position->body);
}

/* In shared memory, the address of the body differs between processes. */
static B3Key
position_key(const Position *position)
{
	return (B3Key){position->key.prefix, position->key.tail,
				   position->key.body != NULL ? position->body : NULL};
}

static inline void
use_room_for_keys(B3Scan *state, B3Key *keys, uint32 limit)
{
	state->batch.keys = keys;
	state->batch.limit = limit;
	state->driver.batch.first_row = &keys->tail;
}

static void
begin(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	state->layout = state->driver.handle->index.shape;
	state->key_memory =
		AllocSetContextCreate(CurrentMemoryContext, "b3tree scan", ALLOCSET_SMALL_SIZES);
	state->filter_memory = NULL;
	conditions_init(&state->conditions, state->layout, scan->numberOfKeys);
	ranges_init(&state->ranges);
	state->batch = (B3Batch){.bodies = palloc(BATCH_BODY_ROOM), .body_room = BATCH_BODY_ROOM};
	state->driver.batch.stride = sizeof(B3Key);
	state->later_keys = NULL;
	state->mark = NULL;
}

static void
restart(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	use_room_for_keys(state, state->first_keys, FIRST_BATCH);
	state->next.is_set = false;
	if (state->mark != NULL)
		state->mark->by_key.is_set = false;
	ranges_restart(&state->ranges, &state->conditions, scan, state->key_memory);
}

static void
end(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	MemoryContextDelete(state->key_memory);
	if (state->filter_memory != NULL)
		MemoryContextDelete(state->filter_memory);
	if (state->later_keys != NULL)
		pfree(state->later_keys);
	if (state->mark != NULL)
		pfree(state->mark);
	conditions_free(&state->conditions);
	pfree(state->batch.bodies);
}

static void *
allocate_for_scan(B3Scan *state, size_t size)
{
	return MemoryContextAlloc(GetMemoryChunkContext(state), size);
}

/* Reads a batch, which may be empty, and moves the position past it.  Needs the epoch. */
static inline PoolStatus
read_batch(IndexScanDesc scan, B3Scan *state, Position *next)
{
	IndexHandle *handle = state->driver.handle;
	bool backward = state->driver.backward;
	B3Batch *batch = &state->batch;
	B3Place lower;
	B3Place upper;
	B3Key last;

	Assert(handle_in_epoch(handle));
	ranges_get(&state->ranges, next->range, &lower, &upper);
	if (!next->has_key)
		count_index_search(scan);
	else
	{
		last = position_key(next);
		if (backward)
			upper = b3_place_before(&state->layout->shape, &last);
		else
			lower = b3_place_after(&state->layout->shape, &last);
		if (state->later_keys == NULL)
			state->later_keys = allocate_for_scan(state, LATER_BATCH * sizeof(B3Key));
		use_room_for_keys(state, state->later_keys, LATER_BATCH);
	}
	state->batch_range = next->range;
	POOL_TRY(b3tree_read(&handle->index, &lower, &upper, backward, batch));
	if (!batch->more)
	{
		position_set(next, next->range + (backward ? -1 : 1), NULL);
		return POOL_OK;
	}

	/* A last key on the wrong side of where we began would bring the scan back here for ever. */
	if (b3_precedes(&batch->keys[batch->count - 1], backward ? &upper : &lower) != backward)
		return pool_fail(&handle->pool, POOL_DAMAGED, "a page has a key out of order");
	position_set(next, next->range, &batch->keys[batch->count - 1]);
	return POOL_OK;
}

/* Drops the entries that fail a condition which the ranges do not imply. */
static pg_noinline void
filter_batch(B3Scan *state)
{
	B3Batch *batch = &state->batch;
	MemoryContext caller;
	uint32 kept = 0;

	if (state->filter_memory == NULL)
		state->filter_memory = AllocSetContextCreate(GetMemoryChunkContext(state), "b3tree filter",
													 ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(state->filter_memory);
	for (uint32 i = 0; i < batch->count; i++)
	{
		keys_check(state->layout, &batch->keys[i]);
		if (conditions_hold(&state->conditions, &batch->keys[i]))
			batch->keys[kept++] = batch->keys[i];
	}
	batch->count = kept;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->filter_memory);
}

/* The executor will take the keys of an index-only scan apart, so a damaged one must stop here. */
static inline void
check_keys(const B3Scan *state)
{
	for (uint32 i = 0; i < state->batch.count; i++)
		if (state->layout->form != FORM_WORD || state->batch.keys[i].body != NULL)
			keys_check(state->layout, &state->batch.keys[i]);
}

static inline bool
has_range_left(const B3Scan *state, Position *next)
{
	if (!next->is_set)
		position_set(next, state->driver.backward ? state->ranges.count - 1 : 0, NULL);
	return next->range >= 0 && next->range < state->ranges.count;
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
	LWLockAcquire(&shared_scan->lock, LW_EXCLUSIVE);
	if (has_range_left(state, &shared_scan->next))
		status = read_batch(scan, state, &shared_scan->next);
	state->driver.batch.is_last = !has_range_left(state, &shared_scan->next);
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

	if (scan->parallel_scan == NULL && !has_range_left(state, &state->next))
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
		status = read_batch(scan, state, &state->next);
		state->driver.batch.is_last = !has_range_left(state, &state->next);
	}
	MemoryContextSwitchTo(caller);

	/* Still within the epoch, because keys_check() reports damage against the index in use. */
	if (status == POOL_OK && state->ranges.needs_filter)
		filter_batch(state);
	else if (status == POOL_OK && scan->xs_want_itup)
		check_keys(state);
	state->driver.batch.count = state->batch.count;
	handle_end(handle, scan->indexRelation, status);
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
	position_set(position, state->batch_range, &state->batch.keys[state->driver.taken - 1]);
}

/* A cursor that has run off one end starts again from that end. */
static void
turn(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	if (state->driver.taken > 0)
		set_to_current_entry(&state->next, state);
	else
		state->next.is_set = false;
}

const ScanOps b3tree_scan_ops = {
	.state_size = sizeof(B3Scan),
	.begin = begin,
	.end = end,
	.restart = restart,
	.next_batch = next_batch,
	.accept = accept_entry,
	.is_still_there = is_still_there,
	.turn = turn,
};

static void
mark_position(IndexScanDesc scan)
{
	B3Scan *state = scan->opaque;

	if (state->mark == NULL)
		state->mark = allocate_for_scan(state, sizeof(Mark));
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
	const Position *marked;
	B3Key key;

	if (state->mark == NULL)
		elog(ERROR, "no position is marked");
	if (scan_return_to_mark(&state->driver, state->mark->in_batch))
		return;
	marked = &state->mark->by_key;
	state->next.is_set = false;
	if (!marked->is_set)
		return;
	key = position_key(marked);
	position_set(&state->next, marked->range, marked->has_key ? &key : NULL);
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
	shared_scan->next.is_set = false;
}

/* The leader calls this while no worker is running, so it needs no lock. */
static void
shared_scan_restart(IndexScanDesc scan)
{
	((SharedScan *) parallel_scan_area(scan))->next.is_set = false;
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
