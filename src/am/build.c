/*
 * PostgreSQL's callbacks for building an index: CREATE INDEX, REINDEX, TRUNCATE, and every command
 * that rewrites a table.  They begin the log, and leave its base and the pool to build_pool().
 */
#include "postgres.h"

#include "access/tableam.h"

#include "am/build.h"
#include "am/log/batch.h"
#include "am/log/metapage.h"
#include "am/owner/creator_path.h"
#include "am/repair/draft.h"
#include "common/compat.h"

IndexBuildResult *
adapter_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc0(sizeof(IndexBuildResult));

	log_batches_drop(index);
	log_create(index, MAIN_FORKNUM, creator_path_for_build(index));

	/* pg_upgrade brings the table's rows and the index's log later, and may run without the library
	 * preloaded. */
	if (IsBinaryUpgrade)
		return result;
	if (heap->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("access method \"%s\" supports only heap tables", method_of(index)->name));

	/* An upsert that waits for this build must expect the index; see partition_scout.c. */
	if (info->ii_Unique && !UNIQUE_INDEXES_ARE_FIRST_CLASS)
		shared_advance_generation(handle_get(index)->tag);
	*result = build_pool(handle_get(index), heap, index, info);
	return result;
}

/* After a crash an unlogged index starts from this empty log. */
void
adapter_build_empty(Relation index)
{
	log_create(index, INIT_FORKNUM, metapage_search_path(index));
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
