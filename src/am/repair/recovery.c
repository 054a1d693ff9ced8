/*
 * Recovery: the structure completes or undoes its half-done changes, free space is found again, and
 * ghosts are removed.
 *
 * To find a ghost, we fetch the heap tuple that a slot of the ring names, and compare its key with
 * the slot's fingerprint.  WAL positions play no part, so a stale slot does no harm, and neither
 * does a row that has taken a ghost's TID since the crash.  Every step can be repeated.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "am/heap/heap_reader.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/metapage.h"
#include "am/pools/run.h"
#include "am/pools/trust.h"
#include "am/repair/recovery.h"

typedef struct Recovery
{
	IndexSweep sweep; /* first, so that it can be cast */
	IndexHandle *handle;
	Relation index;
	HeapReader *reader;
	GhostSlot *slots; /* sorted; the whole ring at first, and then only the ghosts */
	size_t count;
} Recovery;

static PoolStatus
recover_structure(Recovery *recovery)
{
	IndexHandle *handle = recovery->handle;
	PoolHeader *header = pool_header(&handle->pool);
	bool power_lost = header->control.boot != this_run.boot;
	const GhostSlot *ring;
	uint32 capacity;
	PoolMarks marks;

	memset(&header->live, 0, sizeof(header->live));
	handle->index.wants_tidy = false;
	marks_begin(&marks, &handle->pool);
	POOL_TRY(handle->method->ops->recover(&handle->index, &marks, power_lost));
	POOL_TRY(ghost_ring_read(&marks, &ring, &capacity));
	recovery->slots = palloc(capacity * sizeof(GhostSlot));
	for (uint32 i = 0; i < capacity; i++)
		if (ring[i].row != 0)
			recovery->slots[recovery->count++] = ring[i];
	POOL_TRY(marks_free_the_rest(&marks));
	if (!handle->index.wants_tidy)
		return POOL_OK;
	handle->index.wants_tidy = false;
	handle->index.tidy_budget = TIDY_UNLIMITED;
	return handle->method->ops->tidy(&handle->index);
}

/* Moves the reader to the block of a slot, if the slot before was in another. */
static RowState
state_of_slot(const Recovery *recovery, size_t slot, BlockNumber *loaded)
{
	RowId row = recovery->slots[slot].row;

	if (slot == 0 || row_block(row) != *loaded)
		heap_reader_load(recovery->reader, *loaded = row_block(row));
	return heap_reader_state(recovery->reader, row_offset(row));
}

static int
compare_rows(const void *left, const void *right)
{
	const GhostSlot *a = left;
	const GhostSlot *b = right;

	return (a->row > b->row) - (a->row < b->row);
}

static void
keep_only_ghosts(Recovery *recovery)
{
	BlockNumber loaded = InvalidBlockNumber;
	size_t ghosts = 0;

	qsort(recovery->slots, recovery->count, sizeof(GhostSlot), compare_rows);
	for (size_t i = 0; i < recovery->count; i++)
	{
		GhostSlot slot = recovery->slots[i];
		RowState state = state_of_slot(recovery, i, &loaded);
		IndexEntry entry;

		/* Whatever its key, an entry for a dead row is swept before the place is reused. */
		if (state == ROW_DEAD)
			continue;
		if (state == ROW_ABSENT ||
			!heap_reader_entry(recovery->reader, row_offset(slot.row), &entry) ||
			entry_fingerprint(&entry) != slot.fingerprint)
			recovery->slots[ghosts++] = slot;
	}
	recovery->count = ghosts;
}

/* The first ghost at or after a row, which must not be past the last. */
static const GhostSlot *
find_ghost(const Recovery *recovery, RowId row)
{
	size_t low = 0;

	for (size_t high = recovery->count - 1; low < high;)
	{
		size_t middle = (low + high) / 2;

		if (recovery->slots[middle].row < row)
			low = middle + 1;
		else
			high = middle;
	}
	return &recovery->slots[low];
}

static bool
row_has_ghost(IndexSweep *sweep, RowId row)
{
	const Recovery *recovery = (const Recovery *) sweep;
	RowId first = recovery->slots[0].row;

	return row - first <= recovery->slots[recovery->count - 1].row - first &&
		   find_ghost(recovery, row)->row == row;
}

static bool
entry_is_ghost(IndexSweep *sweep, const IndexEntry *entry)
{
	const Recovery *recovery = (const Recovery *) sweep;
	const GhostSlot *end = recovery->slots + recovery->count;
	uint64 fingerprint = entry_fingerprint(entry);

	for (const GhostSlot *ghost = find_ghost(recovery, entry->row);
		 ghost < end && ghost->row == entry->row; ghost++)
		if (ghost->fingerprint == fingerprint)
			return true;
	return false;
}

/* Ends an epoch.  Damage is not raised, so that the caller can rebuild at once. */
static bool
survived(const Recovery *recovery, PoolStatus status)
{
	handle_end(recovery->handle, recovery->index, status == POOL_DAMAGED ? POOL_OK : status);
	return status == POOL_OK;
}

static int
compare_prefixes(const void *a, const void *b)
{
	return (*(const uint64 *) a > *(const uint64 *) b) -
		   (*(const uint64 *) a < *(const uint64 *) b);
}

/* These spare an ordered structure a pass over all its entries. */
static void
list_ghost_prefixes(Recovery *recovery)
{
	uint64_t *prefixes = palloc(recovery->count * sizeof(uint64_t));

	for (size_t i = 0; i < recovery->count; i++)
		prefixes[i] = recovery->slots[i].prefix;
	qsort(prefixes, recovery->count, sizeof(uint64_t), compare_prefixes);
	recovery->sweep.prefixes = prefixes;
	recovery->sweep.prefix_count = recovery->count;
}

/* An index expression need not give the same bytes twice, and then a true entry was swept too. */
static bool
restore_present_rows(const Recovery *recovery)
{
	IndexHandle *handle = recovery->handle;
	BlockNumber loaded = InvalidBlockNumber;
	IndexEntry entry;

	for (size_t i = 0; i < recovery->count; i++)
	{
		RowState state = state_of_slot(recovery, i, &loaded);
		PoolStatus status;

		if (state <= ROW_DEAD ||
			!heap_reader_entry(recovery->reader, row_offset(recovery->slots[i].row), &entry))
			continue;
		handle_begin(handle, recovery->index);
		status = handle->method->ops->insert(&handle->index, &entry, true);

		/* The row's own writer is about to be refused too. */
		if (status == POOL_REJECTED && state == ROW_ARRIVING)
			status = POOL_OK;
		if (!survived(recovery, status))
			return false;
	}
	return true;
}

static bool
remove_ghosts(Recovery *recovery, Relation heap)
{
	IndexHandle *handle = recovery->handle;
	bool sound = true;

	recovery->reader = heap_reader_begin(handle, heap, recovery->index, false);
	keep_only_ghosts(recovery);
	if (recovery->count > 0)
	{
		list_ghost_prefixes(recovery);
		handle_begin(handle, recovery->index);
		sound = survived(recovery, handle->method->ops->sweep(&handle->index, &recovery->sweep));
	}
	sound = sound && restore_present_rows(recovery);
	heap_reader_end(recovery->reader);
	return sound;
}

static bool
run_recovery(Recovery *recovery, Relation heap)
{
	IndexHandle *handle = recovery->handle;
	Pool *pool = &handle->pool;

	handle_begin(handle, recovery->index);
	if (!survived(recovery, recover_structure(recovery)) || !remove_ghosts(recovery, heap))
		return false;

	/* The killed process may have left stores unflushed, and later ones will build on them. */
	if (pool->medium == POOL_MEDIUM_PMEM && pool_sync(pool) != POOL_OK)
	{
		if (handle_lacks_resources(handle))
			handle_raise(handle, recovery->index, POOL_SYSTEM_ERROR);
		return false;
	}

	/*
	 * The new token's record follows every row that we looked at, and is flushed.  WAL that lacks
	 * those rows also lacks the token, so we can drop the ring without raising the watermark.
	 */
	trust_set_state(handle, recovery->index, POOL_DIRTY);
	handle_begin(handle, recovery->index);
	return survived(recovery, ghost_ring_clear(pool));
}

bool
recover_pool(IndexHandle *handle, Relation heap, Relation index)
{
	Recovery recovery = {.sweep = {.is_doomed = row_has_ghost, .confirm = entry_is_ghost},
						 .handle = handle,
						 .index = index};
	TimestampTz began = GetCurrentTimestamp();
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel recovery", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	bool recovered;

	Assert(maintenance_lock_is_held(index));
	recovered = run_recovery(&recovery, heap);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	if (recovered)
	{
		/* trust_examine() reads the live area under this lock, and must not see half of it. */
		Buffer metapage = metapage_lock(index);

		trust_open_live(&handle->pool, OPENED_BY_RECOVERY, began);
		UnlockReleaseBuffer(metapage);
	}
	return recovered;
}
