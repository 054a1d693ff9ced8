/*
 * The worker that the launcher sends to a database.  It does for each pool what that needs, and
 * exits.  On a standby it stays, and follows the logs, for as long as replay goes on.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlogrecovery.h"
#include "catalog/pg_am.h"
#include "commands/extension.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "am/pools/run.h"
#include "am/workers/upkeep.h"
#include "common/worker_requests.h"

/* On a standby: the pause between two rounds, which is longer by a little for each index. */
#define FOLLOW_PAUSE_MS 20
#define INDEXES_PER_MS 5

/* How often it looks for new indexes, and how long it waits for more WAL before it leaves. */
#define RELIST_MS 1000
#define LINGER_MS 5000

void (*database_visit_hook)(void);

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
	return RecoveryInProgress() || !is_open(path, &header) || worker_is_wanted(&header);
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

static List *
find_indexes(void)
{
	List *indexes = NIL;

	StartTransactionCommand();
	worker_answer_to_owner();
	if (OidIsValid(get_extension_oid("pmaccel", true)))
		indexes = list_indexes();
	CommitTransactionCommand();
	return indexes;
}

static VisitOutcome
serve_stage(Relation index)
{
	return upkeep_serve(index, stage);
}

/* Returns false if the work on some index failed. */
static bool
serve_all(const List *all)
{
	List *indexes = list_copy(all);
	bool succeeded = true;
	ListCell *cell;

	for (stage = 0; stage < STAGE_NONE; stage++)
		foreach(cell, indexes)
		{
			VisitOutcome outcome = worker_visit(lfirst_oid(cell), serve_stage);

			if (outcome == VISIT_LOCKED_OUT || outcome == VISIT_FAILED)
				launcher_request_visit(outcome == VISIT_FAILED);
			succeeded &= outcome != VISIT_FAILED;
			if (outcome != VISIT_UNFINISHED)
				indexes = foreach_delete_current(indexes, cell);
		}
	list_free(indexes);
	return succeeded;
}

/* After a failure we leave, so that the launcher's pauses keep it from filling the server's log. */
static void
serve_while_replay_goes_on(void)
{
	TimestampTz listed = GetCurrentTimestamp();
	TimestampTz advanced = listed;
	XLogRecPtr replayed = GetXLogReplayRecPtr(NULL);
	List *indexes = find_indexes();
	bool goes_on = serve_all(indexes);

	while (goes_on && indexes != NIL && RecoveryInProgress() && !shared->databases_wait &&
		   !ConfigReloadPending &&
		   !TimestampDifferenceExceeds(advanced, GetCurrentTimestamp(), LINGER_MS))
	{
		XLogRecPtr before = replayed;
		TimestampTz now;

		shared_nap(FOLLOW_PAUSE_MS + list_length(indexes) / INDEXES_PER_MS);
		now = GetCurrentTimestamp();
		replayed = GetXLogReplayRecPtr(NULL);
		if (replayed != before)
			advanced = now;
		if (TimestampDifferenceExceeds(listed, now, RELIST_MS))
		{
			list_free(indexes);
			indexes = find_indexes();
			listed = now;
		}
		else if (replayed == before)
			continue;
		goes_on = serve_all(indexes);
	}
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
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	worker_connect(DatumGetObjectId(database));
	before_shmem_exit(ask_again_if_cut_short, 0);
	worker_enlist();

	StartTransactionCommand();
	pool_directory_list(remove_if_abandoned, NULL);
	CommitTransactionCommand();
	serve_while_replay_goes_on();
	if (database_visit_hook != NULL)
		database_visit_hook();
	finished = true;
}
