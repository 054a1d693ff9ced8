/*
 * The worker that the launcher sends to a database.  It opens, recovers, rebuilds, cleans or tidies
 * each pool that needs it, and exits.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/extension.h"
#include "storage/ipc.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/pools/maintenance_lock.h"
#include "am/pools/run.h"
#include "am/pools/trust.h"
#include "am/repair/readiness.h"
#include "am/repair/tidy.h"
#include "am/workers/worker.h"
#include "common/worker_requests.h"

/* How long to wait for a backend to release the maintenance lock, before the next visit. */
#define LOCK_WAIT_MS 200
#define LOCK_POLL_MS 2

/* Each stage is done for all indexes before the next, so that urgent and quick work comes first. */
typedef enum Stage
{
	STAGE_OPEN,
	STAGE_REBUILD,
	STAGE_CLEAN,
	STAGE_TIDY,
	STAGE_NONE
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
	ours = method_of_routine(GetIndexAmRoutine(((Form_pg_am) GETSTRUCT(row))->amhandler)) != NULL;
	ReleaseSysCache(row);
	return ours;
}

/* Has this run of the server already found the pool ready? */
static bool
is_open(const char *path, PoolHeader *header)
{
	return pool_file_peek(path, header) && header->live.run == this_run.id;
}

/*
 * Reads only the file's header, which spares locking and mapping the many indexes that need
 * nothing.
 */
static bool
may_need_work(Form_pg_class index)
{
	PoolName name = {OidIsValid(index->reltablespace) ? index->reltablespace : MyDatabaseTableSpace,
					 MyDatabaseId, index->relfilenode, false};
	char path[MAXPGPATH];
	PoolHeader header;

	pool_file_path(&name, path);
	return !is_open(path, &header) || trust_wants_worker(&header);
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

/*
 * Once the index is reserved, backends hold its lock only briefly, unless one of them is a VACUUM
 * or a check.  We poll, since waiting for the lock would have autovacuum cancelled.
 */
static bool
reserve_and_lock(Relation index)
{
	if (!maintenance_reserve(index, false))
		return false;
	for (int waited = 0; waited < LOCK_WAIT_MS; waited += LOCK_POLL_MS)
	{
		if (maintenance_try_lock(index))
			return true;
		shared_nap(LOCK_POLL_MS);
	}
	return false;
}

static Stage
stage_needed(IndexHandle *handle, Relation index)
{
	Verdict verdict = trust_require(handle, index);

	if (verdict != VERDICT_READY)
		return verdict == VERDICT_RECOVER ? STAGE_OPEN : STAGE_REBUILD;
	if (tidy_is_due(handle))
		return STAGE_TIDY;
	return trust_wants_cleaning(pool_header(&handle->pool)) ? STAGE_CLEAN : STAGE_NONE;
}

static void
run_stage(IndexHandle *handle, Relation index, Stage needed)
{
	if (needed <= STAGE_REBUILD)
	{
		worker_repair(index);
		return;
	}
	if (needed == STAGE_TIDY)
		make_writable(handle, index);
	if (needed == STAGE_TIDY || handle->method->ops->tidies_when_idle)
		worker_tidy(index);
	make_clean(handle, index);
}

/* The visit is unfinished if the index may need a later stage. */
static VisitOutcome
serve_stage(Relation index)
{
	IndexHandle *handle = handle_get(index);
	Stage needed = stage_needed(handle, index);

	if (needed <= stage)
	{
		if (!reserve_and_lock(index))
			return VISIT_LOCKED_OUT;
		run_stage(handle, index, needed);
		maintenance_unlock(index);
		needed = stage_needed(handle, index);
	}
	return needed == STAGE_NONE ? VISIT_DONE : VISIT_UNFINISHED;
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
 * If a crash ends a transaction that has created an index, PostgreSQL never removes that index's
 * file.  The launcher goes by that file, and so keeps the pool.  We can see that pg_class has no
 * such index.  The dirty snapshot finds the index of a running or prepared transaction.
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

/*
 * The worker was terminated or met a FATAL error.  It may hold LWLocks, which nothing has released
 * yet.
 */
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

	worker_connect(DatumGetObjectId(database));
	before_shmem_exit(ask_again_if_cut_short, 0);
	worker_enlist();

	StartTransactionCommand();
	pool_directory_list(remove_if_abandoned, NULL);
	if (OidIsValid(get_extension_oid("pmaccel", true)))
		indexes = list_indexes();
	CommitTransactionCommand();

	for (stage = STAGE_OPEN; stage < STAGE_NONE; stage++)
		foreach(cell, indexes)
			if (!needs_later_stage(lfirst_oid(cell)))
				indexes = foreach_delete_current(indexes, cell);
	finished = true;
}
