/*
 * PostgreSQL's callbacks for building an index: CREATE INDEX, REINDEX, TRUNCATE, and every command
 * that rewrites a table.  They make the metapage, and leave the pool to build_pool().
 */
#include "postgres.h"

#include "access/tableam.h"

#include "am/build.h"
#include "am/pools/metapage.h"
#include "am/repair/creator_path.h"
#include "am/repair/draft.h"

IndexBuildResult *
adapter_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc0(sizeof(IndexBuildResult));

	metapage_create(index, MAIN_FORKNUM, creator_path_for_build(index));

	/* pg_upgrade brings the table's rows later, and may run without the library preloaded. */
	if (IsBinaryUpgrade)
		return result;
	if (heap->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("access method \"%s\" supports only heap tables", method_of(index)->name));
	*result = build_pool(handle_get(index), heap, index, info);
	return result;
}

/* After a crash an unlogged index starts from this page.  Its void token forces a rebuild. */
void
adapter_build_empty(Relation index)
{
	metapage_create(index, INIT_FORKNUM, metapage_search_path(index));
}

char *
adapter_build_phase_name(int64 phase)
{
	switch (phase)
	{
		case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
			return "initializing";
		case PHASE_SCAN:
			return "scanning table";
		case PHASE_WRITE:
			return "writing pool";
		default:
			return NULL;
	}
}
