/*
 * The launcher starts once the server accepts writes.  It sends a worker to each database that it
 * has not seen before, and to any that asks for one or has an idle, dirty pool.  It also removes
 * the pools of indexes that are gone.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "am/launcher.h"
#include "am/settings.h"
#include "am/trust.h"

#define ROUND_MS 1000
#define SWEEP_INTERVAL_MS 5000
#define FIRST_RETRY_MS (ROUND_MS / 2)
#define MAX_RETRY_MS 60000
#define RESTART_SECONDS 1

/* So that one long rebuild does not hold up all other databases. */
#define MAX_WORKERS 2

typedef struct Database
{
	Oid oid;
	bool listed; /* by the latest look at pg_database */
	bool wanted;
	bool failed; /* the latest visit did */
	int retry_ms;
	TimestampTz not_before; /* also its place in the queue for a worker */
	BackgroundWorkerHandle *worker;
} Database;

static HTAB *databases;
static int worker_count;
static bool all_wanted; /* there were more requests than could be listed */
static TimestampTz next_sweep;

PGDLLEXPORT void pmaccel_launcher_main(Datum unused);

BackgroundWorker
describe_process(const char *name, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pmaccel",
	};

	strlcpy(worker.bgw_name, name, BGW_MAXLEN);
	strlcpy(worker.bgw_type, name, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

void
launcher_init(void)
{
	BackgroundWorker launcher = describe_process("pmaccel launcher", "pmaccel_launcher_main");

	launcher.bgw_restart_time = RESTART_SECONDS;
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

static LWLock *
lock_requests(void)
{
	LWLock *lock = shared_lock(LOCK_GLOBAL, LOCK_VISIT_REQUESTS);

	LWLockAcquire(lock, LW_EXCLUSIVE);
	return lock;
}

void
launcher_request_visit(bool after_failure)
{
	LWLock *lock = lock_requests();
	int at = 0;

	while (at < shared->request_count && shared->requests[at].database != MyDatabaseId)
		at++;
	if (at < shared->request_count)
		shared->requests[at].after_failure |= after_failure;
	else if (at < MAX_VISIT_REQUESTS)
		shared->requests[shared->request_count++] = (VisitRequest){MyDatabaseId, after_failure};
	else
		shared->requests_overflowed = true;
	LWLockRelease(lock);
}

static Database *
find_database(Oid oid)
{
	return hash_search(databases, &oid, HASH_FIND, NULL);
}

static void
take_requests(void)
{
	LWLock *lock = lock_requests();

	all_wanted |= shared->requests_overflowed;
	for (int i = 0; i < shared->request_count; i++)
	{
		Database *database = find_database(shared->requests[i].database);

		if (database == NULL)
			continue;
		database->wanted = true;
		database->failed |= shared->requests[i].after_failure;
	}
	shared->request_count = 0;
	shared->requests_overflowed = false;
	LWLockRelease(lock);
}

static void
list_databases(void)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(row);
		Database *database;
		bool found;

		if (!form->datallowconn || database_is_invalid_form(form))
			continue;
		database = hash_search(databases, &form->oid, HASH_ENTER, &found);
		if (!found)
			*database = (Database){.oid = form->oid, .wanted = true, .retry_ms = FIRST_RETRY_MS};
		database->listed = true;
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
sweep_file(const PoolName *name, const char *path, void *unused)
{
	Database *database;
	PoolHeader header;

	if (name == NULL)
		return;
	database = find_database(name->database);

	/* An orphan may be the old pool of an index that has moved, and now needs a new one. */
	if ((pool_file_remove_if_orphaned(name) ||
		 (pool_file_peek(path, &header) && trust_wants_worker(&header))) &&
		database != NULL)
		database->wanted = true;
}

bool
database_is_claimed(Oid oid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, oid, 0);
	if (LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

/* Returns false if max_worker_processes has no room. */
static bool
start_worker(Database *database)
{
	BackgroundWorker worker = describe_process("pmaccel worker", "pmaccel_worker_main");
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	worker.bgw_main_arg = ObjectIdGetDatum(database->oid);
	worker.bgw_notify_pid = MyProcPid;
	shared->launcher_has_workers = RegisterDynamicBackgroundWorker(&worker, &database->worker);
	MemoryContextSwitchTo(caller);
	if (database->worker == NULL)
		return false;
	database->wanted = false;
	database->failed = false;
	worker_count++;
	return true;
}

static void
watch_worker(Database *database, TimestampTz now)
{
	pid_t pid;

	if (GetBackgroundWorkerPid(database->worker, &pid) != BGWH_STOPPED)
		return;
	pfree(database->worker);
	database->worker = NULL;
	worker_count--;

	/* The worker's last word may have come since this round began. */
	take_requests();
	database->retry_ms =
		database->failed ? Min(2 * database->retry_ms, MAX_RETRY_MS) : FIRST_RETRY_MS;
	database->not_before = TimestampTzPlusMilliseconds(now, database->retry_ms);
}

/* A worker that is ended asks for another visit, which comes once the command is over. */
static void
end_workers_in_the_way(void)
{
	for (int i = 0; i < shared->backend_count; i++)
	{
		const PGPROC *process = GetPGProcByNumber(i);
		int pid = process->pid;

		if (shared->backends[i].is_pool_worker && database_is_claimed(process->databaseId) &&
			pid != 0 && shared->backends[i].is_pool_worker && process->pid == pid)
			kill(pid, SIGTERM);
	}
}

/* Of the databases that want a worker, the one whose last visit is longest ago. */
static Database *
next_in_queue(TimestampTz now)
{
	HASH_SEQ_STATUS position;
	Database *database;
	Database *next = NULL;

	hash_seq_init(&position, databases);
	while ((database = hash_seq_search(&position)) != NULL)
		if (database->worker == NULL && database->wanted && now >= database->not_before &&
			(next == NULL || database->not_before < next->not_before) &&
			!database_is_claimed(database->oid))
			next = database;
	return next;
}

static void
tend_databases(TimestampTz now)
{
	HASH_SEQ_STATUS position;
	Database *database;

	end_workers_in_the_way();
	hash_seq_init(&position, databases);
	while ((database = hash_seq_search(&position)) != NULL)
	{
		if (database->worker != NULL)
			watch_worker(database, now);
		if (database->worker == NULL && !database->listed)
		{
			hash_search(databases, &database->oid, HASH_REMOVE, NULL);
			next_sweep = now;
			continue;
		}
		database->listed = false;
	}
	hash_seq_init(&position, databases);
	while ((database = hash_seq_search(&position)) != NULL)
		database->wanted |= all_wanted;
	all_wanted = false;
	while (worker_count < MAX_WORKERS && (database = next_in_queue(now)) != NULL)
		if (!start_worker(database))
			break;
}

/* A sweep is what finds idle pools, so there are at least two in each pmaccel.clean_after. */
static int64
sweep_interval_ms(void)
{
	int64 clean_after_ms = setting_clean_after * (int64) 1000;

	return clean_after_ms > 0 ? Min(clean_after_ms / 2, SWEEP_INTERVAL_MS) : SWEEP_INTERVAL_MS;
}

static void
run_round(void)
{
	TimestampTz now = GetCurrentTimestamp();

	StartTransactionCommand();
	list_databases();
	if (now >= next_sweep && pool_directory_is_usable())
	{
		pool_directory_list(sweep_file, NULL);
		next_sweep = TimestampTzPlusMilliseconds(now, sweep_interval_ms());
	}
	take_requests();
	tend_databases(now);
	CommitTransactionCommand();
}

void
pmaccel_launcher_main(Datum unused)
{
	HASHCTL layout = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	databases = hash_create("pmaccel databases", 16, &layout, HASH_ELEM | HASH_BLOBS);
	for (;;)
	{
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			next_sweep = 0;
		}
		run_round();
		shared_nap(ROUND_MS);
	}
}
