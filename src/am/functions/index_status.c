/*
 * The SQL functions pmaccel_index_status() and pmaccel_log_status(), which make one row of the view
 * pmaccel_indexes.
 */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "am/log/metapage.h"
#include "am/pools/trust.h"
#include "common/settings.h"
#include "common/worker_requests.h"
#include "pmem/seal.h"

PG_FUNCTION_INFO_V1(pmaccel_index_status);
PG_FUNCTION_INFO_V1(pmaccel_log_status);

enum
{
	COLUMN_STATE,
	COLUMN_MEDIUM,
	COLUMN_POOL_PATH,
	COLUMN_POOL_BYTES,
	COLUMN_OPENED_BY,
	COLUMN_OPEN_MS,
	COLUMN_CLEAN,
	COLUMN_DETAIL,
	COLUMNS
};

enum
{
	COLUMN_LOG_BYTES,
	COLUMN_LAG_ENTRIES
};

typedef struct Row
{
	Datum values[COLUMNS];
	bool isnull[COLUMNS];
} Row;

static const char *const verdict_names[] = {
	[VERDICT_READY] = "ready",           [VERDICT_RECOVER] = "needs recovery",
	[VERDICT_REBUILD] = "needs rebuild", [VERDICT_STANDBY] = "standby",
	[VERDICT_UNKNOWN] = "unknown",       [VERDICT_JOIN] = "ready",
	[VERDICT_REINDEX] = "needs reindex",
};

static const char *const opener_names[] = {
	[OPENED_BY_BUILD] = "build",
	[OPENED_BY_CLEAN_START] = "clean start",
	[OPENED_BY_RECOVERY] = "recovery",
	[OPENED_BY_REBUILD] = "rebuild",
};

static void
set(Row *row, int column, Datum value)
{
	row->values[column] = value;
	row->isnull[column] = false;
}

static void
set_text(Row *row, int column, const char *text)
{
	set(row, column, CStringGetTextDatum(text));
}

static void
set_path(Row *row, const IndexHandle *handle)
{
	char path[MAXPGPATH];

	if (!handle->name.temporary)
		pool_file_path(&handle->name, path);
	else if (handle->temporary_file != 0)
		strlcpy(path, FilePathName(handle->temporary_file), sizeof(path));
	else
		return;
	set_text(row, COLUMN_POOL_PATH,
			 is_absolute_path(path) ? path : psprintf("%s/%s", DataDir, path));
}

static void
set_pool_facts(Row *row, const Pool *pool)
{
	const PoolHeader *header = pool_header(pool);

	set_text(row, COLUMN_MEDIUM, pool->medium == POOL_MEDIUM_PMEM ? "pmem" : "file");
	set(row, COLUMN_POOL_BYTES, Int64GetDatum((int64) header->space.size));
	set_text(row, COLUMN_OPENED_BY,
			 opener_names[use_in(header)->opened_by % lengthof(opener_names)]);
	set(row, COLUMN_OPEN_MS, Float8GetDatum(use_in(header)->open_ms));
	set(row, COLUMN_CLEAN, BoolGetDatum(seal_is_intact(header)));
}

/*
 * Looks at the file, which may have been removed since this backend mapped it.  If the pool is
 * open, we are left in an epoch on it.
 */
static Verdict
examine_and_begin(IndexHandle *handle, Relation index)
{
	Verdict verdict;

	do
	{
		handle_forget_pool(handle);
		verdict = trust_examine(handle, index);
	} while (verdict_is_open(verdict) && !handle_try_begin_open(handle, index));
	return verdict;
}

static void
describe_index(Row *row, Relation index)
{
	bool sees_paths = may_see_paths();
	IndexHandle *handle;
	Verdict verdict;

	if (RELATION_IS_OTHER_TEMP(index))
	{
		set_text(row, COLUMN_STATE, "other session");
		return;
	}
	handle = handle_get(index);
	if (sees_paths)
		set_path(row, handle);
	if (!index->rd_index->indisvalid)
	{
		set_text(row, COLUMN_STATE, "invalid");
		return;
	}
	verdict = examine_and_begin(handle, index);
	set_text(row, COLUMN_STATE, verdict_names[verdict]);
	if (verdict_is_open(verdict))
	{
		set_pool_facts(row, &handle->pool);
		if (pool_use(&handle->pool)->is_stuck)
			set_text(row, COLUMN_DETAIL,
					 "the pool cannot keep up with its log; see the server's log");
		handle_end(handle, index, POOL_OK);
		return;
	}
	if (sees_paths)
		set_text(row, COLUMN_DETAIL, handle->pool.fault);
	if (verdict != VERDICT_STANDBY)
		launcher_request_visit(false);
}

static uint64
entries_to_apply(IndexHandle *handle, Relation index, const LogState *log)
{
	uint64 applied = log->tail.end.entries;

	if (!verdict_is_open(examine_and_begin(handle, index)))
		return log_live_entries(log);
	if (handle->mode != MODE_DIRECT)
		applied = pool_claims(&handle->pool)->applied.entries;
	handle_end(handle, index, POOL_OK);
	return log->tail.end.entries - Min(applied, log->tail.end.entries);
}

static void
describe_log(Row *row, Relation index)
{
	Buffer metapage;
	LogState log;

	if (RELATION_IS_OTHER_TEMP(index) || (!RelationIsPermanent(index) && RecoveryInProgress()) ||
		RelationGetNumberOfBlocks(index) == 0)
		return;
	metapage = metapage_lock(index, BUFFER_LOCK_SHARE);
	log = *metapage_state(metapage);
	UnlockReleaseBuffer(metapage);
	if (log.magic != LOG_MAGIC)
		return;
	set(row, COLUMN_LOG_BYTES, Int64GetDatum((int64) (log.blocks - log.free_pages) * BLCKSZ));
	if (log.has_base && index->rd_index->indisvalid)
		set(row, COLUMN_LAG_ENTRIES,
			Int64GetDatum((int64) entries_to_apply(handle_get(index), index, &log)));
}

/*
 * It waits for no lock, so that the view can be read while an index is rebuilt or altered.  The row
 * is all NULL for what is no index of ours, since one may be dropped while the view is read.
 */
static Datum
make_row(FunctionCallInfo fcinfo, void (*describe)(Row *row, Relation index))
{
	Oid index_oid = PG_GETARG_OID(0);
	Row row = {0};
	TupleDesc columns;
	Relation index;

	shared_require();
	memset(row.isnull, true, sizeof(row.isnull));
	if (!ConditionalLockRelationOid(index_oid, AccessShareLock))
	{
		if (describe == describe_index)
			set_text(&row, COLUMN_STATE, "locked");
	}
	else
	{
		index = try_relation_open(index_oid, NoLock);
		if (index != NULL && index->rd_rel->relkind == RELKIND_INDEX && method_of(index) != NULL)
			describe(&row, index);
		if (index != NULL)
			relation_close(index, NoLock);
		UnlockRelationOid(index_oid, AccessShareLock);
	}
	get_call_result_type(fcinfo, NULL, &columns);
	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), row.values, row.isnull)));
}

Datum
pmaccel_index_status(PG_FUNCTION_ARGS)
{
	return make_row(fcinfo, describe_index);
}

Datum
pmaccel_log_status(PG_FUNCTION_ARGS)
{
	return make_row(fcinfo, describe_log);
}
