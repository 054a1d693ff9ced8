/*
 * The steps that a fold and a rebuild share; see pass.h.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "live/parts/pending.h"
#include "live/pass.h"
#include "live/states/bundle.h"

/*
 * The snapshot comes after the standing, so it sees every transaction that wrote to the table
 * before the triggers were as the standing has them.
 */
void
pass_begin(Pass *pass)
{
	bool is_own;

	pass->snapshot = RegisterSnapshot(GetLatestSnapshot());
	if (pending_tears(pass->view->view, pass->snapshot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot fold live view \"%s\" within a statement that changes its table",
					   get_rel_name(pass->view->view)));
	PushActiveSnapshot(pass->snapshot);
	state_cursor_begin(&pass->folded, &pass->tables.folded, pass->snapshot);
	state_cursor_begin(&pass->unfolded, &pass->tables.unfolded, pass->snapshot);
	pass->header = header_read(&pass->folded, &pass->unfolded, &is_own);
}

void
pass_end(Pass *pass)
{
	state_cursor_end(&pass->folded);
	state_cursor_end(&pass->unfolded);
	PopActiveSnapshot();
	UnregisterSnapshot(pass->snapshot);
}

int64
pass_count_groups(const Pass *pass, Bytes bundle)
{
	int64 count = 0;
	Bytes state;

	for (Bytes rest = bundle_groups(pass->shape, bundle); bundle_next(&rest, &state);)
		count++;
	return count;
}

void
pass_add_folded(Pass *pass, Bundler *bundler)
{
	uint64 hash;
	Bytes bundle;

	while (bundler_next(bundler, &hash, &bundle))
	{
		MemoryContext caller = MemoryContextSwitchTo(pass->bundle_memory);

		pass->header.groups += pass_count_groups(pass, bundle);
		state_writer_add(pass->writer, hash, bundle);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(pass->bundle_memory);
		pass->result.folded_changed++;
		pass_step(pass);
	}
	bundler_end(bundler);
}

static int64
delete_all(Pass *pass, StateCursor *cursor)
{
	int64 count = 0;

	for (state_cursor_rewind(cursor); state_cursor_next(cursor); count++)
	{
		state_cursor_delete(cursor);
		pass_step(pass);
	}
	return count;
}

void
pass_discard_unfolded(Pass *pass)
{
	pass->result.unfolded_removed += delete_all(pass, &pass->unfolded);
}

void
pass_discard_states(Pass *pass)
{
	pass_discard_unfolded(pass);
	pass->result.folded_changed += delete_all(pass, &pass->folded);
}

void
pass_write_header(Pass *pass, bool is_new)
{
	state_cursor_seek(&pass->folded, HEADER_HASH);
	if (!is_new && state_cursor_next(&pass->folded))
		state_writer_replace(pass->writer, &pass->folded, header_bytes(&pass->header));
	else
		state_writer_add(pass->writer, HEADER_HASH, header_bytes(&pass->header));
}
