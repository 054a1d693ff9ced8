/*
 * The list of databases that want a worker, in shared memory.  Backends and workers add to it, and
 * the launcher empties it once a second.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/worker_requests.h"

BackgroundWorker
describe_process(const char *name, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pmaccel",
	};

	strlcpy(worker.bgw_name, name, BGW_MAXLEN);
	strlcpy(worker.bgw_type, name, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

bool
launcher_has_workers(void)
{
	return IsUnderPostmaster && !IsBinaryUpgrade && max_worker_processes > 1 &&
		   !shared->launcher_lacks_slot;
}

void
launcher_request_visit(bool after_failure)
{
	LWLock *lock = shared_lock(LOCK_GLOBAL, LOCK_VISIT_REQUESTS);
	VisitRequests *requests = &shared->requests;
	int at = 0;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	while (at < requests->count && requests->items[at].database != MyDatabaseId)
		at++;
	if (at < requests->count)
		requests->items[at].after_failure |= after_failure;
	else if (at < MAX_VISIT_REQUESTS)
		requests->items[requests->count++] = (VisitRequest){MyDatabaseId, after_failure};
	else
		requests->overflowed = true;
	LWLockRelease(lock);
}

VisitRequests
launcher_take_requests(void)
{
	LWLock *lock = shared_lock(LOCK_GLOBAL, LOCK_VISIT_REQUESTS);
	VisitRequests taken;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	taken = shared->requests;
	shared->requests = (VisitRequests){0};
	LWLockRelease(lock);
	return taken;
}
