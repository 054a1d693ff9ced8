/*
 * VACUUM's calls on an index, for every method.  ambulkdelete logs the deletes, has the structure
 * sweep its dead entries, and then waits for the scans that hold one of their rows. amvacuumcleanup
 * compacts the log and tidies the pool.  Neither needs a pool that is ready.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/proc.h"

#include "am/log/base.h"
#include "am/log/batch.h"
#include "am/log/entries.h"
#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/old_snapshot.h"
#include "am/pools/trust.h"
#include "am/repair/tidy.h"
#include "am/scan_hold.h"
#include "am/vacuum.h"
#include "common/compat.h"
#include "common/worker_requests.h"

typedef struct Vacuum
{
	IndexSweep sweep; /* first, so that it can be cast */
	IndexBulkDeleteCallback is_dead;
	void *dead_rows;
	Relation index;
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
 * We may sleep with the maintenance lock, since nobody needs that to use a pool that is ready.  But
 * a statement that waited for a repair may have queued behind us.  Then we hurry, and pay
 * afterwards.
 */
static void
pay_for_sweep(IndexSweep *sweep)
{
	/* A sweep reads a cold pool into large folios, and would keep them mapped; see folios.h. */
	folios_suspect(&handle_get(((Vacuum *) sweep)->index)->pool, FOLIO_PEEK);
	if (VacuumCostActive && maintenance_is_awaited(((Vacuum *) sweep)->index))
		return;
	charge_pages(&sweep->bytes_read, VacuumCostPageHit);
	charge_pages(&sweep->bytes_written, VacuumCostPageDirty);
}

/* Calls back once for each entry that the log has not deleted yet, and logs the deletes. */
static void
delete_from_log(Relation index, const Vacuum *vacuum, IndexBulkDeleteResult *stats)
{
	BulkAppend deletes = bulk_begin(index, LOG_TAIL, CHUNK_DELETES);
	uint64 removed = 0;
	LogEntries entries;
	LogState log;

	log_batches_flush(index);
	log = log_state(index);
	log_entries_begin(&entries, index, &log);
	while (log_entries_next(&entries))
	{
		ItemPointerData tid;

		row_to_tid(entries.entry.row, &tid);
		if (vacuum->is_dead(&tid, vacuum->dead_rows))
		{
			log_entries_delete(&entries, &deletes);
			removed++;
		}
	}
	log_entries_require_whole(&entries);
	log_entries_end(&entries);
	bulk_end(&deletes);
	stats->estimated_count = !log.has_base;
	stats->num_index_tuples = (double) (log_live_entries(&log) - removed);
	stats->tuples_removed += (double) removed;
}

/*
 * A pool that only follows the log learns of the deletes from there.  One that writers add to may
 * have strays, which the log cannot name, so it is swept or else closed.
 */
static void
sweep_pool(IndexHandle *handle, Relation index, Vacuum *vacuum)
{
	Verdict verdict = trust_require_afresh(handle, index);

	Assert(maintenance_lock_is_held(index));
	if (verdict == VERDICT_READY)
	{
		handle_begin(handle, index);
		handle_note_write(handle);
		old_snapshot_note_removal(handle->tag);
		handle_end_or_condemn(handle, index,
							  handle->method->ops->sweep(&handle->index, &vacuum->sweep));
		return;
	}
	if (handle->mode == MODE_JOINING)
		trust_close(handle, index);
	launcher_request_visit(false);
}

/*
 * The first mark is logged even if no delete is.  It moves the log's end, so that a crash cannot
 * bring back a pool that was sealed with its strays.  The flush also sends it to the standbys,
 * which can then sweep while we do.
 *
 * The second is logged under the maintenance lock.  So whoever makes a pool ready after we have
 * passed it by finds that mark, and sweeps.
 */
static void
release_rows(IndexHandle *handle, Relation index, Vacuum *vacuum)
{
	XLogFlush(log_append_mark(index, CHUNK_DELETES_END));
	maintenance_lock(index);
	sweep_pool(handle, index, vacuum);
	log_append_mark(index, CHUNK_RELEASE);
	maintenance_unlock(index);
}

IndexBulkDeleteResult *
adapter_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
					IndexBulkDeleteCallback is_dead, void *dead_rows)
{
	Relation index = info->index;
	IndexHandle *handle = handle_get(index);
	Vacuum vacuum = {.sweep = {.is_doomed = row_is_dead, .pace = pay_for_sweep},
					 .is_dead = is_dead,
					 .dead_rows = dead_rows,
					 .index = index};
	bool is_concurrent_build = info->report_progress && (MyProc->statusFlags & PROC_IN_VACUUM) == 0;
	bool awaits_upgrade;

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	log_begin_if_absent(index);
	awaits_upgrade = !log_state(index).has_base;
	if (awaits_upgrade)
		maintenance_lock(index);
	delete_from_log(index, &vacuum, stats);
	if (awaits_upgrade)
		maintenance_unlock(index);
	stats->num_pages = RelationGetNumberOfBlocks(index);

	/* That only asks in this way which rows the index has. */
	if (is_concurrent_build)
		return stats;
	release_rows(handle, index, &vacuum);
	pay_for_sweep(&vacuum.sweep);
	scan_hold_await(handle);

	/*
	 * A check for duplicates may have copied a swept entry, and be about to look at its row.  A
	 * scan may be about to drop one by its TID; see dead_entries.h.
	 */
	shared_drain(handle->tag);
	return stats;
}

/* This gets the work done on temporary tables, and on a server that has no worker to spare. */
static void
tidy_if_due(IndexHandle *handle, Relation index)
{
	if (trust_examine(handle, index) != VERDICT_READY || !tidy_is_due(handle))
		return;
	maintenance_lock(index);
	tidy_fully(handle, index);
	maintenance_unlock(index);
}

IndexBulkDeleteResult *
adapter_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	Relation index = info->index;
	SortOrder room;

	if (info->analyze_only)
		return stats;
	if (stats != NULL)
	{
		log_compact_if_due(index, handle_sort_order(handle_get(index), &room));
		stats->num_pages = RelationGetNumberOfBlocks(index);
		stats->pages_deleted = stats->pages_free = log_state(index).free_pages;
	}
	if (method_of(index)->ops->tidy != NULL)
		tidy_if_due(handle_get(index), index);

	/* Entries of rows that were added since the table was scanned have been counted too. */
	if (stats != NULL && !info->estimated_count && stats->num_index_tuples > info->num_heap_tuples)
		stats->num_index_tuples = info->num_heap_tuples;
	return stats;
}
