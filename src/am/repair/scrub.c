/*
 * Scrubs a pool; see scrub.h.  IndexOps.verify would need the writers stopped, so we use two tests
 * that do not.
 *
 * 1. Look entries of the log up, as a query would.  That finds damage to inner pages too.  It is
 * the slower test, so a scrub of a large index does a part, and the next goes on from there.
 * 2. Walk the whole pool.  It must have as many of the log's entries as the log has, and no others
 *    but strays.  We tell the log's entries by a Bloom filter, whose seed differs for each scrub.
 *
 * A primary's pool may rightly lack the entries of dead rows, which scans have dropped.  So where
 * either test finds one missing, the table decides.
 */
#include "postgres.h"

#include <time.h>

#include "access/tableam.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "am/log/batch.h"
#include "am/log/entries.h"
#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/follow.h"
#include "am/repair/scrub.h"
#include "common/settings.h"

/* All scrubs together take at most the time of one core, divided by this. */
#define SCRUB_PAUSE_FACTOR 100

#define LOOKUP_MS 2000
#define LOOKUPS_BETWEEN_CLOCKS 64

/* With four bits of one word for each entry, the filter passes about one stranger in 200. */
#define ENTRIES_PER_WORD 4
#define BITS_PER_ENTRY 4

#define MOST_STRANGERS 65536

/* An entry of the pool that the filter does not know. */
typedef struct Stranger
{
	RowId row;
	uint64 hash;
} Stranger;

typedef struct Scrub
{
	IndexHandle *handle;
	Relation heap;
	Relation index;
	LogState log;
	TimestampTz lookups_end; /* zero if all entries are to be looked up */

	uint64 seed;
	uint64 *filter;      /* of the log's entries */
	uint64 *pool_filter; /* of the pool's */
	uint64 filter_words; /* a power of two */

	uint64 known; /* entries of the pool that the filter has passed */
	Stranger *strangers;
	uint32 stranger_count;
} Scrub;

bool
scrub_is_due(const PoolHeader *header)
{
	const PoolUse *use = use_in(header);
	uint64 pause_ms = (uint64) use->scrub_ms * SCRUB_PAUSE_FACTOR * Max(shared->pool_count, 1);

	return setting_scrub_interval > 0 && (uint32) time(NULL) - use->last_scrub >=
											 Max((uint64) setting_scrub_interval, pause_ms / 1000);
}

static inline uint64
bits_of(uint64 hash)
{
	uint64 bits = 0;

	for (int i = 1; i <= BITS_PER_ENTRY; i++)
		bits |= UINT64CONST(1) << (hash >> (64 - 6 * i)) % 64;
	return bits;
}

static inline void
filter_add(const Scrub *scrub, uint64 *filter, uint64 hash)
{
	filter[hash & (scrub->filter_words - 1)] |= bits_of(hash);
}

static inline bool
filter_passes(const Scrub *scrub, const uint64 *filter, uint64 hash)
{
	return (~filter[hash & (scrub->filter_words - 1)] & bits_of(hash)) == 0;
}

static PoolStatus
report(const Scrub *scrub, const char *fault, RowId row)
{
	return pool_fail(&scrub->handle->pool, POOL_DAMAGED, "%s (%u,%u)", fault, row_block(row),
					 row_offset(row));
}

/*
 * Is this the row of a stray, or of an entry that a scan may have dropped?  Either is dead, and
 * VACUUM cannot free its TID while we hold the maintenance lock.
 */
static bool
may_differ_from_log(const Scrub *scrub, RowId row)
{
	ItemPointerData tid;
	Buffer buffer;
	Page page;
	bool is_used;

	if (scrub->handle->mode != MODE_DIRECT || !row_is_possible(row) ||
		row_block(row) >= RelationGetNumberOfBlocks(scrub->heap))
		return false;
	buffer = ReadBuffer(scrub->heap, row_block(row));
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	page = BufferGetPage(buffer);
	is_used = row_offset(row) <= PageGetMaxOffsetNumber(page) &&
			  ItemIdIsUsed(PageGetItemId(page, row_offset(row)));
	UnlockReleaseBuffer(buffer);
	row_to_tid(row, &tid);
	return is_used && !table_index_fetch_tuple_check(scrub->heap, &tid, SnapshotSelf, NULL);
}

static PoolStatus
look_up(const Scrub *scrub, const IndexEntry *entry)
{
	IndexHandle *handle = scrub->handle;
	PoolStatus status;
	bool found;

	handle_begin(handle, scrub->index);
	status = handle->method->ops->contains(&handle->index, entry, &found);
	handle_end(handle, scrub->index, POOL_OK);
	if (status == POOL_OK && !found && !may_differ_from_log(scrub, entry->row))
		return report(scrub, "there is no entry for row", entry->row);
	return status;
}

static bool
has_time(const Scrub *scrub, uint64 number)
{
	return scrub->lookups_end == 0 || number % LOOKUPS_BETWEEN_CLOCKS != 0 ||
		   GetCurrentTimestamp() < scrub->lookups_end;
}

/* Fills the filter, and does the first test. */
static PoolStatus
read_log(Scrub *scrub, LogEntries *entries, bool is_whole)
{
	MemoryContext lookup_memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel lookup", ALLOCSET_DEFAULT_SIZES);
	uint64 from = is_whole ? 0 : pool_use(&scrub->handle->pool)->scrub_from;
	uint64 stopped_at = 0;

	for (uint64 number = 0; log_entries_next(entries); number++)
	{
		MemoryContext caller;
		PoolStatus status;

		filter_add(scrub, scrub->filter, entry_hash(&entries->entry, scrub->seed));
		if (number < from || stopped_at != 0)
			continue;
		if (number == from && !is_whole)
			scrub->lookups_end = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LOOKUP_MS);
		caller = MemoryContextSwitchTo(lookup_memory);
		status = look_up(scrub, &entries->entry);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(lookup_memory);
		POOL_TRY(status);
		if (!has_time(scrub, number + 1))
			stopped_at = number + 1;
	}
	pool_use(&scrub->handle->pool)->scrub_from = stopped_at;
	return POOL_OK;
}

static void
meet_entry_of_pool(void *context, const IndexEntry *entry)
{
	Scrub *scrub = context;
	uint64 hash = entry_hash(entry, scrub->seed);

	filter_add(scrub, scrub->pool_filter, hash);
	if (filter_passes(scrub, scrub->filter, hash))
		scrub->known++;
	else if (scrub->stranger_count < MOST_STRANGERS)
		scrub->strangers[scrub->stranger_count++] = (Stranger){entry->row, hash};
}

/*
 * Teaches the filter the entries that were logged after we began, among which are all that writers
 * have added during the walk.  Returns false if VACUUM has been at work, since the pool may then
 * rightly have entries that the log has deleted.
 */
static bool
read_rest_of_log(Scrub *scrub)
{
	LogEntries entries;
	LogState rest;
	bool is_whole;

	shared_drain(scrub->handle->tag);
	log_batches_flush(scrub->index);
	rest = log_state(scrub->index);
	if (scrub->log.has_unreleased || rest.compactions != scrub->log.compactions)
		return false;
	rest.base = (LogChain){0};
	rest.tail.start = scrub->log.tail.end;
	rest.deleted = 0;
	log_entries_begin(&entries, scrub->index, &rest);
	while (log_entries_next(&entries))
		filter_add(scrub, scrub->filter, entry_hash(&entries.entry, scrub->seed));
	is_whole = log_entries_were_whole(&entries);
	log_entries_end(&entries);
	return is_whole;
}

/* For a pool that has fewer entries than the log. */
static PoolStatus
find_lost_entry(const Scrub *scrub, LogEntries *entries)
{
	log_entries_rewind(entries);
	while (log_entries_next(entries))
		if (!filter_passes(scrub, scrub->pool_filter, entry_hash(&entries->entry, scrub->seed)) &&
			!may_differ_from_log(scrub, entries->entry.row))
			return report(scrub, "there is no entry for row", entries->entry.row);
	return POOL_OK;
}

static PoolStatus
walk_pool(Scrub *scrub, LogEntries *entries)
{
	IndexHandle *handle = scrub->handle;
	uint64 live = log_live_entries(&scrub->log);
	PoolStatus status;

	scrub->strangers = palloc(MOST_STRANGERS * sizeof(Stranger));
	handle_begin(handle, scrub->index);
	status = handle->method->ops->walk(&handle->index, meet_entry_of_pool, scrub);
	handle_end(handle, scrub->index, POOL_OK);
	POOL_TRY(status);
	if (scrub->known < live && handle->mode == MODE_DIRECT)
		POOL_TRY(find_lost_entry(scrub, entries));
	else if (scrub->known < live)
		return pool_fail(&handle->pool, POOL_DAMAGED,
						 "the pool lacks " UINT64_FORMAT " of its entries", live - scrub->known);
	if (scrub->stranger_count == 0 || !read_rest_of_log(scrub))
		return POOL_OK;
	for (uint32 i = 0; i < scrub->stranger_count; i++)
		if (!filter_passes(scrub, scrub->filter, scrub->strangers[i].hash) &&
			!may_differ_from_log(scrub, scrub->strangers[i].row))
			return report(scrub, "there is an entry that the log lacks, for row",
						  scrub->strangers[i].row);
	return POOL_OK;
}

/*
 * A pool that follows is brought up to our state of the log, and may go past it.  It loses no entry
 * of that state meanwhile, since we hold the maintenance lock, unless a CHUNK_RELEASE has come
 * while we were catching up.
 */
static bool
take_state_of_log(Scrub *scrub)
{
	do
	{
		scrub->log = log_state(scrub->index);
		if (scrub->handle->mode == MODE_DIRECT)
			return true;
		if (!follow_log(scrub->handle, scrub->index))
			return false;
	} while (scrub->handle->releases_followed != scrub->log.releases);
	return true;
}

static PoolStatus
compare(Scrub *scrub, bool is_whole)
{
	uint64 most_words = pg_prevpower2_64((uint64) maintenance_work_mem * 1024 / 2 / sizeof(uint64));
	LogEntries entries;
	PoolStatus status;

	if (!take_state_of_log(scrub))
		return POOL_OK;
	scrub->filter_words =
		Min(pg_nextpower2_64(log_live_entries(&scrub->log) / ENTRIES_PER_WORD + 1024), most_words);
	scrub->filter = palloc_extended(2 * scrub->filter_words * sizeof(uint64),
									MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	scrub->pool_filter = scrub->filter + scrub->filter_words;
	log_entries_begin(&entries, scrub->index, &scrub->log);
	status = read_log(scrub, &entries, is_whole);

	/* Without all deletes, we may have looked for an entry that is rightly gone. */
	if (!log_entries_were_whole(&entries))
		status = POOL_OK;
	else if (status == POOL_OK)
		status = walk_pool(scrub, &entries);
	log_entries_end(&entries);
	return status;
}

static PoolStatus
run_scrub(Relation heap, Relation index, bool is_whole)
{
	IndexHandle *handle = handle_get(index);
	Scrub scrub = {.handle = handle, .heap = heap, .index = index, .seed = random_identity()};
	TimestampTz began = GetCurrentTimestamp();
	MemoryContext memory;
	MemoryContext caller;
	PoolStatus status;

	Assert(maintenance_lock_is_held(index));
	if (trust_require_afresh(handle, index) != VERDICT_READY)
		return POOL_OK;

	/* Set first, so that a scrub which fails or gives way is not repeated at once. */
	pool_use(&handle->pool)->last_scrub = (uint32) time(NULL);
	memory = AllocSetContextCreate(CurrentMemoryContext, "pmaccel scrub", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	status = compare(&scrub, is_whole);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	if (handle->mode < MODE_FOLLOWING || !pool_is_linked(&handle->pool))
		return POOL_OK;
	pool_use(&handle->pool)->scrub_ms =
		TimestampDifferenceMilliseconds(began, GetCurrentTimestamp());

	/* Once a pool is closed, writers no longer keep it up. */
	return pool_header(&handle->pool)->live.run == 0 ? POOL_OK : status;
}

void
scrub_pool(Relation heap, Relation index)
{
	PoolStatus status = run_scrub(heap, index, false);

	if (status == POOL_DAMAGED)
		handle_condemn(handle_get(index), index);
	else if (status != POOL_OK)
		handle_raise(handle_get(index), index, status);
}

void
scrub_whole_pool(Relation heap, Relation index)
{
	PoolStatus status = run_scrub(heap, index, true);

	if (status != POOL_OK)
		handle_raise(handle_get(index), index, status);
}
