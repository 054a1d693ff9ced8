/*
 * Takes tuples from the pages of a sequential scan, in place of the scan's own node.  feed_next()
 * calls this.
 *
 * heap_getnext() still moves the scan from page to page.  So it prunes the page, lists its visible
 * tuples, takes predicate locks, looks for serialization conflicts, and shares the table among
 * parallel workers, all as under the node.  We only take the rest of that list at once, and count
 * the rows for the statistics and EXPLAIN as if each had been asked for.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"

#include "agg/feed/step.h"
#include "agg/records/record.h"

/* Of each tuple.  They are fetched from memory while the scan looks up the next pages. */
#define PREFETCHED_BYTES 144

static void
release_pages(Pages *pages)
{
	while (pages->pin_count > 0)
		ReleaseBuffer(pages->pins[--pages->pin_count]);
}

/* Adds the scan's current tuple and those after it on its page, and returns the new count. */
static int
take_page(Pages *pages, HeapScanDesc scan, int count)
{
	Page page = BufferGetPage(scan->rs_cbuf);
	int first = (int) scan->rs_cindex;
	int taken = Min((int) scan->rs_ntuples - first, VECTOR_ROWS - count);
	HeapTupleHeader *tuples = pages->tuples + count;

	/* The vectors will point into the page after the scan has moved on. */
	IncrBufferRefCount(scan->rs_cbuf);
	pages->pins[pages->pin_count++] = scan->rs_cbuf;
	for (int i = 0; i < taken; i++)
	{
		ItemId item = PageGetItemId(page, scan->rs_vistuples[first + i]);

		tuples[i] = (HeapTupleHeader) PageGetItem(page, item);
		__builtin_prefetch(&tuples[i]->t_infomask2);
		__builtin_prefetch((char *) tuples[i] +
						   Min(ItemIdGetLength(item) - 1, PREFETCHED_BYTES / 2));
		__builtin_prefetch((char *) tuples[i] + Min(ItemIdGetLength(item) - 1, PREFETCHED_BYTES));
	}
	scan->rs_cindex = first + taken - 1;
	for (int i = 1; i < taken; i++)
		pgstat_count_heap_getnext(scan->rs_base.rs_rd);
	return count + taken;
}

static int
take_tuples(Pages *pages)
{
	ScanState *node = pages->scan;
	int most_pins = Min(MOST_PINNED_PAGES, Max(NBuffers / MaxBackends, 1));
	int count = 0;

	/* As in SeqNext(); a parallel scan has been begun already. */
	if (node->ss_currentScanDesc == NULL)
		node->ss_currentScanDesc =
			table_beginscan(node->ss_currentRelation, node->ps.state->es_snapshot, 0, NULL);
	Assert((node->ss_currentScanDesc->rs_flags & SO_ALLOW_PAGEMODE) != 0);
	while (count < VECTOR_ROWS && pages->pin_count < most_pins && !pages->is_exhausted)
	{
		pages->is_exhausted = heap_getnext(node->ss_currentScanDesc, ForwardScanDirection) == NULL;
		if (!pages->is_exhausted)
			count = take_page(pages, (HeapScanDesc) node->ss_currentScanDesc, count);
	}
	return count;
}

/* Drops the rows that fail the scan's filter, and returns how many are left. */
static int
apply_filter(Feed *feed, int count)
{
	Pages *pages = feed->pages;
	int passed[VECTOR_ROWS];
	int kept = 0;

	deform_columns(feed, feed->filter_columns, count);
	evaluate_steps(feed, feed->filter_steps, count);
	for (int i = 0; i < count; i++)
	{
		passed[kept] = i;
		kept += !feed->filter->vector.nulls[i] & DatumGetBool(feed->filter->vector.values[i]);
	}
	InstrCountFiltered1(feed->child, count - kept);
	if (kept == count)
		return count;
	for (int i = 0; i < kept; i++)
	{
		pages->tuples[i] = pages->tuples[passed[i]];
		pages->cursors[i] = pages->cursors[passed[i]];
	}
	for (int column = 0; column < feed->filter_columns; column++)
	{
		Step *step = feed->columns[column];

		for (int i = 0; i < kept && step != NULL; i++)
		{
			step->vector.values[i] = step->vector.values[passed[i]];
			step->vector.nulls[i] = step->vector.nulls[passed[i]];
		}
	}
	return kept;
}

int
pages_read(Feed *feed)
{
	Pages *pages = feed->pages;
	Instrumentation *instrument = feed->child->instrument;
	int count;

	if (instrument != NULL)
		InstrStartNode(instrument);
	do
	{
		CHECK_FOR_INTERRUPTS();
		release_pages(pages);
		reset_if_used(feed->values);
		count = take_tuples(pages);
		feed->is_done = count == 0;
		deform_begin(pages, count);
		if (feed->filter != NULL)
			count = apply_filter(feed, count);
	} while (count == 0 && !feed->is_done);
	deform_columns(feed, feed->column_count, count);
	if (instrument != NULL)
		InstrStopNode(instrument, count);
	return count;
}
