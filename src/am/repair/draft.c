/*
 * Reads a table into a new pool, for adapter_build() and for repair.c.
 *
 * The pool is written under the name of a draft.  Only when it is whole does it get its real name
 * and the index's token.  So a crash or an error leaves at most a draft, which the next start
 * removes.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/tableam.h"
#include "access/xlog.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "am/heap/heap_reader.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/metapage.h"
#include "am/pools/run.h"
#include "am/pools/trust.h"
#include "am/repair/draft.h"
#include "common/settings.h"

typedef struct Build
{
	IndexHandle *handle;
	Relation heap;
	Relation index;
	IndexInfo *info; /* NULL in a rebuild */
	void *method_state;
	MemoryContext memory;
	MemoryContext row_memory;
	IndexBuildResult result;
	char draft[MAXPGPATH];
} Build;

static void
add_entry(Build *build, const IndexEntry *entry, bool alive)
{
	MemoryContext caller = MemoryContextSwitchTo(build->memory);

	build->handle->method->build_add(build->method_state, entry, alive);
	build->result.index_tuples++;
	MemoryContextSwitchTo(caller);
}

static void
add_scanned_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive,
				void *context)
{
	Build *build = context;
	MemoryContext caller = MemoryContextSwitchTo(build->row_memory);
	IndexEntry entry;

	handle_encode(build->handle, index, values, isnull, tid, &entry);
	MemoryContextSwitchTo(caller);
	add_entry(build, &entry, alive);
	if (!build->row_memory->isReset)
		MemoryContextReset(build->row_memory);
}

/* A rebuild may run inside any command, whose progress it must not disturb. */
static void
report_progress(const Build *build, int parameter, int64 value)
{
	if (build->info != NULL)
		pgstat_progress_update_param(parameter, value);
}

/*
 * In a rebuild, a row that is inserted behind the reader is not missed: its writer waits for the
 * maintenance lock, and then adds the entry.  In a build, the table lock keeps other writers out,
 * so a row that is still being inserted is this transaction's own, and counts as alive.
 */
static void
add_rows_by_reader(Build *build, HeapReader *reader)
{
	RowState least_alive = build->info != NULL ? ROW_ARRIVING : ROW_LIVE;

	report_progress(build, PROGRESS_SCAN_BLOCKS_TOTAL, heap_reader_blocks(reader));
	for (BlockNumber block = 0; block < heap_reader_blocks(reader); block++)
	{
		OffsetNumber last = heap_reader_load(reader, block);
		IndexEntry entry;

		for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
		{
			RowState state = heap_reader_state(reader, offset);

			build->result.heap_tuples += state >= least_alive;
			if (state > ROW_DEAD && heap_reader_entry(reader, offset, &entry))
				add_entry(build, &entry, state >= least_alive);
		}
		report_progress(build, PROGRESS_SCAN_BLOCKS_DONE, block + 1);
	}

	/*
	 * This sets indcheckxmin, which keeps the index from snapshots that could see the older
	 * versions.
	 */
	if (build->info != NULL && heap_reader_passed_versions(reader))
		build->info->ii_BrokenHotChain = true;
}

/*
 * Our reader is several times as fast as table_index_build_scan(), which locks the page for each
 * row.  We leave concurrent builds and indexes with expressions to the stock scan.  We leave empty
 * tables to it as well: ON COMMIT DELETE ROWS passes an IndexInfo without the predicate, which must
 * not be evaluated then.
 */
static bool
wants_reader(const Build *build)
{
	return build->info == NULL || (!build->info->ii_Concurrent && index_is_plain(build->info) &&
								   RelationGetNumberOfBlocks(build->heap) > 0);
}

static void
fill_draft(Build *build)
{
	IndexHandle *handle = build->handle;
	const Method *method = handle->method;
	HeapReader *reader = NULL;

	if (wants_reader(build))
		reader = heap_reader_begin(handle, build->heap, build->index, build->info != NULL);
	build->method_state = method->build_begin(&handle->index, build->index, build->info);
	report_progress(build, PROGRESS_CREATEIDX_SUBPHASE, PHASE_SCAN);
	if (reader != NULL)
		add_rows_by_reader(build, reader);
	else
		build->result.heap_tuples = table_index_build_scan(
			build->heap, build->index, build->info, true, true, add_scanned_row, build, NULL);
	report_progress(build, PROGRESS_CREATEIDX_SUBPHASE, PHASE_WRITE);
	handle_begin(handle, build->index);
	handle_end(handle, build->index, method->build_finish(build->method_state));
	if (reader != NULL)
		heap_reader_end(reader);
}

static void
raise_unless_ok(const Build *build, PoolStatus status)
{
	if (status != POOL_OK)
		handle_raise(build->handle, build->index, status);
}

/*
 * Gives the draft its real name, and the index a token that matches it.  A crash between the two
 * leaves tokens that differ, and the pool is rebuilt.  trust_examine() takes the metapage's lock
 * too, so no running process sees one without the other.
 */
static void
publish_draft(Build *build, TimestampTz began)
{
	IndexHandle *handle = build->handle;
	Pool *pool = &handle->pool;
	PoolControl control = run_control_data(pool, POOL_DIRTY, token_generate());
	XLogRecPtr logged;
	Buffer metapage;

	header_set_control(pool_header(pool), &control);
	trust_open_live(pool, build->info != NULL ? OPENED_BY_BUILD : OPENED_BY_REBUILD, began);
	if (pool->medium == POOL_MEDIUM_PMEM)
		raise_unless_ok(build, pool_sync_header(pool));
	raise_unless_ok(build, pool_close_trimmed(pool));

	metapage = metapage_lock(build->index);
	Assert(BufferIsValid(metapage));
	if (!handle->name.temporary)
		pool_file_publish(&handle->name, build->draft);

	/*
	 * We left out rows whose deleters have committed, perhaps asynchronously.  The token's WAL
	 * record follows those commits, so a crash that revives such a row also loses the token, and
	 * the pool is rebuilt.  A new index needs no flush, since nobody else sees it before a later
	 * commit.
	 */
	logged = metapage_set_token(build->index, metapage, control.token);
	if (build->info == NULL)
		XLogFlush(logged);
	UnlockReleaseBuffer(metapage);
}

static void
discard_draft(int code, Datum argument)
{
	Build *build = (Build *) DatumGetPointer(argument);

	if (!build->handle->name.temporary)
		unlink(build->draft);
	handle_close(build->handle);
}

static void
choose_draft_path(Build *build)
{
	IndexHandle *handle = build->handle;

	if (handle->name.temporary)
	{
		/* The server deletes such a file when the session ends, however it ends. */
		handle->temporary_file = OpenTemporaryFile(true);
		strlcpy(build->draft, FilePathName(handle->temporary_file), MAXPGPATH);
		return;
	}
	pool_directory_require();
	pool_draft_path(&handle->name, build->draft);
}

static void
run_build(Build *build)
{
	IndexHandle *handle = build->handle;
	TimestampTz began = GetCurrentTimestamp();
	MemoryContext caller = CurrentMemoryContext;

	trust_revoke(handle, build->index);
	choose_draft_path(build);
	build->memory = AllocSetContextCreate(caller, "pmaccel build", ALLOCSET_DEFAULT_SIZES);
	build->row_memory = AllocSetContextCreate(build->memory, "pmaccel row", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(build->memory);
	PG_ENSURE_ERROR_CLEANUP(discard_draft, PointerGetDatum(build));
	{
		handle->building = true;
		raise_unless_ok(build, pool_create(&handle->pool, shared_host(), handle->tag, build->draft,
										   handle->method->ops->kind));
		pool_choose_flusher(&handle->pool, setting_always_flush);
		fill_draft(build);
		publish_draft(build, began);
		handle->building = false;
	}
	PG_END_ENSURE_ERROR_CLEANUP(discard_draft, PointerGetDatum(build));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(build->memory);
}

IndexBuildResult
build_pool(IndexHandle *handle, Relation heap, Relation index, IndexInfo *info)
{
	Build build = {.handle = handle, .heap = heap, .index = index, .info = info};

	run_build(&build);
	return build.result;
}

void
rebuild_pool(IndexHandle *handle, Relation heap, Relation index)
{
	Build build = {.handle = handle, .heap = heap, .index = index};

	Assert(maintenance_lock_is_held(index));
	run_build(&build);
}
