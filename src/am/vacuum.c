/*
 * VACUUM's calls on an index, for every method.  ambulkdelete has the structure sweep its dead
 * entries, and then waits for the scans that hold one of their rows.  amvacuumcleanup tidies.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "miscadmin.h"

#include "am/pools/maintenance_lock.h"
#include "am/pools/metapage.h"
#include "am/pools/old_snapshot.h"
#include "am/pools/trust.h"
#include "am/repair/readiness.h"
#include "am/repair/tidy.h"
#include "am/scan_hold.h"
#include "am/vacuum.h"
#include "common/compat.h"
#include "common/worker_requests.h"
#include "pmem/ghost_ring.h"

/* How long to wait for a worker that can recover a pool, before giving the pool up. */
#define RECOVERY_WAIT_MS 10000
#define RECOVERY_POLL_MS 1000

typedef struct Vacuum
{
	IndexSweep sweep; /* first, so that it can be cast */
	IndexBulkDeleteCallback is_dead;
	void *dead_rows;
} Vacuum;

static bool
row_is_dead(IndexSweep *sweep, RowId row)
{
	const Vacuum *vacuum = (const Vacuum *) sweep;
	ItemPointerData tid;

	handle_require_row(row);
	row_to_tid(row, &tid);
	return vacuum->is_dead(&tid, vacuum->dead_rows);
}

/*
 * vacuum_delay_point() sleeps for at most four times vacuum_cost_delay, and then forgets the rest
 * of the balance.  So we charge one page at a time.
 */
static void
charge_pages(uint64_t *bytes, int page_cost)
{
	for (; *bytes >= BLCKSZ; *bytes -= BLCKSZ)
	{
		if (VacuumCostActive)
			VacuumCostBalance += page_cost;
		vacuum_delay();
	}
}

/*
 * The buffer manager keeps VACUUM's cost balance, and sees nothing of a pool.  We cannot tell which
 * pages the kernel had cached, so each one that the sweep read counts as a hit.
 *
 * We may sleep with the maintenance lock.  Writers wait for that only to make a pool writable,
 * which lock_behind_writers() has done, and nobody can clean the pool until we release it.
 */
static void
pay_for_sweep(IndexSweep *sweep)
{
	charge_pages(&sweep->bytes_read, VacuumCostPageHit);
	charge_pages(&sweep->bytes_written, VacuumCostPageDirty);
}

/*
 * VACUUM cannot recover or rebuild a pool itself: other sessions ignore its snapshot, so the rows
 * that it read could lose their toasted values.
 */
static void
await_recovery(IndexHandle *handle, Relation index)
{
	for (int waited = 0; waited < RECOVERY_WAIT_MS && IsUnderPostmaster &&
						 trust_examine(handle, index) == VERDICT_RECOVER;
		 waited += RECOVERY_POLL_MS)
	{
		make_ready_by_worker(handle, index);
		if (!handle_is_current(handle))
			shared_nap(RECOVERY_POLL_MS);
	}
}

/*
 * A writer that finds the pool clean queues for the maintenance lock, and would wait for all our
 * work.  So we make the pool writable first, and then join the end of that queue.
 */
static void
lock_behind_writers(IndexHandle *handle, Relation index)
{
	make_writable(handle, index);
	maintenance_lock(index);
}

/* Returns false if the pool is not ready. */
static bool
sweep_pool(IndexHandle *handle, Relation index, Vacuum *vacuum)
{
	XLogRecPtr flushed;

	/* Rows may be dead by a commit that is not yet durable, and a crash would revive them. */
	flushed = RelationIsPermanent(index) ? wal_barrier() : InvalidXLogRecPtr;

	/* make_writable() may have advanced the generation, which makes our own handle stale too. */
	if (!make_writable(handle, index) || trust_require(handle, index) != VERDICT_READY)
		return false;
	handle_begin(handle, index);
	handle_note_write(handle);
	ghost_ring_raise_watermark(&handle->pool, flushed);
	old_snapshot_note_removal(handle->tag);
	handle_end(handle, index, handle->method->ops->sweep(&handle->index, &vacuum->sweep));
	return true;
}

/*
 * A concurrent build asks in this way which rows the index has, and checks the uniqueness of the
 * others as it inserts them.  A rebuild checks nothing, so after one it must be told of no row.
 */
static bool
would_hide_duplicates(IndexHandle *handle, const IndexVacuumInfo *info)
{
	bool is_concurrent_build = info->report_progress;

	return is_concurrent_build && info->index->rd_index->indisunique &&
		   trust_require_afresh(handle, info->index) == VERDICT_READY &&
		   pool_header(&handle->pool)->live.opened_by == OPENED_BY_REBUILD;
}

IndexBulkDeleteResult *
adapter_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
					IndexBulkDeleteCallback is_dead, void *dead_rows)
{
	Relation index = info->index;
	IndexHandle *handle = handle_get(index);
	Vacuum vacuum = {.sweep = {.is_doomed = row_is_dead, .pace = pay_for_sweep},
					 .is_dead = is_dead,
					 .dead_rows = dead_rows};

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	await_recovery(handle, index);
	lock_behind_writers(handle, index);
	stats->estimated_count =
		!would_hide_duplicates(handle, info) && !sweep_pool(handle, index, &vacuum);
	if (stats->estimated_count)
	{
		/* A rebuild will not see the dead rows, but this pool must never come back. */
		ereport(LOG, errmsg("pmaccel will rebuild index \"%s\": %s", RelationGetRelationName(index),
							handle->pool.fault));
		trust_revoke(handle, index);
		launcher_request_visit(false);
	}
	maintenance_unlock(index);
	pay_for_sweep(&vacuum.sweep);
	scan_hold_await(handle);

	/* A check for duplicates may have copied a swept entry, and be about to look at its row. */
	if (index->rd_index->indisunique)
		shared_drain(handle->tag);

	stats->num_pages = RelationGetNumberOfBlocks(index);
	stats->num_index_tuples = (double) vacuum.sweep.kept;
	stats->tuples_removed += (double) vacuum.sweep.removed;
	return stats;
}

/* This gets the work done on temporary tables, and on a server that has no worker to spare. */
static void
tidy_if_due(Relation index)
{
	IndexHandle *handle = handle_get(index);

	if (trust_examine(handle, index) != VERDICT_READY || !tidy_is_due(handle))
		return;
	lock_behind_writers(handle, index);
	if (make_writable(handle, index))
		tidy_fully(handle, index);
	maintenance_unlock(index);
}

IndexBulkDeleteResult *
adapter_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	if (!info->analyze_only && method_of(info->index)->ops->tidy != NULL)
		tidy_if_due(info->index);

	/* Entries added or moved during the sweep may have been counted too. */
	if (stats != NULL && !info->estimated_count && stats->num_index_tuples > info->num_heap_tuples)
		stats->num_index_tuples = info->num_heap_tuples;
	return stats;
}
