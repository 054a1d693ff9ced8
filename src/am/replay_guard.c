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
static bool
no_release_has_come(const ReplayGuard *guard)
{
	pg_read_barrier();
	return ((const volatile LogState *) metapage_state(guard->metapage))->releases ==
		   guard->releases;
}

void
replay_guard_renew(ReplayGuard *guard, IndexHandle *handle, Relation index)
{
	if (no_release_has_come(guard))
		return;
	make_current(handle, index);
	guard->is_needed = handle->mode == MODE_FOLLOWING;
	guard->releases = handle->releases_followed;
}

bool
replay_guard_passes(ReplayGuard *guard, IndexScanDesc scan, RowId row)
{
	ItemPointerData tid;

	if (!BufferIsValid(guard->metapage))
		guard->metapage = ReadBuffer(scan->indexRelation, LOG_METAPAGE);
	if (VM_ALL_VISIBLE(scan->heapRelation, row_block(row), &guard->visibility_map) &&
		no_release_has_come(guard))
		return true;
	row_to_tid(row, &tid);
	return table_index_fetch_tuple_check(scan->heapRelation, &tid, scan->xs_snapshot, NULL);
}
