/*
 * What the database worker, the index worker and the tidier share: connecting, visiting one index
 * in a transaction, and giving way to commands.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_database.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "am/pools/maintenance_lock.h"
#include "am/repair/repair.h"
#include "am/repair/tidy.h"
#include "am/workers/worker.h"

/* How often long work looks for a command that waits for it. */
#define GIVE_WAY_INTERVAL_MS 10

/* After this many attempts in a row were dropped, the next runs to its end, and commands wait. */
#define MAX_SETBACKS 3

/* The index on which long work is under way. */
static Relation work_index;
static uint32 work_tag;
static TimestampTz last_look;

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
	if (HAS_TRANSACTION_TIMEOUT)
		SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	StartTransactionCommand();
	worker_answer_to_owner();
	CommitTransactionCommand();
}

static void
leave_pool_workers(int code, Datum unused)
{
	shared->backends[MyProcNumber].is_pool_worker = false;
}

void
worker_enlist(void)
{
	before_shmem_exit(leave_pool_workers, 0);
	shared->backends[MyProcNumber].is_pool_worker = true;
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
	long_work_hook = NULL;
	pgstat_report_activity(STATE_IDLE, NULL);
	return outcome;
}

/* Not LockHasWaitersRelation(), which crashes on a lock that was taken by the fast path. */
static bool
command_waits_for(Oid relation)
{
	bool waits = false;
	LockData *all;
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation);
	if (LockWaiterCount(&tag) == 0)
		return false;
	all = GetLockStatusData();
	for (int i = 0; i < all->nelements; i++)
		waits |= all->locks[i].waitLockMode == AccessExclusiveLock &&
				 memcmp(&all->locks[i].locktag, &tag, sizeof(tag)) == 0;
	pfree(all->locks);
	pfree(all);
	return waits;
}

/*
 * DDL that waits for our AccessShareLock blocks every query behind it, so we drop the work.  That
 * gains nothing while a backend waits for us, since the backend has locked the table as well.
 */
static void
give_way_to_commands(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!TimestampDifferenceExceeds(last_look, now, GIVE_WAY_INTERVAL_MS))
		return;
	last_look = now;
	if (*shared_setbacks(work_tag) >= MAX_SETBACKS ||
		!(command_waits_for(work_index->rd_index->indrelid) ||
		  command_waits_for(RelationGetRelid(work_index))) ||
		maintenance_is_awaited(work_index))
		return;
	atomic_fetch_add(shared_setbacks(work_tag), 1);
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("putting off work on index \"%s\", because a command waits for it",
				   RelationGetRelationName(work_index)));
}

/* After an error, worker_visit() removes the hook. */
static void
run_long_work(Relation index, void (*work)(IndexHandle *handle, Relation index))
{
	IndexHandle *handle = handle_get(index);

	work_index = index;
	work_tag = handle->tag;
	last_look = GetCurrentTimestamp();
	long_work_hook = give_way_to_commands;
	work(handle, index);
	long_work_hook = NULL;
	*shared_setbacks(handle->tag) = 0;
}

void
worker_repair(Relation index)
{
	run_long_work(index, repair_here);

	/* Cached plans were made without the index. */
	CacheInvalidateRelcacheByRelid(index->rd_index->indrelid);
}

void
worker_tidy(Relation index)
{
	run_long_work(index, tidy_fully);
}
