/*
 * What the database worker, the index worker and the tidier share: connecting, visiting one index
 * in a transaction, and giving way to commands.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_database.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "am/pools/maintenance_lock.h"
#include "am/pools/run.h"
#include "am/repair/repair.h"
#include "am/repair/scrub.h"
#include "am/repair/sealing.h"
#include "am/workers/worker.h"

/* How often long work looks for a command that waits for it. */
#define GIVE_WAY_INTERVAL_MS 10

/* After this many attempts in a row were dropped, the next runs to its end, and commands wait. */
#define MAX_SETBACKS 3

/* The index on which long work is under way. */
static Relation work_index;
static uint32 work_tag;
static Courtesy work_courtesy;
static TimestampTz last_look;
static bool yields_quietly;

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
		if (!yields_quietly)
			EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
		outcome = yields_quietly ? VISIT_LOCKED_OUT : VISIT_FAILED;
	}
	PG_END_TRY();
	yields_quietly = false;
	long_work_hook = NULL;
	pgstat_report_activity(STATE_IDLE, NULL);
	return outcome;
}

/* Not LockHasWaitersRelation(), which crashes on a lock that was taken by the fast path. */
bool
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
static bool
must_give_way(void)
{
	bool command_waits = command_waits_for(work_index->rd_index->indrelid) ||
						 command_waits_for(RelationGetRelid(work_index));

	if (work_courtesy == YIELDS_TO_ALL)
		return command_waits || maintenance_is_awaited(work_index);
	return command_waits && *shared_setbacks(work_tag) < MAX_SETBACKS &&
		   !maintenance_is_awaited(work_index);
}

static void
give_way_to_commands(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!TimestampDifferenceExceeds(last_look, now, GIVE_WAY_INTERVAL_MS))
		return;
	last_look = now;

	/* On a standby we read no table, and an old xmin would make replay wait for us. */
	if (RecoveryInProgress())
	{
		InvalidateCatalogSnapshot();
		MyProc->xmin = InvalidTransactionId;
	}
	if (!must_give_way())
		return;
	yields_quietly = work_courtesy == YIELDS_TO_ALL;
	if (!yields_quietly)
		atomic_fetch_add(shared_setbacks(work_tag), 1);
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("putting off work on index \"%s\", because a command waits for it",
				   RelationGetRelationName(work_index)));
}

/* After an error, worker_visit() ends it. */
static void
begin_long_work(Relation index, Courtesy courtesy)
{
	work_index = index;
	work_tag = handle_get(index)->tag;
	work_courtesy = courtesy;
	last_look = GetCurrentTimestamp();
	long_work_hook = give_way_to_commands;
}

static void
end_long_work(void)
{
	long_work_hook = NULL;
	*shared_setbacks(work_tag) = 0;
}

void
worker_run(Relation index, IndexAction work, Courtesy courtesy)
{
	Relation heap = table_open(index->rd_index->indrelid, NoLock);

	begin_long_work(index, courtesy);
	run_as_owner(heap, index, work);
	end_long_work();
	table_close(heap, NoLock);
}

void
worker_repair(Relation index)
{
	begin_long_work(index, YIELDS_TO_DDL);
	repair_here(handle_get(index), index);
	end_long_work();
	repair_announce(index);
}

bool
worker_is_wanted(const PoolHeader *header)
{
	return header->live.run == this_run.id &&
		   ((use_in(header)->mode != MODE_DIRECT && !RecoveryInProgress()) ||
			header->live.unchecked > 0 || header->live.wants_tidy || sealing_is_due(header) ||
			scrub_is_due(header));
}
