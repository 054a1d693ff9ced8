/*
 * The folder, a background worker that folds, rebuilds and vacuums one database's live views.  A
 * database worker starts it, and it stays for as long as it finds work.
 *
 * It never waits long for a lock, and drops its work when DDL waits for one of its own.
 */
#include "postgres.h"

#include <limits.h>

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "am/workers/worker.h"
#include "common/compat.h"
#include "common/worker_requests.h"
#include "live/fold.h"
#include "live/live.h"
#include "live/parts/standing.h"
#include "live/parts/summons.h"

#define LINGER_MS 2000
#define GIVE_WAY_INTERVAL_MS 20

/* Well below the default deadlock_timeout, so that no user's transaction is chosen as a victim. */
#define LOCK_TIMEOUT "100ms"

/* The pause after a setback doubles, up to one of these. */
#define FIRST_RETRY_MS 100
#define MAX_LOCKED_OUT_MS 5000
#define MAX_FAILED_MS 60000

#define FAILED_QUERY_PAUSE_MS 1000

/* After this many setbacks in a row, the next attempt runs to its end, and DDL waits. */
#define MAX_SETBACKS 3

/* A lookup steps over its group's dead states, so we do not leave them for autovacuum. */
#define VACUUM_INTERVAL_MS 500
#define VACUUM_ROWS 1000

/* Shrinking a file locks it for a moment, so we do that only to one that is far too large. */
#define SHRINK_INTERVAL_MS 30000
#define SHRINK_PAGES 256
#define SHRINK_ROWS_PER_PAGE 16

/* The folded table is vacuumed once a fifth of its rows have come or gone. */
#define FOLDED_TURNOVER 5

typedef struct Duty
{
	Oid view;
	bool is_busy; /* the last fold found work */
	int setbacks;
	TimestampTz not_before;
	int64 unfolded_removed; /* since the last vacuum */
	int64 folded_changed;
	TimestampTz vacuumed_at;
	TimestampTz shrunk_at;
} Duty;

/* Returns whether it found work. */
typedef bool (*Task)(Duty *duty, LiveView *view);

static int fold_interval_ms = 100;
static HTAB *duties;
static bool has_place;
static bool is_leaving;
static bool finished;

/* The relations that the present task has locked. */
static List *locked;
static TimestampTz last_look;

PGDLLEXPORT void pmaccel_folder_main(Datum database);

static void
give_way_to_commands(void)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	if (!TimestampDifferenceExceeds(last_look, now, GIVE_WAY_INTERVAL_MS))
		return;
	last_look = now;
	foreach(cell, locked)
		if (command_waits_for(lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("putting off a fold, because a command waits for it"));
}

/* Each write of another such row asks for a rebuild, so we pause before the next. */
static void
report_failure(Duty *duty, const ErrorData *failure)
{
	ereport(WARNING, errcode(failure->sqlerrcode),
			errmsg("live view \"%s\" stays stale, because its query fails: %s",
				   get_rel_name(duty->view), failure->message));
	duty->not_before = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), FAILED_QUERY_PAUSE_MS);
}

static bool
fold_task(Duty *duty, LiveView *view)
{
	FoldResult result;

	if (fold_restore_triggers(view))
	{
		live_view_tie_parts(view);
		return true;
	}
	locked = list_make3_oid(view->view, view->folded, view->unfolded);
	if (view->shape != NULL)
		locked = list_concat(locked, standing_lock(view, AccessShareLock)->members);
	last_look = GetCurrentTimestamp();
	long_work_hook = duty->setbacks < MAX_SETBACKS ? give_way_to_commands : NULL;
	result = fold_view(view, FOLD_UNASKED);
	if (result.failure != NULL)
		report_failure(duty, result.failure);
	duty->unfolded_removed += result.unfolded_removed;
	duty->folded_changed += result.folded_changed;
	duty->is_busy = result.has_rebuilt || result.unfolded_removed > 0;
	return duty->is_busy;
}

/* Returns NULL if autovacuum or some command has the table. */
static Relation
open_for_vacuum(Oid state_table)
{
	return ConditionalLockRelationOid(state_table, ShareUpdateExclusiveLock)
			   ? try_table_open(state_table, NoLock)
			   : NULL;
}

/* Unlike the command, this does not read all of pg_class to advance the database's frozen XID. */
static void
vacuum_table(Relation table, bool shrinks)
{
	VacuumParams parameters = {.options = VACOPT_VACUUM,
							   .freeze_min_age = -1,
							   .freeze_table_age = -1,
							   .multixact_freeze_min_age = -1,
							   .multixact_freeze_table_age = -1,
							   .log_min_duration = -1,
							   .index_cleanup = VACOPTVALUE_ENABLED,
							   .truncate = shrinks ? VACOPTVALUE_ENABLED : VACOPTVALUE_DISABLED,
							   .nworkers = -1};

	table_relation_vacuum(table, &parameters, NULL);
}

static void
vacuum_unfolded(Duty *duty, Relation table)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 pages = RelationGetNumberOfBlocks(table);
	bool shrinks = pages >= SHRINK_PAGES &&
				   ((is_leaving && !duty->is_busy) ||
					(duty->unfolded_removed < pages * SHRINK_ROWS_PER_PAGE &&
					 now >= TimestampTzPlusMilliseconds(duty->shrunk_at, SHRINK_INTERVAL_MS)));

	if (duty->unfolded_removed >= VACUUM_ROWS || shrinks)
		vacuum_table(table, shrinks);
	duty->unfolded_removed = 0;
	duty->vacuumed_at = now;
	if (shrinks)
		duty->shrunk_at = now;
}

static void
vacuum_folded(Duty *duty, Relation table)
{
	if ((double) duty->folded_changed * FOLDED_TURNOVER < table->rd_rel->reltuples)
		return;
	vacuum_table(table, false);
	duty->folded_changed = 0;
}

static bool
vacuum_task(Duty *duty, LiveView *view)
{
	Identity caller;
	Relation table;

	live_view_enter(view, true, &caller);
	if ((table = open_for_vacuum(view->unfolded)) != NULL)
	{
		vacuum_unfolded(duty, table);
		table_close(table, NoLock);
	}
	if (duty->folded_changed >= VACUUM_ROWS && (table = open_for_vacuum(view->folded)) != NULL)
	{
		vacuum_folded(duty, table);
		table_close(table, NoLock);
	}
	owner_leave(&caller);
	return false;
}

static bool
vacuum_is_due(const Duty *duty)
{
	return is_leaving || (duty->unfolded_removed >= VACUUM_ROWS &&
						  TimestampDifferenceExceeds(duty->vacuumed_at, GetCurrentTimestamp(),
													 VACUUM_INTERVAL_MS));
}

static void
note_setback(Duty *duty, int longest_ms)
{
	int pause_ms = Min(FIRST_RETRY_MS << Min(duty->setbacks, 10), longest_ms);

	duty->setbacks++;
	duty->not_before = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause_ms);
}

/* A session that is folding the view may yet roll back, so that counts as work to come. */
static bool
run_in_transaction(Duty *duty, Task task)
{
	LiveView *view;
	bool found_work;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	view = fold_lock(duty->view, false);
	if (view != NULL)
		pgstat_report_activity(STATE_RUNNING,
							   psprintf("pmaccel: live view %s", get_rel_name(duty->view)));
	found_work = view == NULL || task(duty, view);
	PopActiveSnapshot();
	CommitTransactionCommand();
	return found_work;
}

/* One view's error must not keep the others waiting.  A task that is to be tried again is work. */
static bool
attempt(Duty *duty, Task task)
{
	volatile bool found_work = true;

	PG_TRY();
	{
		found_work = run_in_transaction(duty, task);
		duty->setbacks = 0;
	}
	PG_CATCH();
	{
		bool is_locked_out = geterrcode() == ERRCODE_LOCK_NOT_AVAILABLE;

		HOLD_INTERRUPTS();
		if (!is_locked_out)
			EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
		note_setback(duty, is_locked_out ? MAX_LOCKED_OUT_MS : MAX_FAILED_MS);
	}
	PG_END_TRY();
	long_work_hook = NULL;
	pgstat_report_activity(STATE_IDLE, NULL);
	return found_work;
}

/* Returns the OIDs in TopMemoryContext. */
static List *
list_views(void)
{
	List *oids = NIL;
	List *views;
	ListCell *cell;

	StartTransactionCommand();
	views = live_views();
	MemoryContextSwitchTo(TopMemoryContext);
	foreach(cell, views)
		oids = lappend_oid(oids, ((LiveView *) lfirst(cell))->view);
	CommitTransactionCommand();
	return oids;
}

/* Returns whether it found work. */
static bool
run_round(void)
{
	HASHCTL layout = {.keysize = sizeof(Oid), .entrysize = sizeof(Duty)};
	List *views = list_views();
	bool found_work = false;
	ListCell *cell;

	if (duties == NULL)
		duties = hash_create("pmaccel live views", 16, &layout, HASH_ELEM | HASH_BLOBS);
	foreach(cell, views)
	{
		bool is_known;
		Duty *duty = hash_search(duties, &lfirst_oid(cell), HASH_ENTER, &is_known);

		if (!is_known)
			*duty = (Duty){.view = lfirst_oid(cell)};
		found_work |= GetCurrentTimestamp() < duty->not_before || attempt(duty, fold_task);
		if (duty->setbacks == 0 && vacuum_is_due(duty))
			attempt(duty, vacuum_task);
	}
	list_free(views);
	pgstat_report_stat(is_leaving);
	return found_work;
}

/* No pause is shorter than the round before it, so the folder takes at most half of one core. */
static void
run_while_there_is_work(void)
{
	TimestampTz worked_at = 0;

	while (fold_interval_ms > 0 && !shared->launcher_lacks_slot)
	{
		TimestampTz began = GetCurrentTimestamp();

		if (run_round())
			worked_at = GetCurrentTimestamp();
		if (TimestampDifferenceExceeds(worked_at, GetCurrentTimestamp(), LINGER_MS))
			return;
		shared_nap(Max(fold_interval_ms, TimestampDifferenceMilliseconds(began, worked_at)));
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}
}

/* A writer that found us in our place has asked for nobody, so we look once more after leaving it.
 */
static void
run_last_round(void)
{
	if (has_place)
		folder_leave_place();
	has_place = false;
	is_leaving = true;
	if (fold_interval_ms > 0 && run_round())
		launcher_request_visit(false);
}

/* A fold that a crash or a failover loses is simply done again. */
static void
choose_settings(void)
{
	SetConfigOption("lock_timeout", LOCK_TIMEOUT, PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("synchronous_commit", "local", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("max_parallel_workers_per_gather", "0", PGC_SUSET, PGC_S_OVERRIDE);
}

static void
ask_again_if_cut_short(int code, Datum unused)
{
	if (has_place)
		folder_leave_place();
	if (finished)
		return;
	LWLockReleaseAll();
	launcher_request_visit(true);
}

void
pmaccel_folder_main(Datum database)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	worker_connect(DatumGetObjectId(database));
	before_shmem_exit(ask_again_if_cut_short, 0);
	worker_enlist();
	choose_settings();
	has_place = folder_take_place();
	if (has_place)
		run_while_there_is_work();
	run_last_round();
	finished = true;
}

/* The last thing that a database worker does.  If no folder can be had, it does one round itself.
 */
static void
start_folder(void)
{
	BackgroundWorker worker = describe_process("pmaccel folder", "pmaccel_folder_main");

	if (RecoveryInProgress() || fold_interval_ms == 0 || folder_is_present() || list_views() == NIL)
		return;
	worker.bgw_main_arg = ObjectIdGetDatum(MyDatabaseId);
	if (folder_has_room() && RegisterDynamicBackgroundWorker(&worker, NULL))
		return;
	choose_settings();
	run_last_round();
}

void
folder_init(void)
{
	DefineCustomIntVariable("pmaccel.fold_interval",
							"Sets the least time between two folds of a live view.",
							"Zero leaves folding to pmaccel_fold_live_view().", &fold_interval_ms,
							fold_interval_ms, 0, INT_MAX, PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
	database_visit_hook = start_folder;
}
