/*
 * "Snapshot too old" for scans and pmaccel_knn(); see old_snapshot.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"

#include "am/pools/handle.h"
#include "am/pools/old_snapshot.h"
#include "common/compat.h"

void
old_snapshot_note_removal(uint32 tag)
{
	if (snapshots_can_expire())
		atomic_store(&shared->removal_lsns[tag % SHARED_COUNTERS], GetXLogInsertRecPtr());
}

/*
 * Pruning removes a row and leaves its index entry, and the executor does not test the page's LSN
 * when it fetches a row for an index.  So we do, as a sequential scan would.
 */
static void
check_heap_pages(Relation index, Snapshot snapshot, const RowId *rows, uint32 count)
{
	Relation heap = table_open(index->rd_index->indrelid, NoLock);

	for (uint32 i = 0; i < count; i++)
	{
		Buffer buffer = ReadBuffer(heap, row_block(rows[i]));
		XLogRecPtr changed_at;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		changed_at = BufferGetLSNAtomic(buffer);
		UnlockReleaseBuffer(buffer);
		refuse_expired_snapshot(snapshot, heap, changed_at);
	}
	table_close(heap, NoLock);
}

void
old_snapshot_check(Relation index, Snapshot snapshot, const RowId *rows, uint32 count)
{
	if (!snapshot_has_expired(snapshot))
		return;
	refuse_expired_snapshot(
		snapshot, index,
		atomic_load(&shared->removal_lsns[handle_get(index)->tag % SHARED_COUNTERS]));
	check_heap_pages(index, snapshot, rows, count);
}
