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
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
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
#include "am/settings.h"
#include "am/trust.h"
#include "am/upkeep.h"
#include "am/worker.h"

/* Quick work comes first, so that it does not wait behind a rebuild. */
typedef enum Stage
{
	STAGE_OPEN,
	STAGE_REBUILD,
	STAGE_CLEAN
} Stage;

static Stage stage;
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

VisitOutcome
worker_tidy(IndexHandle *handle, Relation index)
{
	if (!upkeep_try_lock(index))
		return VISIT_LOCKED_OUT;
	if (handle->method->ops->tidy != NULL && trust_examine(handle, index) == VERDICT_READY &&
		pool_header(&handle->pool)->live.writable)
	{
		handle_begin(handle, index);
		pool_choose_flusher(&handle->pool, setting_always_flush);
		handle_end(handle, index, handle->method->ops->tidy(&handle->index));
	}
	upkeep_unlock(index);
	return VISIT_DONE;
}

/* The visit is unfinished if the index needs a later stage. */
static VisitOutcome
serve_stage(Relation index)
{
	IndexHandle *handle = handle_get(index);
	Verdict verdict = trust_examine(handle, index);

	if (verdict == VERDICT_REBUILD && stage == STAGE_OPEN)
		return VISIT_UNFINISHED;
	if (verdict != VERDICT_READY)
	{
		/* Whoever has the lock is making it ready, but may be cancelled. */
		if (!upkeep_try_lock(index))
			return VISIT_LOCKED_OUT;
		make_ready(handle, index);
		upkeep_unlock(index);

		/* Cached plans were made without the index. */
		CacheInvalidateRelcacheByRelid(index->rd_index->indrelid);
	}
	if (stage == STAGE_CLEAN)
	{
		if (handle->method->ops->tidies_when_idle)
			worker_tidy(handle, index);
		make_clean(handle, index);
	}
	return handle_is_current(handle) && trust_wants_cleaning(pool_header(&handle->pool))
			   ? VISIT_UNFINISHED
			   : VISIT_DONE;
}

static VisitOutcome
open_and_serve(Oid index_oid, VisitOutcome (*serve)(Relation index))
{
	Oid table = IndexGetRelation(index_oid, true);
	VisitOutcome outcome = VISIT_DONE;
	Relation index;

	if (!OidIsValid(table))
		return VISIT_DONE;
	if (!ConditionalLockRelationOid(table, AccessShareLock) ||
		!ConditionalLockRelationOid(index_oid, AccessShareLock))
		return VISIT_LOCKED_OUT;
	index = try_relation_open(index_oid, NoLock);
	if (index == NULL)
		return VISIT_DONE;
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("pmaccel: index %s", RelationGetRelationName(index)));
	if (index->rd_rel->relkind == RELKIND_INDEX && method_of(index) != NULL &&
		index->rd_index->indisready)
		outcome = serve(index);
	relation_close(index, NoLock);
	return outcome;
}

/* One index's error must not keep the others waiting. */
VisitOutcome
worker_visit(Oid index, VisitOutcome (*serve)(Relation index))
{
	volatile VisitOutcome outcome = VISIT_FAILED;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PG_TRY();
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		outcome = open_and_serve(index, serve);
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
		outcome = VISIT_FAILED;
	}
	PG_END_TRY();
	pgstat_report_activity(STATE_IDLE, NULL);
	return outcome;
}

static bool
needs_later_stage(Oid index)
{
	VisitOutcome outcome = worker_visit(index, serve_stage);

	if (outcome == VISIT_LOCKED_OUT || outcome == VISIT_FAILED)
		launcher_request_visit(outcome == VISIT_FAILED);
	return outcome == VISIT_UNFINISHED;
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

/* DROP DATABASE WITH (FORCE) refuses to end a process of a role that its user is no member of. */
void
worker_answer_to_owner(void)
{
	HeapTuple row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));

	if (row == NULL)
		return;
	MyProc->roleId = ((Form_pg_database) GETSTRUCT(row))->datdba;
	ReleaseSysCache(row);
}

void
worker_connect(Oid database)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);

	/* As in autovacuum: the database's owner must not choose what an index's functions call. */
	SetConfigOption("search_path", "", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	StartTransactionCommand();
	worker_answer_to_owner();
	CommitTransactionCommand();
}

void
pmaccel_worker_main(Datum database)
{
	List *indexes = NIL;
	ListCell *cell;

	worker_connect(DatumGetObjectId(database));
	before_shmem_exit(ask_again_if_cut_short, 0);
	heap_reader_yields = true;

	StartTransactionCommand();
	pool_directory_list(remove_if_abandoned, NULL);
	if (OidIsValid(get_extension_oid("pmaccel", true)))
		indexes = list_indexes();
	CommitTransactionCommand();

	for (stage = STAGE_OPEN; stage <= STAGE_CLEAN; stage++)
		foreach(cell, indexes)
			if (!needs_later_stage(lfirst_oid(cell)))
				indexes = foreach_delete_current(indexes, cell);
	finished = true;
}
