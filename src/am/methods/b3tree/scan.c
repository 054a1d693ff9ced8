/*
 * A scan copies matching entries in batches, and finds its way back into the tree by key.  Between
 * calls it holds no lock, epoch or pointer, so VACUUM, splits and even a rebuild can pass it by.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "am/check.h"
#include "am/heap/heap_lookahead.h"
#include "am/methods/b3tree/callbacks.h"
#include "am/methods/ordered/ranges.h"
#include "am/repair/readiness.h"
#include "am/scan_hold.h"

/* Most scans end within a first, small batch. */
#define FIRST_BATCH 32
#define LATER_BATCH 256
#define BATCH_BODY_ROOM 8192
#define MAX_BODY B3_MAX_BODY(B3_MAX_PAGE_SIZE)

/* Where a scan goes on: at the start of a range, or next to a key in it. */
typedef struct Position
{
	bool is_set;
	bool has_key;
	int64 range;
	B3Key key; /* its body, if not NULL, stands for the copy below */
	uint64 body[MAX_BODY / sizeof(uint64)];
} Position;

typedef struct SharedScan
{
	LWLock lock;
	Position next;
} SharedScan;

typedef struct B3Scan
{
	IndexHandle *handle;
	const KeyLayout *layout;
	MemoryContext key_memory;    /* lasts until the next rescan */
	MemoryContext filter_memory; /* made when first needed */
	Conditions conditions;
	Ranges ranges;
	bool is_checked;

	B3Batch batch;
	uint32 taken; /* from the batch; the last one taken is the scan's current entry */
	bool backward;
	int64 batch_range;
	uint32 batch_sweeps;
	uint64 batch_number;
	B3Key *later_keys;
	B3Key first_keys[FIRST_BATCH];
	TupleRoom tuple;
	HeapLookahead lookahead;

	uint64 marked_batch;
	uint32 marked_taken;
	Position *mark;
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

static IndexScanDesc
begin_scan(Relation index, int key_count, int order_count)
{
	IndexScanDesc description = RelationGetIndexScan(index, key_count, order_count);
	B3Scan *scan = palloc(sizeof(B3Scan));

	scan->handle = handle_get(index);
	scan->layout = scan->handle->index.shape;
	scan->key_memory =
		AllocSetContextCreate(CurrentMemoryContext, "b3tree scan", ALLOCSET_SMALL_SIZES);
	scan->filter_memory = NULL;
	scan->ranges.is_word_lookup = false;
	scan->is_checked = false;
	scan->lookahead = (HeapLookahead){0};
	scan->batch = (B3Batch){.bodies = palloc(BATCH_BODY_ROOM), .body_room = BATCH_BODY_ROOM};
	scan->batch_number = 0;
	scan->later_keys = NULL;
	scan->mark = NULL;
	conditions_init(&scan->conditions, scan->layout, key_count);
	description->opaque = scan;
	description->xs_itupdesc = RelationGetDescr(index);
	return description;
}

static void
drop_batch(B3Scan *scan)
{
	scan->batch.count = 0;
	scan->taken = 0;
	scan->batch_number++;
}

static void
rescan(IndexScanDesc description, ScanKey keys, int key_count, ScanKey orders, int order_count)
{
	B3Scan *scan = description->opaque;

	ranges_restart(&scan->ranges, &scan->conditions, description, keys, scan->key_memory);
	drop_batch(scan);
	scan->batch.keys = scan->first_keys;
	scan->batch.limit = FIRST_BATCH;
	scan->next.is_set = false;
	if (scan->mark != NULL)
		scan->mark->is_set = false;
}

static void
end_scan(IndexScanDesc description)
{
	B3Scan *scan = description->opaque;

	scan_hold_release();
	MemoryContextDelete(scan->key_memory);
	if (scan->filter_memory != NULL)
		MemoryContextDelete(scan->filter_memory);
	if (scan->later_keys != NULL)
		pfree(scan->later_keys);
	if (scan->mark != NULL)
		pfree(scan->mark);
	conditions_free(&scan->conditions);
	pfree(scan->batch.bodies);
	pfree(scan);
}

static void *
scan_allocate(B3Scan *scan, size_t size)
{
	return MemoryContextAlloc(GetMemoryChunkContext(scan), size);
}

/* Reads a batch, which may be empty, and moves the position past it. */
static PoolStatus
read_batch(IndexScanDesc description, Position *next)
{
	B3Scan *scan = description->opaque;
	B3Batch *batch = &scan->batch;
	B3Place lower;
	B3Place upper;
	B3Key last;

	ranges_get(&scan->ranges, next->range, &lower, &upper);
	if (!next->has_key)
		count_index_search(description);
	else
	{
		last = position_key(next);
		if (scan->backward)
			upper = b3_place_before(&scan->layout->shape, &last);
		else
			lower = b3_place_after(&scan->layout->shape, &last);
		if (scan->later_keys == NULL)
			scan->later_keys = scan_allocate(scan, LATER_BATCH * sizeof(B3Key));
		batch->keys = scan->later_keys;
		batch->limit = LATER_BATCH;
	}
	scan->batch_range = next->range;
	scan->batch_sweeps = sweeps_finished(scan->handle);
	POOL_TRY(b3tree_read(&scan->handle->index, &lower, &upper, scan->backward, batch));
	for (uint32 i = 0; i < batch->count; i++)
		POOL_TRY(handle_check_row(scan->handle, b3_row(&batch->keys[i])));

	/* Else the scan could come back to the same place for ever. */
	if (batch->more && b3_precedes(&batch->keys[batch->count - 1],
								   scan->backward ? &upper : &lower) != scan->backward)
		return pool_fail(&scan->handle->pool, POOL_DAMAGED, "a page has a key out of order");
	if (batch->more)
		position_set(next, next->range, &batch->keys[batch->count - 1]);
	else
		position_set(next, next->range + (scan->backward ? -1 : 1), NULL);
	return POOL_OK;
}

/* Done inside the epoch, so that a damaged key is reported against this index. */
static void
sift_batch(IndexScanDesc description)
{
	B3Scan *scan = description->opaque;
	B3Batch *batch = &scan->batch;
	MemoryContext caller;
	uint32 kept = 0;

	if (!scan->ranges.needs_filter)
	{
		for (uint32 i = 0; description->xs_want_itup && i < batch->count; i++)
			if (scan->layout->form != FORM_WORD || batch->keys[i].body != NULL)
				keys_check(scan->layout, &batch->keys[i]);
		return;
	}
	if (scan->filter_memory == NULL)
		scan->filter_memory = AllocSetContextCreate(GetMemoryChunkContext(scan), "b3tree filter",
													ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scan->filter_memory);
	for (uint32 i = 0; i < batch->count; i++)
	{
		keys_check(scan->layout, &batch->keys[i]);
		if (conditions_hold(&scan->conditions, &batch->keys[i]))
			batch->keys[kept++] = batch->keys[i];
	}
	batch->count = kept;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->filter_memory);
}

static inline bool
has_range_left(const B3Scan *scan, Position *next)
{
	if (!next->is_set)
		position_set(next, scan->backward ? scan->ranges.count - 1 : 0, NULL);
	return next->range >= 0 && next->range < scan->ranges.count;
}

/* The processes of a parallel scan take batches in turn.  Returns false at the end. */
static bool
try_next_batch(IndexScanDesc description)
{
	B3Scan *scan = description->opaque;
	SharedScan *team =
		description->parallel_scan != NULL ? (SharedScan *) parallel_scan_area(description) : NULL;
	Position *next = team != NULL ? &team->next : &scan->next;
	PoolStatus status = POOL_OK;
	MemoryContext caller;
	bool found;

	if (team == NULL && !has_range_left(scan, next))
		return false;
	CHECK_FOR_INTERRUPTS();
	handle_begin_read(scan->handle, description->indexRelation);
	caller = MemoryContextSwitchTo(scan->key_memory);
	if (team != NULL)
		LWLockAcquire(&team->lock, LW_EXCLUSIVE);
	found = has_range_left(scan, next);
	if (found)
		status = read_batch(description, next);
	if (team != NULL)
		LWLockRelease(&team->lock);
	MemoryContextSwitchTo(caller);
	if (status == POOL_OK)
		sift_batch(description);
	handle_end(scan->handle, description->indexRelation, status);
	return found;
}

static bool
next_batch(IndexScanDesc description)
{
	B3Scan *scan = description->opaque;

	drop_batch(scan);
	while (scan->batch.count == 0)
	{
		if (try_next_batch(description))
			continue;

		/* A cursor that now turns round starts again from this end. */
		scan->next.is_set = false;
		return false;
	}
	return true;
}

static pg_noinline bool
is_still_there(IndexScanDesc description, const void *key)
{
	B3Scan *scan = description->opaque;
	B3Place before = b3_place_before(&scan->layout->shape, key);
	B3Place after = b3_place_after(&scan->layout->shape, key);
	B3Batch nothing = {.limit = 0};

	handle_begin_read(scan->handle, description->indexRelation);
	handle_end(scan->handle, description->indexRelation,
			   b3tree_read(&scan->handle->index, &before, &after, false, &nothing));
	return nothing.more;
}

/* CLUSTER keeps only the rows that the scan returns, so a fault here would destroy data. */
static void
check_before_cluster(IndexScanDesc description)
{
	B3Scan *scan = description->opaque;

	if (description->xs_snapshot->snapshot_type != SNAPSHOT_ANY || scan->is_checked)
		return;
	check_entries(description->heapRelation, description->indexRelation);
	scan->is_checked = true;
}

static bool
get_tuple(IndexScanDesc description, ScanDirection direction)
{
	B3Scan *scan = description->opaque;
	bool is_mvcc = IsMVCCSnapshot(description->xs_snapshot);
	const B3Key *key;

	if (unlikely(!is_mvcc))
		check_before_cluster(description);
	if (scan->taken > 0 && scan->backward != ScanDirectionIsBackward(direction))
	{
		position_set(&scan->next, scan->batch_range, &scan->batch.keys[scan->taken - 1]);
		drop_batch(scan);
	}
	scan->backward = ScanDirectionIsBackward(direction);
	do
	{
		if (scan->taken == scan->batch.count && !next_batch(description))
		{
			scan_hold_release();
			return false;
		}
		key = &scan->batch.keys[scan->taken++];
	} while ((description->xs_want_itup || !is_mvcc) &&
			 !scan_hold_entry(scan->handle, scan->batch_sweeps, description, key, is_still_there));

	row_to_tid(b3_row(key), &description->xs_heaptid);
	description->xs_recheck = false;
	if (description->xs_want_itup)
		description->xs_itup = keys_tuple(scan->layout, key, &scan->tuple);
	else if (scan->taken + 1 < scan->batch.count)
		heap_look_ahead(&scan->lookahead, description->heapRelation, b3_row(key + 2));
	else if (scan->batch.count == 1)
		heap_look_ahead(&scan->lookahead, description->heapRelation, b3_row(key));
	return true;
}

static int64
get_bitmap(IndexScanDesc description, TIDBitmap *bitmap)
{
	B3Scan *scan = description->opaque;
	ItemPointerData tids[LATER_BATCH];
	int64 count = 0;

	scan->backward = false;
	while (next_batch(description))
	{
		for (uint32 i = 0; i < scan->batch.count; i++)
			row_to_tid(b3_row(&scan->batch.keys[i]), &tids[i]);
		tbm_add_tuples(bitmap, tids, (int) scan->batch.count, false);
		count += scan->batch.count;
	}
	return count;
}

static void
mark_position(IndexScanDesc description)
{
	B3Scan *scan = description->opaque;

	if (scan->mark == NULL)
		scan->mark = scan_allocate(scan, sizeof(Position));
	if (scan->taken > 0)
		position_set(scan->mark, scan->batch_range, &scan->batch.keys[scan->taken - 1]);
	else
		*scan->mark = scan->next;
	scan->marked_batch = scan->batch_number;
	scan->marked_taken = scan->taken;
}

static void
restore_position(IndexScanDesc description)
{
	B3Scan *scan = description->opaque;
	B3Key key;

	if (scan->mark == NULL)
		elog(ERROR, "no position is marked");
	if (scan->marked_batch == scan->batch_number)
	{
		scan->taken = scan->marked_taken;
		return;
	}
	drop_batch(scan);
	scan->next.is_set = false;
	if (!scan->mark->is_set)
		return;
	key = position_key(scan->mark);
	position_set(&scan->next, scan->mark->range, scan->mark->has_key ? &key : NULL);
}

static Size
shared_scan_size(PARALLEL_SCAN_SIZE_PARAMETERS)
{
	return sizeof(SharedScan);
}

static void
shared_scan_init(void *area)
{
	SharedScan *team = area;

	shared_require();
	LWLockInitialize(&team->lock, shared->scan_tranche);
	team->next.is_set = false;
}

static void
shared_scan_restart(IndexScanDesc description)
{
	((SharedScan *) parallel_scan_area(description))->next.is_set = false;
}

void
b3tree_describe_scans(IndexAmRoutine *routine)
{
	routine->ambeginscan = begin_scan;
	routine->amrescan = rescan;
	routine->amgettuple = get_tuple;
	routine->amgetbitmap = get_bitmap;
	routine->amendscan = end_scan;
	routine->ammarkpos = mark_position;
	routine->amrestrpos = restore_position;
	routine->amestimateparallelscan = shared_scan_size;
	routine->aminitparallelscan = shared_scan_init;
	routine->amparallelrescan = shared_scan_restart;
}
