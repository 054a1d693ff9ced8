/*
 * Writes the base of a log from the table, while writers append to its tail.
 *
 * The tail begins first, so it has every row that is inserted from then on.  The scan leaves out
 * the rows of running transactions, whose entries may be yet to come.  Any other row that it finds
 * was either there before the tail began, or is in the tail by the time the scan ends.  So the last
 * step deletes from the tail whatever the base has too.
 *
 * VACUUM takes the maintenance lock for a log that has no base, so it frees no TID meanwhile.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/heap/table_entries.h"
#include "am/log/base.h"
#include "am/log/batch.h"
#include "am/log/entries.h"
#include "am/log/metapage.h"
#include "am/pools/maintenance_lock.h"
#include "am/repair/row_set.h"
#include "am/repair/upgrade.h"

static void
write_draft(IndexHandle *handle, Relation heap, Relation index)
{
	SortOrder room;
	const SortOrder *order = handle_sort_order(handle, &room);
	BulkAppend base = base_begin(index);

	if (order != NULL)
	{
		Sorter *sorter = sorter_begin(index, order);

		table_entries_visit(handle, heap, index, NULL, NULL, sorter_take, sorter);
		sorter_drain(sorter, base_add, &base);
	}
	else
		table_entries_visit(handle, heap, index, NULL, NULL, base_add, &base);
	bulk_end(&base);
}

/* Marks those rows of the set that the draft has. */
static void
mark_rows_of_draft(Relation index, const LogState *log, row_set_hash *rows)
{
	LogState draft = {.blocks = log->blocks, .base = log->draft};
	LogEntries entries;

	log_entries_begin(&entries, index, &draft);
	while (log_entries_next(&entries))
	{
		RowSetMember *member = row_set_lookup(rows, entries.entry.row);

		if (member != NULL)
			member->is_marked = true;
	}
	log_entries_require_whole(&entries);
	log_entries_end(&entries);
}

/* If we get no further than this, the next attempt finds these rows in the table again. */
static void
delete_duplicates(Relation index)
{
	LogState log = log_state(index);
	BulkAppend deletes = bulk_begin(index, LOG_TAIL, CHUNK_DELETES);
	row_set_hash *rows = row_set_begin();
	LogEntries tail;

	log_entries_begin(&tail, index, &log);
	while (log_entries_next(&tail))
		row_set_add(rows, tail.entry.row);
	if (rows->members > 0)
		mark_rows_of_draft(index, &log, rows);
	log_entries_rewind(&tail);
	while (log_entries_next(&tail))
		if (row_set_lookup(rows, tail.entry.row)->is_marked)
			log_entries_delete(&tail, &deletes);
	log_entries_require_whole(&tail);
	log_entries_end(&tail);
	bulk_end(&deletes);
}

void
upgrade_if_needed(IndexHandle *handle, Relation heap, Relation index)
{
	MemoryContext memory;
	MemoryContext caller;

	Assert(maintenance_lock_is_held(index));
	log_begin_if_absent(index);
	if (log_state(index).has_base)
		return;
	memory = AllocSetContextCreate(CurrentMemoryContext, "pmaccel upgrade", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	write_draft(handle, heap, index);
	log_batches_flush(index);
	delete_duplicates(index);
	base_publish(index);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
