/*
 * What the end of a transaction means for pools: a pool goes when its index's storage does, and an
 * abort lets go of what an error left held.  The launcher's sweep catches the storage that goes in
 * other ways: with a database, a prepared transaction or a crash.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"

#include "am/hooks/lifecycle.h"
#include "am/hooks/table_move.h"
#include "am/pools/handle.h"
#include "am/pools/maintenance_lock.h"
#include "am/scan_hold.h"
#include "common/worker_requests.h"

/* Listed before the commit, after which nothing may fail.  In the transaction's memory. */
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
			/* SET TABLESPACE leaves an index with new storage and no pool. */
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
	scan_hold_release();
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
