/*
 * The worker that a backend starts in repair_delegate(), to recover or rebuild one index.
 */
#include "postgres.h"

#include "postmaster/bgworker.h"

#include "am/pools/maintenance_lock.h"
#include "am/repair/repair.h"
#include "am/workers/worker.h"
#include "common/worker_requests.h"

PGDLLEXPORT void pmaccel_index_worker_main(Datum unused);

static VisitOutcome
repair_index(Relation index)
{
	maintenance_reserve(index, true);
	maintenance_lock(index);
	worker_repair(index);
	maintenance_unlock(index);
	return VISIT_DONE;
}

void
pmaccel_index_worker_main(Datum unused)
{
	RepairOrder order;
	VisitOutcome outcome;

	memcpy(&order, MyBgworkerEntry->bgw_extra, sizeof(order));
	worker_connect(order.database);
	worker_enlist();
	SetConfigOption("maintenance_work_mem", psprintf("%d", order.maintenance_work_mem), PGC_SUSET,
					PGC_S_OVERRIDE);
	outcome = worker_visit(order.index, repair_index);

	/* The backend may have been cancelled, and then nobody else would try again. */
	if (outcome != VISIT_DONE)
		launcher_request_visit(outcome == VISIT_FAILED);
}
