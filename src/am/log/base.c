/*
 * Writes the base of a log; see base.h.
 */
#include "postgres.h"

#include "storage/fd.h"
#include "utils/memutils.h"

#include "am/log/base.h"
#include "am/log/entries.h"
#include "am/log/metapage.h"
#include "pmem/disk_space.h"

/* A smaller log would give no page back. */
#define LEAST_PAGES_TO_COMPACT 4

BulkAppend
base_begin(Relation index)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);
	LogState state = *metapage_state(metapage);
	PageRun unfinished = chain_pages(&state.draft);

	state.draft = (LogChain){0};
	if (unfinished.count > 0)
		log_free_pages(index, metapage, &state, unfinished, (PageRun){0});
	UnlockReleaseBuffer(metapage);
	return bulk_begin(index, LOG_DRAFT, CHUNK_ENTRIES);
}

void
base_add(void *draft, const IndexEntry *entry, bool alive)
{
	bulk_add(draft, entry, alive);
}

void
base_publish(Relation index)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);
	LogState state = *metapage_state(metapage);

	Assert(!state.has_base);
	state.base = state.draft;
	state.draft = (LogChain){0};
	state.has_base = true;

	/* No pool has seen the deletes so far. */
	state.has_unreleased = false;
	metapage_update(index, metapage, &state);
	UnlockReleaseBuffer(metapage);
}

/*
 * The draft takes the place of the base, and of the tail up to a cursor.  The old tail's pages are
 * freed last, so that they are the last to be reused.
 */
static void
replace_by_draft(Relation index, const LogCursor *covered)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);
	LogState state = *metapage_state(metapage);
	Buffer first_kept = log_page(index, &state, covered->block);
	PageRun old_base = chain_pages(&state.base);
	PageRun old_tail = {.first = state.tail.start.block,
						.last = log_page_head(BufferGetPage(first_kept))->previous,
						.count = covered->bytes / LOG_PAGE_CAPACITY -
								 state.tail.start.bytes / LOG_PAGE_CAPACITY};

	UnlockReleaseBuffer(first_kept);
	state.base = state.draft;
	state.draft = (LogChain){0};
	state.tail.start = *covered;
	state.tail.pages -= old_tail.count;
	state.deleted = 0;
	state.compactions++;
	log_free_pages(index, metapage, &state, old_base, old_tail);
	UnlockReleaseBuffer(metapage);
}

/* An error would fail the VACUUM, and so keep it from advancing relfrozenxid. */
static bool
has_room_for_copy(Relation index, const LogState *log)
{
	double live_share =
		(double) log_live_entries(log) / (double) (log_live_entries(log) + log->deleted);
	double pages =
		live_share * (log->base.pages + log->tail.pages) - log->free_pages - log->draft.pages;
	int fd = OpenTransientFile(relation_path(index), O_RDONLY | PG_BINARY);
	bool has_room;

	if (fd < 0)
		return false;

	/* As much again goes to WAL, which may be on the same disk. */
	has_room = 2 * pages * BLCKSZ <= (double) disk_space_available(fd);
	CloseTransientFile(fd);
	return has_room;
}

/*
 * A delete takes about half the room of a small entry.  So with half as many deletes as live
 * entries, the pages in use are nearly twice what those need.
 */
static bool
is_due(Relation index, const LogState *log)
{
	return log->has_base && !log->has_unreleased && log->deleted > log_live_entries(log) / 2 &&
		   log->base.pages + log->tail.pages >= LEAST_PAGES_TO_COMPACT &&
		   has_room_for_copy(index, log);
}

void
log_compact_if_due(Relation index, const SortOrder *order)
{
	LogState log = log_state(index);
	MemoryContext memory;
	MemoryContext caller;
	LogEntries entries;
	BulkAppend draft;

	if (!is_due(index, &log))
		return;
	memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel compaction", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	draft = base_begin(index);
	log_entries_begin(&entries, index, &log);
	log_entries_visit(&entries, order, base_add, &draft);
	bulk_end(&draft);
	if (log_entries_were_whole(&entries))
		replace_by_draft(index, &log.tail.end);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
