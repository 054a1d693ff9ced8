/*
 * A repair can take as long as CREATE INDEX.  If the statement that needs the index did the work
 * itself, a statement_timeout would undo it every time, and a unique index could never be written
 * again. So the statement starts a worker, and merely waits.
 *
 * It does the work itself only if max_worker_processes is used up, if the worker has failed, or if
 * its own transaction keeps the worker out, by a lock or by an index that it has not committed.
 */
#include "postgres.h"

#include <signal.h>

#include "access/table.h"
#include "access/xlog.h"
#include "storage/sinval.h"
#include "utils/inval.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/draft.h"
#include "am/owner/owner.h"
#include "am/repair/recovery.h"
#include "am/repair/follow.h"
#include "am/repair/repair.h"
#include "am/repair/upgrade.h"
#include "common/compat.h"
#include "common/worker_requests.h"

/*
 * A starting worker may wait for a catalog that our transaction has locked.  The deadlock detector
 * does not see us wait for it, so we give up after this long.
 */
#define WORKER_START_MS 10000
#define WORKER_POLL_MS 1

/* A repair takes two steps, and begins again if it loses its place in the log. */
#define MOST_STEPS 6

static const TimeoutId fatal_timeouts[] = {FATAL_TIMEOUTS};

/* What a backend has set aside, so that its repair runs to the end. */
typedef struct Deferral
{
	struct sigaction usual_cancel;
	TimestampTz deadlines[lengthof(fatal_timeouts)]; /* zero if the timeout was off */
} Deferral;

static volatile sig_atomic_t cancel_was_deferred;

static _Atomic bool *
was_cut_short(const IndexHandle *handle)
{
	return &shared->repairs_cut_short[handle->tag % SHARED_COUNTERS];
}

static void
recover_or_rebuild(IndexHandle *handle, Relation heap, Relation index, Verdict verdict)
{
	const char *name = RelationGetRelationName(index);

	if (verdict == VERDICT_RECOVER && recover_pool(handle, index))
	{
		ereport(LOG, errmsg("pmaccel recovered index \"%s\"", name), errhidestmt(true),
				errhidecontext(true));
		return;
	}
	ereport(LOG, errmsg("pmaccel is rebuilding index \"%s\": %s", name, handle->pool.fault),
			errhidestmt(true), errhidecontext(true));
	if (!RecoveryInProgress())
		upgrade_if_needed(handle, heap, index);
	load_pool(handle, index);
}

static void
take_steps(Relation heap, Relation index)
{
	IndexHandle *handle = handle_get(index);

	for (int step = 0; step < MOST_STEPS; step++)
	{
		Verdict verdict = trust_require(handle, index);

		if (verdict == VERDICT_READY || verdict == VERDICT_STANDBY)
			return;
		if (verdict == VERDICT_REINDEX)
			log_raise_damage(index, LOG_METAPAGE);
		if (verdict == VERDICT_JOIN)
			follow_and_join(handle, index);
		else
			recover_or_rebuild(handle, heap, index, verdict);
	}
}

static void
name_the_repair(void *index)
{
	errcontext("while repairing index \"%s\"", RelationGetRelationName((Relation) index));
}

static void
repair(IndexHandle *handle, Relation index)
{
	Relation heap = table_open(index->rd_index->indrelid, AccessShareLock);
	ErrorContextCallback context = {error_context_stack, name_the_repair, index};

	error_context_stack = &context;
	run_as_owner(heap, index, take_steps);
	error_context_stack = context.previous;
	table_close(heap, AccessShareLock);
	*was_cut_short(handle) = false;

	/* Trying again would only loop.  A promotion may just have left an open pool to be joined. */
	if (!verdict_is_open(trust_require(handle, index)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not open index \"%s\": %s", RelationGetRelationName(index),
					   handle->pool.fault));
}

/* The mark is set first, because a FATAL error, as from transaction_timeout, skips PG_CATCH(). */
static void
repair_until_interrupted(IndexHandle *handle, Relation index)
{
	*was_cut_short(handle) = true;
	PG_TRY();
	{
		repair(handle, index);
	}
	PG_CATCH();
	{
		*was_cut_short(handle) = geterrcode() == ERRCODE_QUERY_CANCELED;
		PG_RE_THROW();
	}
	PG_END_TRY();
}

static void
defer_cancel(int signal_number)
{
	cancel_was_deferred = true;
}

/*
 * Cancel requests and statement_timeout both arrive as SIGINT.  HOLD_CANCEL_INTERRUPTS() would not
 * do, because any error ends it, even one that an index's function catches.
 */
static void
begin_deferring(Deferral *deferral)
{
	struct sigaction deferring = {.sa_handler = defer_cancel, .sa_flags = SA_RESTART};

	cancel_was_deferred = false;
	sigaction(SIGINT, &deferring, &deferral->usual_cancel);
	for (size_t i = 0; i < lengthof(fatal_timeouts); i++)
	{
		TimeoutId timeout = fatal_timeouts[i];

		deferral->deadlines[i] = get_timeout_active(timeout) ? get_timeout_finish_time(timeout) : 0;
		disable_timeout(timeout, true);
	}
}

static void
stop_deferring(const Deferral *deferral)
{
	sigaction(SIGINT, &deferral->usual_cancel, NULL);
	if (cancel_was_deferred)
		(void) raise(SIGINT);
	for (size_t i = 0; i < lengthof(fatal_timeouts); i++)
		if (deferral->deadlines[i] != 0)
			enable_timeout_at(fatal_timeouts[i], deferral->deadlines[i]);
}

static void
repair_to_the_end(IndexHandle *handle, Relation index)
{
	Deferral deferral;

	/* If this attempt fails too, an interruption is not what stops the repair. */
	*was_cut_short(handle) = false;
	begin_deferring(&deferral);
	PG_TRY();
	{
		repair(handle, index);
	}
	PG_FINALLY();
	{
		stop_deferring(&deferral);
	}
	PG_END_TRY();
}

/* A backend lets a cancel end one attempt.  The next runs to its end, or the outage would last. */
void
repair_here(IndexHandle *handle, Relation index)
{
	bool is_pool_worker = shared->backends[MyProcNumber].is_pool_worker;

	Assert(maintenance_lock_is_held(index));
	check_stack_depth();
	if (is_pool_worker)
		repair(handle, index);
	else if (*was_cut_short(handle))
		repair_to_the_end(handle, index);
	else
		repair_until_interrupted(handle, index);
}

/* CacheInvalidateRelcache() would write WAL at the commit, which a standby cannot. */
void
repair_announce(Relation index)
{
	SharedInvalidationMessage message = {
		.rc = {SHAREDINVALRELCACHE_ID, MyDatabaseId, index->rd_index->indrelid}};

	SendSharedInvalidMessages(&message, 1);
	AcceptInvalidationMessages();
}

/* The worker cannot finish while we hold the maintenance lock, so we will see its reservation. */
static bool
await_reservation(Relation index, BackgroundWorkerHandle *worker)
{
	TimestampTz began = GetCurrentTimestamp();
	pid_t pid;

	while (!maintenance_is_reserved(index))
	{
		if (GetBackgroundWorkerPid(worker, &pid) == BGWH_STOPPED)
			return false;
		if (TimestampDifferenceExceeds(began, GetCurrentTimestamp(), WORKER_START_MS))
		{
			TerminateBackgroundWorker(worker);
			return false;
		}
		shared_nap(WORKER_POLL_MS);
	}
	return true;
}

bool
repair_delegate(Relation index)
{
	BackgroundWorker worker = describe_process("pmaccel worker", "pmaccel_index_worker_main");
	RepairOrder order = {MyDatabaseId, RelationGetRelid(index), maintenance_work_mem};
	BackgroundWorkerHandle *started;

	Assert(maintenance_lock_is_held(index));
	if (RelationUsesLocalBuffers(index))
		return false;
	if (maintenance_is_reserved(index))
		return true;
	memcpy(worker.bgw_extra, &order, sizeof(order));
	return RegisterDynamicBackgroundWorker(&worker, &started) && await_reservation(index, started);
}
