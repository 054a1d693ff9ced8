/*
 * Index-only scans on a standby; see replay_guard.h.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/visibilitymap.h"

#include "am/log/metapage.h"
#include "am/repair/readiness.h"
#include "am/replay_guard.h"

/* It takes no lock, since the count is one aligned word, and only ever grows. */
uint64
replay_guard_releases(ReplayGuard *guard, Relation index)
{
	if (!BufferIsValid(guard->metapage))
		guard->metapage = ReadBuffer(index, LOG_METAPAGE);
	pg_read_barrier();
	return ((const volatile LogState *) metapage_state(guard->metapage))->releases;
}

void
replay_guard_renew(ReplayGuard *guard, IndexHandle *handle, Relation index)
{
	if (replay_guard_releases(guard, index) == guard->releases)
		return;
	make_current(handle, index);
	guard->is_needed = handle->mode == MODE_FOLLOWING;
	guard->releases = handle->releases_followed;
}

bool
replay_guard_passes(ReplayGuard *guard, IndexScanDesc scan, RowId row)
{
	ItemPointerData tid;

	if (VM_ALL_VISIBLE(scan->heapRelation, row_block(row), &guard->visibility_map) &&
		replay_guard_releases(guard, scan->indexRelation) == guard->releases)
		return true;
	row_to_tid(row, &tid);
	return table_index_fetch_tuple_check(scan->heapRelation, &tid, scan->xs_snapshot, NULL);
}
