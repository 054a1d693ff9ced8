/*
 * Our callbacks for the end of a transaction or subtransaction.  They remove the pool of each index
 * whose storage PostgreSQL is deleting, and after an abort they release the epoch and whatever else
 * the error left held.
 *
 * Storage also goes with a dropped database, a prepared transaction or a crash.  No callback sees
 * that, so the launcher and its workers remove those pools.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"

#include "am/hooks/lifecycle.h"
#include "am/hooks/table_move.h"
#include "am/pools/handle.h"
#include "am/pools/maintenance_lock.h"
#include "common/worker_requests.h"

/*
 * The storage that this commit deletes.  We list it before the commit, because listing allocates
 * memory, and after the commit nothing may fail.
 */
static RelFileLocator *dropped;
static int dropped_count;

static bool
remove_pools(const RelFileLocator *locators, int count)
{
	bool removed = false;

	for (int i = 0; i < count; i++)
	{
		PoolName name = pool_name_of(locators[i], false);

		removed |= pool_file_remove(&name);
	}
	return removed;
}

static void
clean_up_after_abort(void)
{
	RelFileLocator *created;
	int count = smgrGetPendingDeletes(false, &created);

	handles_abort();
	maintenance_lock_abort();
	remove_pools(created, count);
	if (created != NULL)
		pfree(created);
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			handles_collect_temporary();
			dropped_count = smgrGetPendingDeletes(true, &dropped);
			return;
		case XACT_EVENT_COMMIT:
			/*
			 * SET TABLESPACE drops an index's old storage and gives the new one no pool, so ask for
			 * a rebuild.
			 */
			if (remove_pools(dropped, dropped_count))
				launcher_request_visit(false);
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
			clean_up_after_abort();
			break;
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PREPARE:
			break;
		default:
			return;
	}
	dropped_count = 0;
	handles_collect();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		clean_up_after_abort();
}

void
lifecycle_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
	table_move_init();
}
