/*
 * The SQL function pmaccel_index_status(), which makes one row of the view pmaccel_indexes.
 */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "am/pools/trust.h"
#include "am/repair/readiness.h"
#include "common/settings.h"
#include "common/worker_requests.h"

PG_FUNCTION_INFO_V1(pmaccel_index_status);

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

typedef struct Row
{
	Datum values[COLUMNS];
	bool isnull[COLUMNS];
} Row;

static const char *const verdict_names[] = {
	[VERDICT_READY] = "ready",           [VERDICT_RECOVER] = "needs recovery",
	[VERDICT_REBUILD] = "needs rebuild", [VERDICT_STANDBY] = "standby",
	[VERDICT_UNKNOWN] = "unknown",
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
	set_text(row, COLUMN_OPENED_BY, opener_names[header->live.opened_by % lengthof(opener_names)]);
	set(row, COLUMN_OPEN_MS, Float8GetDatum(header->live.open_ms));
	set(row, COLUMN_CLEAN, BoolGetDatum(header->control.state != POOL_DIRTY));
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

	/* Look at the file, which may have been removed since this backend mapped it. */
	handle->trusted = false;
	verdict = trust_examine(handle, index);
	set_text(row, COLUMN_STATE, verdict_names[verdict]);
	if (verdict == VERDICT_READY)
	{
		handle_begin_read(handle, index);
		set_pool_facts(row, &handle->pool);
		handle_end(handle, index, POOL_OK);
		return;
	}
	if (sees_paths)
		set_text(row, COLUMN_DETAIL, handle->pool.fault);
	launcher_request_visit(false);
}

/*
 * It waits for no lock, so that the view can be read while an index is rebuilt or altered.  The row
 * is all NULL for what is no index of ours, since one may be dropped while the view is read.
 */
Datum
pmaccel_index_status(PG_FUNCTION_ARGS)
{
	Oid index_oid = PG_GETARG_OID(0);
	Row row = {0};
	TupleDesc columns;
	Relation index;

	shared_require();
	memset(row.isnull, true, sizeof(row.isnull));
	if (!ConditionalLockRelationOid(index_oid, AccessShareLock))
		set_text(&row, COLUMN_STATE, "locked");
	else
	{
		index = try_relation_open(index_oid, NoLock);
		if (index != NULL && index->rd_rel->relkind == RELKIND_INDEX && method_of(index) != NULL)
			describe_index(&row, index);
		if (index != NULL)
			relation_close(index, NoLock);
		UnlockRelationOid(index_oid, AccessShareLock);
	}
	get_call_result_type(fcinfo, NULL, &columns);
	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), row.values, row.isnull)));
}
