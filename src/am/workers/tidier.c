/*
 * The tidier: a worker that moves entries into a tree from where writers have left them, which is
 * in the lists of an fbrtree or the root buffers of a wbtree.
 *
 * A writer calls tidier_keep_up(), which lists the index in a slot of shared memory, and starts
 * that slot's worker if there is none.  Correctness never depends on the worker: searches read the
 * lists and buffers too, and a writer that finds too much left there moves it itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "am/pools/maintenance_lock.h"
#include "am/repair/tidy.h"
#include "am/workers/launcher.h"
#include "am/workers/tidier.h"
#include "am/workers/worker.h"
#include "common/settings.h"
#include "common/worker_requests.h"
#include "pmem/topology.h"

/* The tidier looks for calls this often.  An urgent call sets its latch. */
#define ROUND_MS 100

/* A worker that is not called for so long leaves. */
#define LINGER_MS 10000

/* A worker that has not started after so long, for want of a slot perhaps, is registered again. */
#define START_MS 5000

/*
 * Few, because they count against max_worker_processes, which parallel queries and repairs need
 * too.
 */
#define TIDIERS_PER_NODE 2

static TidierSlot *own_slot;

PGDLLEXPORT void pmaccel_tidier_main(Datum slot_number);

static LWLock *
lock_slots(void)
{
	LWLock *lock = shared_lock(LOCK_GLOBAL, LOCK_TIDIERS);

	LWLockAcquire(lock, LW_EXCLUSIVE);
	return lock;
}

static void
list_index(TidierSlot *slot, Oid index)
{
	for (int i = 0; i < slot->index_count; i++)
		if (slot->indexes[i] == index)
			return;
	if (slot->index_count < MAX_TIDIER_INDEXES)
		slot->indexes[slot->index_count++] = index;
}

static bool
is_overdue(const TidierSlot *slot)
{
	return slot->latch == NULL &&
		   TimestampDifferenceExceeds(slot->asked_at, GetCurrentTimestamp(), START_MS);
}

static bool
is_vacant(const TidierSlot *slot)
{
	return (slot->latch == NULL && !slot->called) || is_overdue(slot);
}

/* This database's slot on a node, or else a vacant one, or NULL. */
static TidierSlot *
find_slot(int node)
{
	TidierSlot *vacant = NULL;

	for (int i = node; i < Min(TIDIERS_PER_NODE * topology_node_count(), MAX_TIDIERS);
		 i += topology_node_count())
	{
		if (shared->tidiers[i].database == MyDatabaseId)
			return &shared->tidiers[i];
		if (vacant == NULL && is_vacant(&shared->tidiers[i]))
			vacant = &shared->tidiers[i];
	}
	return vacant;
}

/* Passes on PoolIndex.wants_worker, and clears it.  Does nothing if no worker can be had. */
static void
call_worker(IndexHandle *handle, Relation index)
{
	bool urgent = handle->index.wants_worker == WORKER_NOW;
	bool starts = false;
	TidierSlot *slot;
	Latch *latch = NULL;
	LWLock *lock;

	handle->index.wants_worker = WORKER_UNNEEDED;
	if (RelationUsesLocalBuffers(index))
		return;
	lock = lock_slots();
	slot = find_slot(topology_current_node());
	if (slot != NULL)
	{
		starts = slot->database != MyDatabaseId || is_overdue(slot);
		if (starts)
			*slot = (TidierSlot){.database = MyDatabaseId, .asked_at = GetCurrentTimestamp()};
		list_index(slot, RelationGetRelid(index));
		slot->called = true;
		slot->always_flush = setting_always_flush;
		latch = slot->latch;
	}
	LWLockRelease(lock);

	if (starts)
	{
		BackgroundWorker worker = describe_process("pmaccel tidier", "pmaccel_tidier_main");

		worker.bgw_main_arg = Int32GetDatum(slot - shared->tidiers);
		(void) RegisterDynamicBackgroundWorker(&worker, NULL);
	}
	else if (urgent && latch != NULL)
		SetLatch(latch);
}

/*
 * A writer that has tidied has been slowed already.  It sleeps only while another process tidies,
 * and then briefly and often, so that no single insert takes long.
 */
void
tidier_keep_up(IndexHandle *handle, Relation index, uint64 statement_bytes)
{
	uint32 delay_us = handle->index.writer_delay;

	Assert(!handle_in_epoch(NULL));
	handle->index.writer_delay = 0;
	if (handle->index.wants_tidy && tidy_briefly(handle, index, statement_bytes))
		delay_us = 0;
	if (handle->index.wants_worker != WORKER_UNNEEDED)
		call_worker(handle, index);
	if (delay_us == 0)
		return;
	pgstat_report_wait_start(PG_WAIT_EXTENSION);
	pg_usleep(delay_us);
	pgstat_report_wait_end();
}

static void
give_up_slot(int code, Datum unused)
{
	LWLock *lock;

	if (own_slot == NULL)
		return;
	LWLockReleaseAll();
	lock = lock_slots();

	/*
	 * Make the slot look as if a worker had just been registered.  The writers then wait START_MS
	 * before they start another, which might fail again.
	 */
	*own_slot = (TidierSlot){.database = own_slot->database, .asked_at = GetCurrentTimestamp()};
	LWLockRelease(lock);
}

/* Gives the slot's database, or InvalidOid if a worker that was asked for earlier has it. */
static Oid
take_slot(TidierSlot *slot)
{
	LWLock *lock = lock_slots();
	Oid database = slot->latch == NULL ? slot->database : InvalidOid;

	if (OidIsValid(database))
	{
		slot->latch = MyLatch;
		own_slot = slot;
	}
	LWLockRelease(lock);
	return database;
}

/*
 * Takes the calls out of the slot.  If may_leave is set and there are none, gives the slot up under
 * the same lock, so that no call can be left in a slot without a worker.
 */
static TidierSlot
take_calls(bool may_leave)
{
	LWLock *lock = lock_slots();
	TidierSlot taken = *own_slot;

	own_slot->index_count = 0;
	own_slot->called = false;
	if (may_leave && !taken.called)
	{
		*own_slot = (TidierSlot){0};
		own_slot = NULL;
	}
	LWLockRelease(lock);
	return taken;
}

static VisitOutcome
tidy_index(Relation index)
{
	IndexHandle *handle = handle_get(index);
	WorkerNeed need;

	if (!maintenance_try_lock(index))
		return VISIT_LOCKED_OUT;
	tidy_fully(handle, index);
	maintenance_unlock(index);
	need = handle->index.wants_worker;
	handle->index.wants_worker = WORKER_UNNEEDED;
	if (need == WORKER_NOW)
		SetLatch(MyLatch);
	return need == WORKER_UNNEEDED ? VISIT_DONE : VISIT_UNFINISHED;
}

static void
serve_calls(const TidierSlot *calls)
{
	if (calls->always_flush != setting_always_flush)
		SetConfigOption("pmaccel.always_flush", calls->always_flush ? "on" : "off", PGC_SUSET,
						PGC_S_OVERRIDE);
	for (int i = 0; i < calls->index_count; i++)
	{
		VisitOutcome outcome = worker_visit(calls->indexes[i], tidy_index);

		if (outcome == VISIT_UNFINISHED || outcome == VISIT_LOCKED_OUT)
		{
			LWLock *lock = lock_slots();

			list_index(own_slot, calls->indexes[i]);
			LWLockRelease(lock);
		}
	}
}

static bool
is_in_the_way(void)
{
	bool claimed;

	StartTransactionCommand();
	worker_answer_to_owner();
	claimed = database_is_claimed(MyDatabaseId);
	CommitTransactionCommand();
	return claimed;
}

void
pmaccel_tidier_main(Datum slot_number)
{
	TimestampTz last_call = GetCurrentTimestamp();
	Oid database;

	before_shmem_exit(give_up_slot, 0);
	database = take_slot(&shared->tidiers[DatumGetInt32(slot_number)]);
	if (!OidIsValid(database))
		return;
	topology_bind(DatumGetInt32(slot_number));
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	worker_connect(database);
	for (bool may_leave = false;;)
	{
		TidierSlot calls = take_calls(may_leave);

		if (own_slot == NULL)
			return;
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		serve_calls(&calls);
		if (calls.called)
			last_call = GetCurrentTimestamp();
		may_leave = !calls.called &&
					(TimestampDifferenceExceeds(last_call, GetCurrentTimestamp(), LINGER_MS) ||
					 is_in_the_way());
		if (!may_leave)
			shared_nap(ROUND_MS);
	}
}
