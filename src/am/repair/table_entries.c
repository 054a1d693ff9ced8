/*
 * Reads the entries of a table; see table_entries.h.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "am/heap/heap_reader.h"
#include "am/repair/table_entries.h"

typedef struct TableScan
{
	IndexHandle *handle;
	Relation heap;
	IndexInfo *info;
	SortedVisitor visit;
	void *context;
	MemoryContext memory;
	MemoryContext row_memory;
	IndexBuildResult result;
} TableScan;

static void
add_entry(TableScan *scan, const IndexEntry *entry, bool alive)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->memory);

	scan->visit(scan->context, entry, alive);
	scan->result.index_tuples++;
	MemoryContextSwitchTo(caller);
}

static void
add_scanned_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive,
				void *context)
{
	TableScan *scan = context;
	MemoryContext caller = MemoryContextSwitchTo(scan->row_memory);
	IndexEntry entry;

	handle_encode(scan->handle, index, values, isnull, tid, &entry);
	MemoryContextSwitchTo(caller);
	add_entry(scan, &entry, alive);
	if (!scan->row_memory->isReset)
		MemoryContextReset(scan->row_memory);
}

/* An upgrade may run inside any command, whose progress it must not disturb. */
static void
report_progress(const TableScan *scan, int parameter, int64 value)
{
	if (scan->info != NULL)
		pgstat_progress_update_param(parameter, value);
}

/*
 * In a build, the table lock keeps other writers out, so a row that is still being inserted is this
 * transaction's own, and counts as alive.
 */
static void
add_rows_by_reader(TableScan *scan, HeapReader *reader)
{
	RowState least_alive = scan->info != NULL ? ROW_ARRIVING : ROW_LIVE;

	report_progress(scan, PROGRESS_SCAN_BLOCKS_TOTAL, heap_reader_blocks(reader));
	for (BlockNumber block = 0; block < heap_reader_blocks(reader); block++)
	{
		OffsetNumber last = heap_reader_load(reader, block);
		IndexEntry entry;

		for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
		{
			RowState state = heap_reader_state(reader, offset);

			scan->result.heap_tuples += state >= least_alive;
			if (scan->info == NULL && heap_reader_writer_is_running(reader, offset))
				continue;
			if (state > ROW_DEAD && heap_reader_entry(reader, offset, &entry))
				add_entry(scan, &entry, state >= least_alive);
		}
		report_progress(scan, PROGRESS_SCAN_BLOCKS_DONE, block + 1);
	}

	/*
	 * This sets indcheckxmin, which keeps the index from snapshots that could see the older
	 * versions.
	 */
	if (scan->info != NULL && heap_reader_passed_versions(reader))
		scan->info->ii_BrokenHotChain = true;
}

/*
 * Our reader is several times as fast as table_index_build_scan(), which locks the page for each
 * row.  We leave concurrent builds and indexes with expressions to the stock scan.  We leave empty
 * tables to it as well: ON COMMIT DELETE ROWS passes an IndexInfo without the predicate, which must
 * not be evaluated then.
 */
static bool
wants_reader(const TableScan *scan)
{
	return scan->info == NULL || (!scan->info->ii_Concurrent && index_is_plain(scan->info) &&
								  RelationGetNumberOfBlocks(scan->heap) > 0);
}

IndexBuildResult
table_entries_visit(IndexHandle *handle, Relation heap, Relation index, IndexInfo *info,
					SortedVisitor visit, void *context)
{
	TableScan scan = {
		.handle = handle,
		.heap = heap,
		.info = info,
		.visit = visit,
		.context = context,
		.memory = CurrentMemoryContext,
		.row_memory =
			AllocSetContextCreate(CurrentMemoryContext, "pmaccel row", ALLOCSET_DEFAULT_SIZES),
	};

	if (wants_reader(&scan))
	{
		HeapReader *reader = heap_reader_begin(handle, heap, index, info != NULL);

		add_rows_by_reader(&scan, reader);
		heap_reader_end(reader);
	}
	else
		scan.result.heap_tuples =
			table_index_build_scan(heap, index, info, true, true, add_scanned_row, &scan, NULL);
	MemoryContextDelete(scan.row_memory);
	return scan.result;
}
