/*
 * Folds and rebuilds a live view; see fold.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/shared.h"
#include "live/fold.h"
#include "live/parts/header.h"
#include "live/parts/pending.h"
#include "live/parts/recount.h"
#include "live/parts/triggers.h"
#include "live/states/bundle.h"

/* Sets our lock apart from any that PostgreSQL takes on the view as an object. */
#define FOLD_LOCK_NUMBER 0x4C56

#define ROWS_BETWEEN_CHECKS 1024
#define STATES_PER_PAGE 100

typedef struct Fold
{
	LiveView *view;
	const Shape *shape;
	List *members;
	Snapshot snapshot;
	StateTables tables;
	StateCursor folded;
	StateCursor unfolded;
	StateWriter *writer;
	MemoryContext bundle_memory;
	uint32 steps;
	Header header;
	FoldResult result;
} Fold;

LiveView *
fold_lock(Oid view, bool waits)
{
	LOCKTAG tag;

	LockRelationOid(view, AccessShareLock);
	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, view, FOLD_LOCK_NUMBER);
	if (LockAcquire(&tag, ExclusiveLock, false, !waits) == LOCKACQUIRE_NOT_AVAIL)
		return NULL;
	AcceptInvalidationMessages();
	return live_view_find(view);
}

/* Otherwise anyone who can read a table could have triggers put on it. */
static bool
may_have_triggers(const LiveView *view)
{
	Oid table = view->shape->table;

	return triggers_examine(view->view, table).oids != NIL ||
		   has_privs_of_role(relation_owner(view->view), relation_owner(table));
}

/* A statement that is running would go on without the new triggers. */
static void
restore_member(const LiveView *view, Oid oid)
{
	Relation member;

	if (triggers_examine(view->view, oid).is_whole)
		return;
	member = table_open(oid, NoLock);
	CheckTableNotInUse(member, "CREATE TRIGGER");
	table_close(member, NoLock);
	triggers_renew(view, oid);
}

bool
fold_restore_triggers(LiveView *view)
{
	const Standing *standing;
	ListCell *cell;

	if (live_view_shape(view) == NULL ||
		!standing_lock(view, AccessShareLock)->lacks_only_triggers || !may_have_triggers(view))
		return false;
	standing = standing_lock(view, ShareRowExclusiveLock);
	if (!standing->lacks_only_triggers)
		return false;
	foreach(cell, standing->members)
		restore_member(view, lfirst_oid(cell));
	return true;
}

static inline void
take_step(Fold *fold)
{
	if (++fold->steps % ROWS_BETWEEN_CHECKS == 0)
		long_work_check();
}

static int64
count_groups(const Fold *fold, Bytes bundle)
{
	int64 count = 0;
	Bytes state;

	for (Bytes rest = bundle_groups(fold->shape, bundle); bundle_next(&rest, &state);)
		count++;
	return count;
}

/* Adds whole bundles, whose hashes the folded table does not have. */
static void
add_folded(Fold *fold, Bundler *bundler)
{
	uint64 hash;
	Bytes bundle;

	while (bundler_next(bundler, &hash, &bundle))
	{
		MemoryContext caller = MemoryContextSwitchTo(fold->bundle_memory);

		fold->header.groups += count_groups(fold, bundle);
		state_writer_add(fold->writer, hash, bundle);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(fold->bundle_memory);
		fold->result.folded_changed++;
		take_step(fold);
	}
	bundler_end(bundler);
}

static int64
delete_all(Fold *fold, StateCursor *cursor)
{
	int64 count = 0;

	for (state_cursor_rewind(cursor); state_cursor_next(cursor); count++)
	{
		state_cursor_delete(cursor);
		take_step(fold);
	}
	return count;
}

static void
discard_states(Fold *fold)
{
	fold->result.unfolded_removed += delete_all(fold, &fold->unfolded);
	fold->result.folded_changed += delete_all(fold, &fold->folded);
}

static void
tally_member(Fold *fold, Relation member, Bundler *bundler)
{
	Tally *tally = tally_begin(fold->view->shape, member);
	TupleTableSlot *row = table_slot_create(member, NULL);
	TableScanDesc scan = table_beginscan(member, fold->snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		bundler_add_row(bundler, tally, row, ROW_ADDED);
		take_step(fold);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	tally_end(tally);
}

static void
write_header(Fold *fold)
{
	fold->header.folded_at = GetCurrentTimestamp();
	state_cursor_seek(&fold->folded, HEADER_HASH);
	if (!fold->result.has_rebuilt && state_cursor_next(&fold->folded))
		state_writer_replace(fold->writer, &fold->folded, header_bytes(&fold->header));
	else
		state_writer_add(fold->writer, HEADER_HASH, header_bytes(&fold->header));
}

/* The view's invalidation makes backends compute their standing again, should it differ from ours.
 */
static void
rebuild(Fold *fold, uint64 fingerprint)
{
	Bundler *bundler = bundler_begin(fold->shape, (double) fold->header.groups);
	ListCell *cell;

	/* Even if there are no rows, this refuses expressions that no writer could evaluate. */
	tally_end(tally_begin(fold->view->shape, NULL));
	foreach(cell, fold->members)
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);

		if (member->rd_rel->relkind == RELKIND_RELATION)
			tally_member(fold, member, bundler);
		table_close(member, NoLock);
	}
	discard_states(fold);
	fold->header = (Header){.fingerprint = fingerprint};
	fold->result.has_rebuilt = true;
	add_folded(fold, bundler);
	write_header(fold);
	CacheInvalidateRelcacheByRelid(fold->view->view);
}

static bool
has_marked_state(const Fold *fold, Bytes bundle)
{
	Bytes state;

	while (bundle_next(&bundle, &state))
		if (state_is_marked(fold->shape, state, NULL))
			return true;
	return false;
}

/* No folded state is ever marked, so a read need not look for marks in those that are whole. */
static void
fold_bundle(Fold *fold, uint64 hash, Bytes bundle, Recount *recount)
{
	StateCursor *old = &fold->folded;
	bool exists;

	state_cursor_seek(old, hash);
	exists = state_cursor_next(old);
	if (exists)
	{
		fold->header.groups -= count_groups(fold, old->bundle);
		bundle = bundle_sum(fold->shape, old->bundle, bundle);
	}
	bundle = bundle_prune(fold->shape, bundle);
	if (has_marked_state(fold, bundle))
	{
		recount_add(recount, hash, bundle_groups(fold->shape, bundle));
		bundle.size = 0;
	}
	fold->header.groups += count_groups(fold, bundle);
	if (exists && bundle.size > 0)
		state_writer_replace(fold->writer, old, bundle);
	else if (exists)
		state_cursor_delete(old);
	else if (bundle.size > 0)
		state_writer_add(fold->writer, hash, bundle);
	fold->result.folded_changed += exists != (bundle.size > 0);
}

static void
fold_states(Fold *fold)
{
	double pages = RelationGetNumberOfBlocks(fold->tables.unfolded.heap);
	Bundler *bundler = bundler_begin(fold->shape, pages * STATES_PER_PAGE);
	Recount *recount = recount_begin(fold->view, fold->members);
	StateCursor *cursor = &fold->unfolded;
	uint64 hash;
	Bytes bundle;

	for (state_cursor_rewind(cursor); state_cursor_next(cursor); take_step(fold))
	{
		if (cursor->hash != HEADER_HASH)
			bundler_add(bundler, cursor->hash, cursor->bundle);
		state_cursor_delete(cursor);
		fold->result.unfolded_removed++;
	}
	for (; bundler_next(bundler, &hash, &bundle); take_step(fold))
	{
		MemoryContext caller = MemoryContextSwitchTo(fold->bundle_memory);

		fold_bundle(fold, hash, bundle, recount);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(fold->bundle_memory);
	}
	bundler_end(bundler);
	if ((bundler = recount_run(recount, fold->snapshot)) != NULL)
		add_folded(fold, bundler);
	if (fold->result.unfolded_removed > 0)
		write_header(fold);
}

/*
 * The snapshot comes after the standing, so it sees every transaction that wrote to the table
 * before the triggers were as the standing has them.
 */
static void
begin_pass(Fold *fold)
{
	bool is_own;

	fold->snapshot = RegisterSnapshot(GetLatestSnapshot());
	if (pending_tears(fold->view->view, fold->snapshot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot fold live view \"%s\" within a statement that changes its table",
					   get_rel_name(fold->view->view)));
	PushActiveSnapshot(fold->snapshot);
	state_cursor_begin(&fold->folded, &fold->tables.folded, fold->snapshot);
	state_cursor_begin(&fold->unfolded, &fold->tables.unfolded, fold->snapshot);
	fold->header = header_read(&fold->folded, &fold->unfolded, &is_own);
}

static void
end_pass(Fold *fold)
{
	state_cursor_end(&fold->folded);
	state_cursor_end(&fold->unfolded);
	PopActiveSnapshot();
	UnregisterSnapshot(fold->snapshot);
}

/*
 * Writers must not append wrong states after a rebuild has taken its snapshot.  Replacing a
 * function takes no lock, so one that is running may have used the old function.
 */
static void
prepare_rebuild(Fold *fold)
{
	LOCKTAG tag;

	end_pass(fold);
	triggers_drop_strays(fold->view);
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, fold->view->unfolded);
	if (fold->shape->user_functions != NIL)
		WaitForLockers(tag, ShareLock, false);
	begin_pass(fold);
}

/*
 * Our locks do not keep a partition from being attached.  If that happened before the snapshot, the
 * rebuild removes its trace from the header, and dropping it again would make wrong states count.
 */
static uint64
fingerprint_of_rebuild(const Fold *fold, const Standing *standing)
{
	uint64 before = header_expected(standing, &fold->tables);
	uint64 now;

	standing_invalidate(fold->view, InvalidOid);
	now = header_expected(standing_lock(fold->view, AccessShareLock), &fold->tables);
	return now == before ? now : ~before;
}

/* While no states can be kept, those that writers still append must not pile up. */
static void
fold_or_rebuild(Fold *fold, const Standing *standing, bool must_rebuild)
{
	begin_pass(fold);
	fold->writer = state_writer_begin(fold->tables.folded.heap);
	if (fold->result.obstacle != NULL)
		discard_states(fold);
	else if (!must_rebuild && fold->header.fingerprint == header_expected(standing, &fold->tables))
		fold_states(fold);
	else
	{
		prepare_rebuild(fold);
		rebuild(fold, fingerprint_of_rebuild(fold, standing));
	}
	state_writer_end(fold->writer);
	end_pass(fold);
}

FoldResult
fold_view(LiveView *view, bool must_rebuild)
{
	Fold fold = {.view = view, .shape = live_view_shape(view)};
	const Standing *standing = NULL;
	const char *unusable;
	Identity caller;

	CommandCounterIncrement();
	if (fold.shape == NULL)
		fold.result.obstacle = psprintf("it uses %s", view->refusal);
	else
	{
		standing = standing_lock(view, AccessShareLock);
		fold.members = standing->members;
		fold.result.obstacle = standing->obstacle;
	}
	if ((unusable = state_tables_open(view, RowExclusiveLock, &fold.tables)) != NULL)
		return (FoldResult){.obstacle = unusable};
	fold.bundle_memory =
		AllocSetContextCreate(CurrentMemoryContext, "live view fold", ALLOCSET_DEFAULT_SIZES);
	live_view_enter(view, true, &caller);
	fold_or_rebuild(&fold, standing, must_rebuild);
	owner_leave(&caller);
	state_tables_close(&fold.tables);
	MemoryContextDelete(fold.bundle_memory);
	CommandCounterIncrement();
	return fold.result;
}
