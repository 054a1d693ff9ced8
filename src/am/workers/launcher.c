/*
 * The launcher, a background process that the postmaster starts once the server accepts queries.
 *
 * Once a second it sends a database worker to each database that it has not seen before, or from
 * which a process has called launcher_request_visit().  Every few seconds it also surveys the pool
 * directory, to find pools that need some upkeep, and to remove those of dropped indexes.
 * It connects to no database, and so knows a pool only by its file's name and header.
 *
 * A standby gets indexes from WAL, with no word to us.  So while replay goes on, the databases that
 * have pools get a worker all the time, and at each survey one of the others gets one.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlogrecovery.h"
#include "catalog/pg_database.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "am/workers/launcher.h"
#include "am/workers/worker.h"
#include "common/settings.h"
#include "common/worker_requests.h"

#define ROUND_MS 1000
#define SURVEY_INTERVAL_MS 5000
#define FIRST_RETRY_MS (ROUND_MS / 2)
#define MAX_RETRY_MS 60000
#define RESTART_SECONDS 1

/* More than one, so that a long rebuild does not hold up all other databases. */
#define MAX_WORKERS 2

typedef struct Database
{
	Oid oid;
	bool listed;            /* pg_database had it in this round */
	bool wanted;            /* it needs a visit from a worker */
	bool failed;            /* the latest visit met an error */
	int retry_ms;           /* the pause after that visit */
	TimestampTz not_before; /* the end of that pause; the earliest is served first */
	bool has_pools;
	XLogRecPtr replayed; /* as the latest visit began; zero on a primary */
	BackgroundWorkerHandle *worker;
} Database;

static HTAB *databases;
static int worker_count;
static TimestampTz next_survey;

PGDLLEXPORT void pmaccel_launcher_main(Datum unused);

void
launcher_init(void)
{
	BackgroundWorker launcher = describe_process("pmaccel launcher", "pmaccel_launcher_main");

	launcher.bgw_restart_time = RESTART_SECONDS;
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

static Database *
find_database(Oid oid)
{
	return hash_search(databases, &oid, HASH_FIND, NULL);
}

static void
take_requests(void)
{
	VisitRequests requests = launcher_take_requests();
	HASH_SEQ_STATUS position;
	Database *database;

	for (int i = 0; i < requests.count; i++)
	{
		database = find_database(requests.items[i].database);
		if (database == NULL)
			continue;
		database->wanted = true;
		database->failed |= requests.items[i].after_failure;
	}
	if (!requests.overflowed)
		return;
	hash_seq_init(&position, databases);
	while ((database = hash_seq_search(&position)) != NULL)
		database->wanted = true;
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

/* Removes a pool whose index is gone, and notes the databases in which a pool wants a worker. */
static void
survey_file(const PoolName *name, const char *path, void *count)
{
	Database *database;
	PoolHeader header;

	if (name == NULL)
		return;
	++*(uint32 *) count;
	database = find_database(name->database);
	if (database != NULL)
		database->has_pools = true;

	/* An orphan may be the old pool of an index that has moved, and now needs a new one. */
	if ((pool_file_remove_if_orphaned(name) ||
		 (pool_file_peek(path, &header) && worker_is_wanted(&header))) &&
		database != NULL)
		database->wanted = true;
}

static XLogRecPtr
replay_position(void)
{
	return RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : InvalidXLogRecPtr;
}

/* After a promotion, every database is wanted. */
static void
follow_replay(bool is_survey)
{
	XLogRecPtr replayed = replay_position();
	HASH_SEQ_STATUS position;
	Database *database;
	Database *longest_unseen = NULL;

	hash_seq_init(&position, databases);
	while ((database = hash_seq_search(&position)) != NULL)
	{
		if (database->replayed == replayed || database->worker != NULL)
			continue;
		if (database->has_pools || XLogRecPtrIsInvalid(replayed))
			database->wanted = true;
		else if (longest_unseen == NULL || database->replayed < longest_unseen->replayed)
			longest_unseen = database;
	}
	if (is_survey && longest_unseen != NULL)
		longest_unseen->wanted = true;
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
	database->replayed = replay_position();
	shared->launcher_lacks_slot = !RegisterDynamicBackgroundWorker(&worker, &database->worker);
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

	/* The worker may have reported a failure since this round began. */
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
dispatch_workers(TimestampTz now)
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
			next_survey = now;
			continue;
		}
		database->listed = false;
	}
	while (worker_count < MAX_WORKERS && (database = next_in_queue(now)) != NULL)
		if (!start_worker(database))
			break;
	shared->databases_wait = next_in_queue(now) != NULL;
}

/* Only a survey finds idle pools, so we make at least two in each pmaccel.clean_after. */
static int64
survey_interval_ms(void)
{
	int64 clean_after_ms = setting_clean_after * (int64) 1000;

	return clean_after_ms > 0 ? Min(clean_after_ms / 2, SURVEY_INTERVAL_MS) : SURVEY_INTERVAL_MS;
}

static void
run_round(void)
{
	TimestampTz now = GetCurrentTimestamp();
	bool is_survey = now >= next_survey && pool_directory_is_usable();

	StartTransactionCommand();
	list_databases();
	if (is_survey)
	{
		uint32 count = 0;

		pool_directory_list(survey_file, &count);
		shared->pool_count = count;
		next_survey = TimestampTzPlusMilliseconds(now, survey_interval_ms());
	}
	follow_replay(is_survey);
	take_requests();
	dispatch_workers(now);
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
			next_survey = 0;
		}
		run_round();
		shared_nap(ROUND_MS);
	}
}
