/*
 * Makes a new pool: from the table for adapter_build(), and from the log for repair.c.
 *
 * The pool is written under the name of a draft, and gets its real name only when it is whole.  So
 * a crash or an error leaves at most a draft, which the next start removes.
 */
#include "postgres.h"

#include <unistd.h>

#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "am/log/base.h"
#include "am/log/entries.h"
#include "am/log/metapage.h"
#include "am/parallel/parallel_build.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/draft.h"
#include "am/repair/load_progress.h"
#include "common/settings.h"

typedef struct Draft
{
	IndexHandle *handle;
	Relation index;
	SortOrder room_for_order;
	const SortOrder *order; /* NULL if the method takes entries as they come */
	void *method_state;
	LoadProgress progress;
	LogState log; /* whose entries the draft holds */
	char path[MAXPGPATH];

	/* Only for a load whose order rests on a comparison function. */
	bool is_misordered;
	bool sorts_base;
	IndexEntry previous;
	void *previous_body;

	/* Only for a build. */
	Relation heap;
	IndexInfo *info;
	BulkAppend base;
	IndexBuildResult result;
} Draft;

static inline void
raise_unless_ok(const Draft *draft, PoolStatus status)
{
	if (unlikely(status != POOL_OK))
		handle_raise(draft->handle, draft->index, status);
}

static void
begin_method(Draft *draft, uint64 count)
{
	IndexHandle *handle = draft->handle;

	if (draft->order != NULL)
	{
		draft->progress = (LoadProgress){.is_shown = draft->info != NULL, .added = (int64) count};
		load_progress_show(&draft->progress);
		handle_begin(handle, draft->index);
	}
	draft->method_state =
		handle->method->build_begin(&handle->index, draft->index, draft->info, count);
}

static void
add_to_pool(void *context, const IndexEntry *entry, bool alive)
{
	Draft *draft = context;

	raise_unless_ok(draft, draft->handle->method->build_add(draft->method_state, entry, alive));
	if (draft->order != NULL)
		load_progress_step(&draft->progress, &draft->handle->pool);
}

static void
finish_method(const Draft *draft)
{
	if (draft->order == NULL)
		handle_begin(draft->handle, draft->index);
	handle_end(draft->handle, draft->index,
			   draft->handle->method->build_finish(draft->method_state));
}

static void
add_to_pool_and_base(void *context, const IndexEntry *entry, bool alive)
{
	add_to_pool(context, entry, alive);
	bulk_add(&((Draft *) context)->base, entry, alive);
}

static void
add_sorted_table(Draft *draft, ParallelBuild *parallel)
{
	Sorter *sorter = parallel != NULL ? sorter_begin_within(draft->index, draft->order,
															parallel_build_sort_memory(parallel))
									  : sorter_begin(draft->index, draft->order);
	SharedScan *scan = parallel != NULL ? parallel_build_scan(parallel) : NULL;

	if (parallel == NULL || scan != NULL)
		draft->result = table_entries_visit(draft->handle, draft->heap, draft->index, draft->info,
											scan, sorter_take, sorter);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_WRITE);

	/* Sort before we wait for the workers to do the same. */
	sorter_perform(sorter);
	if (parallel != NULL)
		parallel_build_await_scan(parallel, &draft->result);
	begin_method(draft, (uint64) draft->result.index_tuples);
	if (parallel != NULL)
		parallel_build_drain(parallel, sorter, add_to_pool_and_base, draft);
	else
		sorter_drain(sorter, add_to_pool_and_base, draft);
}

static void
add_unsorted_table(Draft *draft)
{
	begin_method(draft, 0);
	draft->result = table_entries_visit(draft->handle, draft->heap, draft->index, draft->info, NULL,
										add_to_pool_and_base, draft);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_WRITE);
}

static bool
fill_from_table(Draft *draft)
{
	ParallelBuild *parallel;

	draft->base = base_begin(draft->index);
	parallel =
		parallel_build_begin(draft->handle, draft->heap, draft->index, draft->info, &draft->base);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_SCAN);
	if (draft->order != NULL)
		add_sorted_table(draft, parallel);
	else
		add_unsorted_table(draft);
	finish_method(draft);
	bulk_end(&draft->base);
	if (parallel != NULL)
		parallel_build_end(parallel);
	base_publish(draft->index);
	draft->log = log_state(draft->index);
	return true;
}

static void
add_if_in_order(void *context, const IndexEntry *entry, bool alive)
{
	Draft *draft = context;

	if (draft->previous.row != 0 && !sorts_before(draft->order, &draft->previous, entry))
		draft->is_misordered = true;
	if (draft->is_misordered)
		return;
	add_to_pool(draft, entry, alive);
	draft->previous = *entry;
	if (entry->size > 0)
		draft->previous.body = memcpy(draft->previous_body, entry->body, entry->size);
}

/*
 * The base is out of order if a collation has changed since it was written, or differs on this
 * server.  The first attempt finds that out, and the second sorts all entries.
 */
static void
add_entries_of_log(Draft *draft, LogEntries *entries)
{
	draft->sorts_base |= draft->is_misordered;
	draft->is_misordered = false;
	if (draft->order == NULL || draft->order->compare_bodies == NULL)
		log_entries_visit(entries, draft->order, add_to_pool, draft);
	else if (!draft->sorts_base)
	{
		draft->previous.row = 0;
		draft->previous_body = palloc(SORTER_MAX_BODY);
		log_entries_visit(entries, draft->order, add_if_in_order, draft);
	}
	else
	{
		Sorter *sorter = sorter_begin(draft->index, draft->order);

		log_entries_visit(entries, NULL, sorter_take, sorter);
		sorter_drain(sorter, add_to_pool, draft);
	}
}

/* Returns false if we must begin again, as when a compaction overtook us. */
static bool
fill_from_log(Draft *draft)
{
	LogEntries entries;
	bool is_whole;

	draft->log = log_state(draft->index);
	log_entries_begin(&entries, draft->index, &draft->log);
	begin_method(draft, log_live_entries(&draft->log));
	add_entries_of_log(draft, &entries);
	is_whole = log_entries_were_whole(&entries) && !draft->is_misordered;
	log_entries_end(&entries);
	if (is_whole)
		finish_method(draft);
	else if (draft->order != NULL)
		handle_end(draft->handle, draft->index, POOL_OK);
	return is_whole;
}

/* Nobody writes to an index during its build, so that pool has nothing to catch up with. */
static void
publish_draft(Draft *draft, TimestampTz began)
{
	IndexHandle *handle = draft->handle;
	Pool *pool = &handle->pool;

	trust_open(pool, &draft->log, draft->info != NULL ? OPENED_BY_BUILD : OPENED_BY_REBUILD, began);
	if (draft->info != NULL)
	{
		handle->mode = MODE_FOLLOWING;
		trust_advance(handle, draft->index, MODE_DIRECT);
		handle_forget_pool(handle);
	}
	raise_unless_ok(draft, pool_close_trimmed(pool));
	if (!handle->name.temporary)
		pool_file_publish(&handle->name, draft->path);
}

static void
discard_draft(int code, Datum argument)
{
	Draft *draft = (Draft *) DatumGetPointer(argument);

	if (!draft->handle->name.temporary)
		unlink(draft->path);
	handle_close(draft->handle);
}

static void
choose_draft_path(Draft *draft)
{
	IndexHandle *handle = draft->handle;

	if (handle->name.temporary)
	{
		/* The server deletes such a file when the session ends, however it ends. */
		handle->temporary_file = OpenTemporaryFile(true);
		strlcpy(draft->path, FilePathName(handle->temporary_file), MAXPGPATH);
		return;
	}
	pool_directory_require();
	pool_draft_path(&handle->name, draft->path);
}

static bool
make_pool(Draft *draft, bool (*fill)(Draft *draft))
{
	IndexHandle *handle = draft->handle;
	TimestampTz began = GetCurrentTimestamp();
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel build", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	volatile bool is_whole = false;

	draft->order = handle_sort_order(handle, &draft->room_for_order);
	trust_revoke(handle, draft->index);
	choose_draft_path(draft);
	PG_ENSURE_ERROR_CLEANUP(discard_draft, PointerGetDatum(draft));
	{
		handle->building = true;
		raise_unless_ok(draft, pool_create(&handle->pool, shared_host(), handle->tag, draft->path,
										   handle->method->ops->kind));
		pool_choose_flusher(&handle->pool, setting_always_flush);
		is_whole = fill(draft);
		if (is_whole)
			publish_draft(draft, began);
		else
			discard_draft(0, PointerGetDatum(draft));
		handle->building = false;
	}
	PG_END_ENSURE_ERROR_CLEANUP(discard_draft, PointerGetDatum(draft));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return is_whole;
}

IndexBuildResult
build_pool(IndexHandle *handle, Relation heap, Relation index, IndexInfo *info)
{
	Draft draft = {.handle = handle, .index = index, .heap = heap, .info = info};

	make_pool(&draft, fill_from_table);
	return draft.result;
}

void
load_pool(IndexHandle *handle, Relation index)
{
	Draft draft = {.handle = handle, .index = index};

	Assert(maintenance_lock_is_held(index));
	while (!make_pool(&draft, fill_from_log))
		CHECK_FOR_INTERRUPTS();
}
