/*
 * Reads the entries of a table; see table_entries.h.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/tableam.h"
#include "commands/progress.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/heap/heap_reader.h"
#include "am/heap/table_entries.h"

/* So many blocks in a row keep the kernel's read-ahead going. */
#define BLOCKS_PER_CLAIM 64

/* A ParallelTableScanDesc follows, for the builds that our reader does not serve. */
struct SharedScan
{
	pg_atomic_uint64 next_block;
};

typedef struct TableScan
{
	IndexHandle *handle;
	Relation heap;
	IndexInfo *info;
	SharedScan *shared;
	SortedVisitor visit;
	void *context;
	MemoryContext memory;
	MemoryContext row_memory;
	IndexBuildResult result;
} TableScan;

static ParallelTableScanDesc
stock_scan_of(SharedScan *scan)
{
	return (ParallelTableScanDesc) ((char *) scan + BUFFERALIGN(sizeof(SharedScan)));
}

/* As table_index_build_scan() would choose it. */
Snapshot
shared_scan_snapshot(const IndexInfo *info)
{
	return info->ii_Concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;
}

size_t
shared_scan_size(Relation heap, Snapshot snapshot)
{
	return BUFFERALIGN(sizeof(SharedScan)) + table_parallelscan_estimate(heap, snapshot);
}

/* The command's active snapshot is no younger, and so keeps VACUUM from the rows that ours sees. */
void
shared_scan_begin(SharedScan *scan, Relation heap, const IndexInfo *info, Snapshot snapshot)
{
	if (scan != NULL)
	{
		pg_atomic_init_u64(&scan->next_block, 0);
		table_parallelscan_initialize(heap, stock_scan_of(scan), snapshot);
	}
	if (info->ii_Concurrent)
		UnregisterSnapshot(snapshot);
}

/* "after" is the block that follows the last one read.  The result may lie past the table's end. */
static uint64
next_block(const TableScan *scan, uint64 after)
{
	if (scan->shared == NULL || after % BLOCKS_PER_CLAIM != 0)
		return after;
	return pg_atomic_fetch_add_u64(&scan->shared->next_block, BLOCKS_PER_CLAIM);
}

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
	if (scan->info != NULL && !IsParallelWorker())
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
	for (uint64 block = next_block(scan, 0); block < heap_reader_blocks(reader);
		 block = next_block(scan, block + 1))
	{
		OffsetNumber last = heap_reader_load(reader, (BlockNumber) block);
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
		report_progress(scan, PROGRESS_SCAN_BLOCKS_DONE, (int64) block + 1);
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
					SharedScan *shared_scan, SortedVisitor visit, void *context)
{
	TableScan scan = {
		.handle = handle,
		.heap = heap,
		.info = info,
		.shared = shared_scan,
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
		scan.result.heap_tuples = table_index_build_scan(
			heap, index, info, true, !IsParallelWorker(), add_scanned_row, &scan,
			shared_scan != NULL ? table_beginscan_parallel(heap, stock_scan_of(shared_scan))
								: NULL);
	MemoryContextDelete(scan.row_memory);
	return scan.result;
}
