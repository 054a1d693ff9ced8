/*
 * Builds a live view's states from its table, beside the writers.  fold_view() calls this for a
 * view that is new or stale.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "storage/lock.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "live/parts/trial.h"
#include "live/parts/triggers.h"
#include "live/pass.h"

typedef struct TableTally
{
	Pass *pass;
	Bundler *bundler;
} TableTally;

/*
 * Writers must not append wrong states after a rebuild has taken its snapshot.  Replacing a
 * function takes no lock, so a writer that is running may have used the old function.
 *
 * Any change to a function gives us a new LiveView, so only writers that are older than ours
 * matter. We remember them, since the folder waits briefly and comes back.  If it waited for those
 * of each moment, a table whose writers overlap would never let it through.
 */
static void
await_earlier_writers(LiveView *view, bool lists_them_again)
{
	if (view->earlier_writers == NULL || lists_them_again)
	{
		MemoryContext caller = MemoryContextSwitchTo(view->memory);
		VirtualTransactionId *old = view->earlier_writers;
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, view->unfolded);
		view->earlier_writers = GetLockConflicts(&tag, ShareLock, NULL);
		if (old != NULL)
			pfree(old);
		MemoryContextSwitchTo(caller);
	}
	for (VirtualTransactionId *writer = view->earlier_writers; VirtualTransactionIdIsValid(*writer);
		 writer++)
		VirtualXactLock(*writer, true);
}

/*
 * Our locks do not keep a partition from being attached.  If that happened before the snapshot, the
 * rebuild removes its trace from the header, and dropping it again would make wrong states count.
 */
static uint64
fingerprint_of_rebuild(const Pass *pass, const Standing *standing)
{
	uint64 before = header_expected(standing, &pass->tables);
	uint64 now;

	standing_invalidate(pass->view, InvalidOid);
	now = header_expected(standing_lock(pass->view, AccessShareLock), &pass->tables);
	return now == before ? now : ~before;
}

static void
tally_member(Pass *pass, Relation member, Bundler *bundler)
{
	Tally *tally = tally_begin(pass->view->shape, member);
	TupleTableSlot *row = table_slot_create(member, NULL);
	TableScanDesc scan = table_beginscan(member, pass->snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		bundler_add_row(bundler, tally, row, ROW_ADDED);
		pass_step(pass);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	tally_end(tally);
}

static void
tally_table(void *context)
{
	const TableTally *work = context;
	ListCell *cell;

	/* Even if there are no rows, this refuses expressions that no writer could evaluate. */
	tally_end(tally_begin(work->pass->view->shape, NULL));
	foreach(cell, work->pass->members)
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);

		if (member->rd_rel->relkind == RELKIND_RELATION)
			tally_member(work->pass, member, work->bundler);
		table_close(member, NoLock);
	}
}

/*
 * If the query fails on a row, the folder leaves only a header that says so.  Whoever takes that
 * row away meets the same error and spoils the header, and so sets off another attempt.
 */
static void
replace_states(Pass *pass, uint64 fingerprint)
{
	TableTally work = {pass, bundler_begin(pass->shape, (double) pass->header.groups)};

	if (pass->mode == FOLD_UNASKED)
		pass->result.failure = trial_run(tally_table, &work);
	else
		tally_table(&work);
	pass_discard_states(pass);
	if (pass->result.failure != NULL)
	{
		bundler_end(work.bundler);
		pass->header =
			(Header){.fingerprint = fingerprint + FAILURE_TERM, .failed_at = GetCurrentTimestamp()};
	}
	else
	{
		pass->header = (Header){.fingerprint = fingerprint};
		pass_add_folded(pass, work.bundler);
		pass->header.folded_at = GetCurrentTimestamp();
		pass->result.has_rebuilt = true;
	}
	pass_write_header(pass, true);
}

/* The view's invalidation makes backends compute their standing again, should it differ from ours.
 */
void
rebuild_view(Pass *pass, const Standing *standing)
{
	pass_end(pass);
	triggers_drop_strays(pass->view);
	if (pass->shape->user_functions != NIL)
		await_earlier_writers(pass->view, pass->mode == FOLD_REBUILD);
	pass_begin(pass);
	replace_states(pass, fingerprint_of_rebuild(pass, standing));
	CacheInvalidateRelcacheByRelid(pass->view->view);
}
