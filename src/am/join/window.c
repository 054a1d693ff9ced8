/*
 * Looks up a batch's keys, and fills windows with their entries; see window.h.
 */
#include "postgres.h"

#include "access/visibilitymap.h"
#include "utils/memutils.h"

#include "am/join/window.h"
#include "am/repair/readiness.h"
#include "am/scan_hold.h"

/* A window takes no further outer row or batch of a scan once it has so many entries. */
#define WINDOW_ENTRIES 256
#define FIRST_ROOM 16

/* The layout of the visibility map, as in visibilitymap.c. */
#define BLOCKS_PER_MAP_BYTE (BITS_PER_BYTE / BITS_PER_HEAPBLOCK)
#define BLOCKS_PER_MAP_PAGE                                                                        \
	((uint32) (BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * BLOCKS_PER_MAP_BYTE)

static inline ScanDriver *
driver_of(const Window *window)
{
	return window->scan->opaque;
}

void
window_init(Window *window, IndexScanDesc scan, const OuterRows *outer, ScanKey keys,
			bool wants_first_only)
{
	window->scan = scan;
	window->ops = driver_of(window)->handle->method->lookup_ops;
	window->outer = outer;
	window->keys = keys;
	window->wants_first_only = wants_first_only;
	window->has_restarted = window->flag = false;
	for (int i = 0; i < MAP_PINS; i++)
		window->map_pins[i] = (MapPin){InvalidBuffer, InvalidBlockNumber, NULL};
	window->memory =
		AllocSetContextCreate(CurrentMemoryContext, "batched join", ALLOCSET_DEFAULT_SIZES);
	window->matches = palloc(FIRST_ROOM * sizeof(Match));
	window->room = FIRST_ROOM;
}

void
window_end(Window *window)
{
	for (int i = 0; i < MAP_PINS; i++)
		if (BufferIsValid(window->map_pins[i].buffer))
			ReleaseBuffer(window->map_pins[i].buffer);
}

static void
restart_scan(Window *window, uint32 row)
{
	outer_rows_set_keys(window->outer, row);
	index_rescan(window->scan, window->keys, window->scan->numberOfKeys, NULL, 0);
	window->has_restarted = true;
}

/* Returns false if no row has a word.  One that has none repeats another's, which costs little. */
static bool
take_aim(Window *window)
{
	const OuterRows *outer = window->outer;
	MemoryContext caller = MemoryContextSwitchTo(window->memory);
	bool has_word = false;
	uint64 word = 0;

	for (uint32 row = 0; row < outer->count; row++)
	{
		outer_rows_set_keys(outer, row);
		window->aims[row] =
			(uint8) window->ops->aim(window->scan, window->keys, &word, &window->flag);
		window->words[row] = word;
		has_word |= window->aims[row] != AIM_NONE;
	}
	MemoryContextSwitchTo(caller);
	return has_word;
}

void
window_look_up(Window *window)
{
	IndexHandle *handle = driver_of(window)->handle;
	Relation index = window->scan->indexRelation;
	uint32 rows = window->outer->count;
	PoolStatus status = POOL_OK;

	window->count = window->complete_rows = 0;
	window->scan_is_open = false;
	if (!window->has_restarted)
		restart_scan(window, 0);
	scan_catch_up(window->scan);
	window->sweeps = sweeps_finished(handle);
	window->guard = driver_of(window)->guard;
	if (!take_aim(window))
		return;
	handle_begin_read(handle, index);
	for (uint32 first = 0; first < rows && status == POOL_OK; first += LOOKUP_GROUP)
		status = window->ops->look_up(&handle->index, &window->words[first],
									  Min(rows - first, LOOKUP_GROUP), window->flag,
									  &window->lookups[first]);
	handle_end(handle, index, status);
}

static inline void
make_room(Window *window, uint32 more)
{
	if (likely(window->count + more <= window->room))
		return;
	window->room = 2 * (window->count + more);
	window->matches = repalloc(window->matches, window->room * sizeof(Match));
}

/* Returns false if the row needs a scan. */
static inline bool
add_lookup(Window *window, uint32 row)
{
	const Lookup *lookup = &window->lookups[row];
	Aim aim = window->aims[row];

	if (aim == AIM_NONE || lookup->count > (aim == AIM_NEAR ? 0 : LOOKUP_ROWS))
		return false;
	count_index_search(window->scan);
	make_room(window, lookup->count);
	for (uint32 i = 0; i < lookup->count; i++)
	{
		scan_require_possible_row(window->scan, lookup->rows[i]);
		window->matches[window->count++] =
			(Match){.entry = {lookup->rows[i], window->words[row], window->flag},
					.outer_row = (uint16) row,
					.needs_recheck = aim == AIM_RECHECK};
	}
	return true;
}

static void *
keep(const Window *window, const void *bytes, Size size)
{
	return memcpy(MemoryContextAlloc(window->memory, size), bytes, size);
}

static pg_noinline bool
accept_match(const Window *window, uint32 position, Match *match)
{
	IndexScanDesc scan = window->scan;

	scan->xs_recheck = match->needs_recheck;
	if (!driver_of(window)->ops->accept(scan, position))
		return false;
	match->needs_recheck = scan->xs_recheck;
	if (scan->xs_want_itup)
		match->tuple = keep(window, scan->xs_itup, IndexTupleSize(scan->xs_itup));
	return true;
}

/* Entries that share a body in the scan's batch share our copy of it too. */
static void
add_scan_batch(Window *window, uint32 row)
{
	const ScanDriver *driver = driver_of(window);
	const void *last_body = NULL;
	const void *its_copy = NULL;

	make_room(window, driver->batch.count);
	for (uint32 position = 0; position < driver->batch.count; position++)
	{
		Match *match = &window->matches[window->count];

		*match = (Match){.outer_row = (uint16) row, .needs_recheck = driver->batch.needs_recheck};
		driver->ops->locate(window->scan, position, &match->entry);
		scan_require_possible_row(window->scan, match->entry.row);
		if (match->entry.size > 0)
		{
			if (match->entry.body != last_body)
				its_copy = keep(window, match->entry.body, match->entry.size);
			last_body = match->entry.body;
			match->entry.body = its_copy;
		}
		window->count += !driver->batch.needs_accept || accept_match(window, position, match);
	}
}

/* Reads one batch of a row's scan, and returns true if that was the last. */
static bool
add_from_scan(Window *window, uint32 row)
{
	if (!window->scan_is_open)
		restart_scan(window, row);
	if (scan_next_batch(window->scan))
		add_scan_batch(window, row);
	window->scan_is_open = !driver_of(window)->batch.is_last;
	return !window->scan_is_open;
}

/* VM_ALL_VISIBLE(), which we call only to pin a page. */
static inline bool
is_all_visible(Window *window, BlockNumber block)
{
	BlockNumber number = block / BLOCKS_PER_MAP_PAGE;
	MapPin *pin = &window->map_pins[number % MAP_PINS];
	bool is_visible;

	if (likely(pin->number == number))
		return (pin->bits[block % BLOCKS_PER_MAP_PAGE / BLOCKS_PER_MAP_BYTE] >>
				(block % BLOCKS_PER_MAP_BYTE * BITS_PER_HEAPBLOCK)) &
			   VISIBILITYMAP_ALL_VISIBLE;
	pin->number = InvalidBlockNumber;
	is_visible = VM_ALL_VISIBLE(window->scan->heapRelation, block, &pin->buffer);
	if (BufferIsValid(pin->buffer))
	{
		pin->number = number;
		pin->bits = (uint8 *) PageGetContents(BufferGetPage(pin->buffer));
	}
	return is_visible;
}

static void
read_visibility_map(Window *window)
{
	const Match *end = window->matches + window->count;

	for (Match *match = window->matches; match < end; match++)
		match->is_visible = is_all_visible(window, row_block(match->entry.row));
}

/*
 * If an entry is in the index while its page is all-visible, then our snapshot sees its row, and
 * does so for good.  So VACUUM need only be kept off while we read the map: by a hold
 * (scan_hold.h), or on a standby by the test of replay_guard.h.  If it has got ahead of us, all the
 * window's rows are looked up in the table, where a new row at a freed TID is one that our snapshot
 * cannot see.
 */
static void
find_visible_rows(Window *window)
{
	ScanDriver *driver = driver_of(window);

	if (!window->guard.is_needed)
	{
		if (scan_hold(driver->handle) == window->sweeps)
			read_visibility_map(window);
		scan_hold_release();
		return;
	}
	read_visibility_map(window);
	if (replay_guard_releases(&driver->guard, window->scan->indexRelation) !=
		window->guard.releases)
		for (uint32 i = 0; i < window->count; i++)
			window->matches[i].is_visible = false;
}

void
window_fill(Window *window, uint32 row)
{
	Assert(row >= window->complete_rows && row < window->outer->count);
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(window->memory);
	window->scan_is_open &= row == window->complete_rows;
	window->count = 0;
	while (row < window->outer->count && window->count < WINDOW_ENTRIES)
	{
		if ((!window->scan_is_open && add_lookup(window, row)) || add_from_scan(window, row))
			row++;
		else if (window->wants_first_only)
			break;
	}
	window->complete_rows = row;
	if (window->scan->xs_want_itup && window->count > 0)
		find_visible_rows(window);
}

void
window_note_dead(Window *window, const Match *match)
{
	if (!window->scan->xactStartedInRecovery)
		scan_note_dead(window->scan, &match->entry, window->sweeps);
}
