/*
 * A worker's visit to one database: it opens, recovers, rebuilds or cleans each pool that needs it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "commands/extension.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/heap_reader.h"
#include "am/insert.h"
#include "am/launcher.h"
#include "am/readiness.h"
#include "am/run.h"
#include "am/trust.h"
#include "am/upkeep.h"

/* Quick work comes first, so that it does not wait behind a rebuild. */
typedef enum Stage
{
	STAGE_OPEN,
	STAGE_REBUILD,
	STAGE_CLEAN
} Stage;

static bool finished;

PGDLLEXPORT void pmaccel_worker_main(Datum database);

static bool
is_our_method(Oid method)
{
	HeapTuple row = method < FirstNormalObjectId ? NULL : SearchSysCache1(AMOID, method);
	bool ours;

	if (row == NULL)
		return false;
	ours = GetIndexAmRoutine(((Form_pg_am) GETSTRUCT(row))->amhandler)->aminsert == adapter_insert;
	ReleaseSysCache(row);
	return ours;
}

static bool
is_open(const char *path, PoolHeader *header)
{
	return pool_file_peek(path, header) && header->live.run == this_run.id;
}

/* A look at the file spares locking and mapping the many indexes that need nothing. */
static bool
may_need_work(Form_pg_class index)
{
	PoolName name = {OidIsValid(index->reltablespace) ? index->reltablespace : MyDatabaseTableSpace,
					 MyDatabaseId, index->relfilenode, false};
	char path[MAXPGPATH];
	PoolHeader header;

	pool_file_path(&name, path);
	return !is_open(path, &header) || trust_wants_cleaning(&header);
}

static List *
list_indexes(void)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *indexes = NIL;
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(row);

		if (form->relkind == RELKIND_INDEX && form->relpersistence != RELPERSISTENCE_TEMP &&
			is_our_method(form->relam) && may_need_work(form))
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			indexes = lappend_oid(indexes, form->oid);
			MemoryContextSwitchTo(caller);
		}
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return indexes;
}

/* These return true if the index needs a later stage. */
static bool
serve_open_index(Relation index, Stage stage)
{
	IndexHandle *handle = handle_get(index);
	Verdict verdict = trust_examine(handle, index);

	if (verdict == VERDICT_REBUILD && stage == STAGE_OPEN)
		return true;
	if (verdict != VERDICT_READY)
	{
		/* Whoever has the lock is making it ready, but may be cancelled. */
		if (!upkeep_try_lock(index))
		{
			launcher_request_visit(false);
			return false;
		}
		make_ready(handle, index);
		upkeep_unlock(index);

		/* Cached plans were made without the index. */
		CacheInvalidateRelcacheByRelid(index->rd_index->indrelid);
	}
	if (stage == STAGE_CLEAN)
		make_clean(handle, index);
	return handle_is_current(handle) && trust_wants_cleaning(pool_header(&handle->pool));
}

static bool
serve_index(Oid index_oid, Stage stage)
{
	Oid table = IndexGetRelation(index_oid, true);
	bool unfinished = false;
	Relation index;

	if (!OidIsValid(table))
		return false;
	if (!ConditionalLockRelationOid(table, AccessShareLock) ||
		!ConditionalLockRelationOid(index_oid, AccessShareLock))
	{
		launcher_request_visit(false);
		return false;
	}
	index = try_relation_open(index_oid, NoLock);
	if (index == NULL)
		return false;
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("pmaccel: index %s", RelationGetRelationName(index)));
	if (index->rd_index->indisready)
		unfinished = serve_open_index(index, stage);
	relation_close(index, NoLock);
	return unfinished;
}

/* One index's error must not keep the others waiting. */
static bool
serve_in_transaction(Oid index, Stage stage)
{
	volatile bool unfinished = false;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PG_TRY();
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		unfinished = serve_index(index, stage);
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
		launcher_request_visit(true);
	}
	PG_END_TRY();
	return unfinished;
}

static bool
storage_is_listed(const PoolName *name, Snapshot snapshot)
{
	Oid tablespace = name->tablespace == MyDatabaseTableSpace ? InvalidOid : name->tablespace;
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	bool listed;

	ScanKeyInit(&keys[0], Anum_pg_class_reltablespace, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(tablespace));
	ScanKeyInit(&keys[1], Anum_pg_class_relfilenode, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(name->file));
	scan = systable_beginscan(catalog, ClassTblspcRelfilenodeIndexId, true, snapshot,
							  lengthof(keys), keys);
	listed = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return listed;
}

/*
 * The server never removes the storage that a transaction had made when a crash ended it, so the
 * launcher's sweep keeps its pool.  The dirty snapshot sees that of a prepared transaction.
 */
static void
remove_if_abandoned(const PoolName *name, const char *path, void *unused)
{
	SnapshotData dirty;

	InitDirtySnapshot(dirty);
	if (name != NULL && name->database == MyDatabaseId && !is_open(path, &(PoolHeader){0}) &&
		!storage_is_listed(name, NULL) && !storage_is_listed(name, &dirty))
		pool_file_remove(name);
}

static void
ask_again_if_cut_short(int code, Datum unused)
{
	if (finished)
		return;
	LWLockReleaseAll();
	launcher_request_visit(true);
}

void
pmaccel_worker_main(Datum database)
{
	List *indexes = NIL;
	ListCell *cell;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	before_shmem_exit(ask_again_if_cut_short, 0);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	heap_reader_yields = true;

	StartTransactionCommand();
	pool_directory_list(remove_if_abandoned, NULL);
	if (OidIsValid(get_extension_oid("pmaccel", true)))
		indexes = list_indexes();
	CommitTransactionCommand();

	for (Stage stage = STAGE_OPEN; stage <= STAGE_CLEAN; stage++)
		foreach(cell, indexes)
			if (!serve_in_transaction(lfirst_oid(cell), stage))
				indexes = foreach_delete_current(indexes, cell);
	finished = true;
}
