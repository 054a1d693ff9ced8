/*
 * The end of a hold, and VACUUM's wait for it.  scan_hold.h has the protocol.
 *
 * PostgreSQL does not tell an index when the executor has finished with a row, and to announce each
 * row anew would cost a fence for each.  So a backend keeps its hold from row to row, and releases
 * it wherever a long pause may follow:
 *
 * - when the scan runs out of rows, or ends (scan.c);
 * - when ExecutorRun() returns, which leaves a cursor or a portal idle;
 * - when a transaction or subtransaction aborts, since the error has skipped both of those.
 *
 * A hold therefore never outlives the statement or FETCH that took it.  Within one, VACUUM waits
 * for the scan's next row, as it would for a pin on a btree page, unless the backend is waiting for
 * a lock; see waits_for_lock().
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"

#include "am/scan_hold.h"

uint64 scan_hold_announced;

static ExecutorRun_hook_type next_run_hook;

/* A hold that was there before belongs to an outer query, whose own return will release it. */
static void
run_executor(EXECUTOR_RUN_PARAMETERS)
{
	uint64 outer_hold = scan_hold_announced;

	(next_run_hook != NULL ? next_run_hook : standard_ExecutorRun)(EXECUTOR_RUN_ARGUMENTS);
	if (scan_hold_announced != outer_hold)
		scan_hold_release();
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	scan_hold_release();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		scan_hold_release();
}

void
scan_hold_init(void)
{
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

/*
 * A backend has no hook in which to release its hold before it waits for a heavyweight lock.  Yet
 * VACUUM must not wait for it then: the lock may be VACUUM's own, and the deadlock detector cannot
 * see our wait.  So we ask the lock manager, whose wait queues are linked through this field.
 *
 * A backend in a queue has finished with its last row (scan_hold.h).  It leaves the queue under the
 * lock table's partition lock, whose release is a full barrier, and only then can it load the count
 * of sweeps for its next row.  We have added to that count before we come here.  So if we still
 * find the backend in a queue, its next row will see our sweep.
 */
static bool
waits_for_lock(int backend)
{
	return ((volatile PGPROC *) &ProcGlobal->allProcs[backend])->waitLock != NULL;
}

/* The count may wrap around, so it is compared by difference. */
static bool
is_behind(int backend, uint32 tag, uint32 sweeps)
{
	uint64 hold = atomic_load(&shared->backends[backend].hold);

	return hold >> 32 == tag && (int32) (sweeps - (uint32) hold) > 0;
}

void
scan_hold_await(const IndexHandle *handle)
{
	uint32 sweeps = atomic_fetch_add(&shared->sweeps[handle->tag % SHARED_COUNTERS], 1) + 1;

	Assert(!handle_in_epoch(NULL));

	/* Else we could wait for ourselves. */
	scan_hold_release();
	for (int backend = 0; backend < shared->backend_count; backend++)
		while (is_behind(backend, handle->tag, sweeps) && !waits_for_lock(backend))
			shared_nap(1);
}
