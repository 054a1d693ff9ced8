/*
 * Verifies an index; see check.h.
 *
 * IndexOps.verify checks the structure's invariants and shows us every entry, and the log shows us
 * its own.  For each of the two, we keep each entry's
 * TID and a hash of its key, sort them by TID, and walk the table beside them.  If they do not fit
 * maintenance_work_mem, each pass covers only a range of TIDs, and verifies the structure again.
 *
 * The maintenance lock is held throughout, so no sweep or tidy can change the pool between two
 * passes.  It is taken before the epoch, and heap pages are read outside the epoch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/check.h"
#include "am/check_unique.h"
#include "am/heap/heap_reader.h"
#include "am/log/entries.h"
#include "am/log/batch.h"
#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/readiness.h"

#define FIRST_CAPACITY 1024

typedef struct SeenEntry
{
	RowId row;
	uint64 fingerprint;
} SeenEntry;

#define ST_SORT sort_by_row
#define ST_ELEMENT_TYPE SeenEntry
#define ST_COMPARE(a, b) (((a)->row > (b)->row) - ((a)->row < (b)->row))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct Check
{
	IndexHandle *handle;
	Relation index;
	HeapReader *reader;
	bool is_of_log;

	/*
	 * This pass keeps the entries whose rows are at least "first" and less than "end".  make_room()
	 * lowers "end" when memory is full.
	 */
	RowId first;
	RowId end;
	SeenEntry *seen;
	size_t count;
	size_t capacity;
	size_t max_capacity;
} Check;

#define ROW_LIMIT ((RowId) 1 << ROW_BITS)

static void
report(const Check *check, const char *fault, RowId row)
{
	if (check->is_of_log)
		ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
				errmsg("index \"%s\" does not match its table: %s (%u,%u)",
					   RelationGetRelationName(check->index), fault, row_block(row),
					   row_offset(row)),
				errhint("Use REINDEX."));
	handle_raise(check->handle, check->index,
				 pool_fail(&check->handle->pool, POOL_DAMAGED, "%s (%u,%u)", fault, row_block(row),
						   row_offset(row)));
}

static void
make_room(Check *check)
{
	if (check->capacity < check->max_capacity)
	{
		check->capacity = Min(check->capacity * 2, check->max_capacity);
		check->seen = repalloc_huge(check->seen, check->capacity * sizeof(SeenEntry));
		return;
	}

	/* Keep the lower half, and leave the rest to the next pass. */
	sort_by_row(check->seen, check->count);
	check->count /= 2;
	check->end = check->seen[check->count].row;
	if (check->seen[check->count - 1].row == check->end)
		report(check, "there are two entries for row", check->end);
}

static void
keep_entry(void *context, const IndexEntry *entry)
{
	Check *check = context;

	if (check->count == check->capacity)
		make_room(check);
	if (entry->row >= check->first && entry->row < check->end)
		check->seen[check->count++] = (SeenEntry){entry->row, entry_fingerprint(entry)};
}

static PoolStatus
verify_structure(Check *check)
{
	IndexHandle *handle = check->handle;
	PoolMarks marks;
	uint64_t leaked;

	Assert(handle_in_epoch(handle) && maintenance_lock_is_held(check->index));
	folios_suspect(&handle->pool, FOLIO_SEARCH);
	marks_begin(&marks, &handle->pool);
	POOL_TRY(handle->method->ops->verify(&handle->index, &marks, keep_entry, check));

	/* A cancelled operation may leak a block until the next recovery, which is no fault. */
	POOL_TRY(marks_check_free_space(&marks, &leaked));
	marks_end(&marks);
	return POOL_OK;
}

static void
read_log(Check *check)
{
	LogState log = log_state(check->index);
	LogEntries entries;

	log_entries_begin(&entries, check->index, &log);
	while (log_entries_next(&entries))
		keep_entry(check, &entries.entry);
	log_entries_require_whole(&entries);
	log_entries_end(&entries);
}

/* "found" is the index's entry for the row, or NULL. */
static void
compare_row(const Check *check, RowId row, const SeenEntry *found)
{
	RowState state = heap_reader_state(check->reader, row_offset(row));
	IndexEntry entry;

	if (state == ROW_ABSENT && found != NULL)
		report(check, "there is an entry for missing row", row);

	/* A concurrent build leaves out deleted rows, so only the live ones must be there. */
	if (state != ROW_LIVE)
		return;
	if (!heap_reader_entry(check->reader, row_offset(row), &entry))
	{
		if (found != NULL)
			report(check, "there is an entry outside the index's predicate, for row", row);
	}
	else if (found == NULL)
		report(check, "there is no entry for row", row);
	else if (found->fingerprint != entry_fingerprint(&entry))
		report(check, "there is an entry with the wrong key for row", row);
}

static void
compare_with_table(const Check *check)
{
	const SeenEntry *found = check->seen;
	const SeenEntry *end = found + check->count;
	BlockNumber blocks = heap_reader_blocks(check->reader);

	for (BlockNumber block = row_block(check->first);
		 block < blocks && (RowId) block << ROW_OFFSET_BITS < check->end; block++)
	{
		RowId base = (RowId) block << ROW_OFFSET_BITS;
		RowId past = base + heap_reader_load(check->reader, block) + 1;

		for (RowId row = Max(base + 1, check->first); row < Min(past, check->end); row++)
		{
			if (found < end && found->row < row)
				report(check, "there is an entry for missing row", found->row);
			if (found + 1 < end && found[1].row == found->row)
				report(check, "there are two entries for row", found->row);
			compare_row(check, row, found < end && found->row == row ? found++ : NULL);
		}
	}
	if (found < end)
		report(check, "there is an entry for missing row", found->row);
}

static void
compare_in_passes(Check *check, bool is_of_log)
{
	check->is_of_log = is_of_log;
	for (check->first = 0; check->first < ROW_LIMIT; check->first = check->end)
	{
		check->end = ROW_LIMIT;
		check->count = 0;
		if (is_of_log)
			read_log(check);
		else
		{
			handle_begin_read(check->handle, check->index);
			handle_end(check->handle, check->index, verify_structure(check));
		}
		sort_by_row(check->seen, check->count);
		compare_with_table(check);
	}
}

/* The log comes first, since a new pool would not mend a fault that the log has too. */
static void
run_check(Relation heap, Relation index, bool checks_uniqueness)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Check check = {
		.handle = handle_get(index),
		.index = index,
		.seen = palloc(FIRST_CAPACITY * sizeof(SeenEntry)),
		.capacity = FIRST_CAPACITY,
		.max_capacity = (size_t) maintenance_work_mem * 1024 / sizeof(SeenEntry),
	};

	handle_settle(check.handle);
	maintenance_lock(index);
	if (trust_require_afresh(check.handle, index) != VERDICT_READY)
		make_ready(check.handle, index);
	check.reader = heap_reader_begin(check.handle, heap, index, false);
	log_batches_flush(index);
	compare_in_passes(&check, true);
	compare_in_passes(&check, false);

	/* While the reader is open, index expressions run as the table's owner. */
	if (checks_uniqueness)
		check_uniqueness(check.handle, heap, index);
	heap_reader_end(check.reader);
	maintenance_unlock(index);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

void
check_entries(Relation heap, Relation index)
{
	run_check(heap, index, false);
}

void
check_index(Relation heap, Relation index)
{
	run_check(heap, index, index->rd_index->indisunique);
}
