/*
 * Folds a live view, or has rebuild.c build it again; see fold.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "live/parts/recount.h"
#include "live/parts/triggers.h"
#include "live/pass.h"
#include "live/states/bundle.h"

/* Sets our lock apart from any that PostgreSQL takes on the view as an object. */
#define FOLD_LOCK_NUMBER 0x4C56

#define STATES_PER_PAGE 100

/* A failed rebuild may have had a cause that no write removes, such as a revoked right. */
#define FAILED_REBUILD_RETRY_MS 60000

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

/* DROP EXTENSION does not lock the view, and would leave triggers that we made without a function.
 */
static bool
lock_state_tables(const LiveView *view)
{
	LockRelationOid(view->folded, AccessShareLock);
	LockRelationOid(view->unfolded, AccessShareLock);
	return OidIsValid(relation_owner(view->folded)) && OidIsValid(relation_owner(view->unfolded));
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
	if (!standing->lacks_only_triggers || !lock_state_tables(view))
		return false;
	foreach(cell, standing->members)
		restore_member(view, lfirst_oid(cell));
	return true;
}

static bool
has_marked_state(const Pass *pass, Bytes bundle)
{
	Bytes state;

	while (bundle_next(&bundle, &state))
		if (state_is_marked(pass->shape, state, NULL))
			return true;
	return false;
}

/* No folded state is ever marked, so a read need not look for marks in those that are whole. */
static void
fold_bundle(Pass *pass, uint64 hash, Bytes bundle, Recount *recount)
{
	StateCursor *old = &pass->folded;
	bool exists;

	state_cursor_seek(old, hash);
	exists = state_cursor_next(old);
	if (exists)
	{
		pass->header.groups -= pass_count_groups(pass, old->bundle);
		bundle = bundle_sum(pass->shape, old->bundle, bundle);
	}
	bundle = bundle_prune(pass->shape, bundle);
	if (has_marked_state(pass, bundle))
	{
		recount_add(recount, hash, bundle_groups(pass->shape, bundle));
		bundle.size = 0;
	}
	pass->header.groups += pass_count_groups(pass, bundle);
	if (exists && bundle.size > 0)
		state_writer_replace(pass->writer, old, bundle);
	else if (exists)
		state_cursor_delete(old);
	else if (bundle.size > 0)
		state_writer_add(pass->writer, hash, bundle);
	pass->result.folded_changed += exists != (bundle.size > 0);
}

static void
fold_states(Pass *pass)
{
	double pages = RelationGetNumberOfBlocks(pass->tables.unfolded.heap);
	Bundler *bundler = bundler_begin(pass->shape, pages * STATES_PER_PAGE);
	Recount *recount = recount_begin(pass->view, pass->members);
	StateCursor *cursor = &pass->unfolded;
	uint64 hash;
	Bytes bundle;

	for (state_cursor_rewind(cursor); state_cursor_next(cursor); pass_step(pass))
	{
		if (cursor->hash != HEADER_HASH)
			bundler_add(bundler, cursor->hash, cursor->bundle);
		state_cursor_delete(cursor);
		pass->result.unfolded_removed++;
	}
	for (; bundler_next(bundler, &hash, &bundle); pass_step(pass))
	{
		MemoryContext caller = MemoryContextSwitchTo(pass->bundle_memory);

		fold_bundle(pass, hash, bundle, recount);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(pass->bundle_memory);
	}
	bundler_end(bundler);
	if ((bundler = recount_run(recount, pass->snapshot)) != NULL)
		pass_add_folded(pass, bundler);
	pass->header.folded_at = GetCurrentTimestamp();
	if (pass->result.unfolded_removed > 0)
		pass_write_header(pass, false);
}

static bool
has_just_failed(const Pass *pass, uint64 expected)
{
	return pass->mode == FOLD_UNASKED && pass->header.fingerprint == expected + FAILURE_TERM &&
		   !TimestampDifferenceExceeds(pass->header.failed_at, GetCurrentTimestamp(),
									   FAILED_REBUILD_RETRY_MS);
}

/* Keeps the header, which says that the rebuild failed. */
static void
discard_new_states(Pass *pass)
{
	pass_discard_unfolded(pass);
	if (pass->result.unfolded_removed > 0)
		pass_write_header(pass, false);
}

/* While no states can be kept, those that writers still append must not pile up. */
static void
fold_or_rebuild(Pass *pass, const Standing *standing)
{
	uint64 expected = standing != NULL ? header_expected(standing, &pass->tables) : 0;

	pass_begin(pass);
	pass->writer = state_writer_begin(pass->tables.folded.heap);
	if (standing == NULL || standing->obstacle != NULL)
		pass_discard_states(pass);
	else if (pass->mode != FOLD_REBUILD && pass->header.fingerprint == expected)
		fold_states(pass);
	else if (has_just_failed(pass, expected))
		discard_new_states(pass);
	else
		rebuild_view(pass, standing);
	state_writer_end(pass->writer);
	pass_end(pass);
}

FoldResult
fold_view(LiveView *view, FoldMode mode)
{
	Pass pass = {.view = view, .mode = mode, .shape = live_view_shape(view)};
	const Standing *standing = NULL;
	const char *unusable;
	Identity caller;

	CommandCounterIncrement();
	if (pass.shape == NULL)
		pass.result.obstacle = psprintf("it uses %s", view->refusal);
	else
	{
		standing = standing_lock(view, AccessShareLock);
		pass.members = standing->members;
		pass.result.obstacle = standing->obstacle;
	}
	if ((unusable = state_tables_open(view, RowExclusiveLock, &pass.tables)) != NULL)
		return (FoldResult){.obstacle = unusable};
	pass.bundle_memory =
		AllocSetContextCreate(CurrentMemoryContext, "live view fold", ALLOCSET_DEFAULT_SIZES);
	live_view_enter(view, true, &caller);
	fold_or_rebuild(&pass, standing);
	owner_leave(&caller);
	state_tables_close(&pass.tables);
	MemoryContextDelete(pass.bundle_memory);
	CommandCounterIncrement();
	return pass.result;
}
