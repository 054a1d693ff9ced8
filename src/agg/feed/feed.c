/*
 * Creates a Feed and fills its vectors, for the fast grouper.  The loop here asks the child for one
 * row at a time, and pages.c has the faster one for a plain scan.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "optimizer/optimizer.h"

#include "agg/feed/step.h"
#include "agg/records/record.h"

/* The vectors take no more rows once the values copied for them have so many bytes. */
#define MOST_COPIED_BYTES ((size_t) 32 << 10)

/* Only under an MVCC snapshot does a heap scan list the visible tuples of a page at once. */
static bool
has_heap_pages(const CustomScanState *node)
{
	const EState *estate = node->ss.ps.state;

	return feed_can_read_pages(castNode(CustomScan, node->ss.ps.plan)) &&
		   ((ScanState *) outerPlanState(node))->ss_currentRelation->rd_tableam ==
			   GetHeapamTableAmRoutine() &&
		   estate->es_epq_active == NULL && estate->es_snapshot != NULL &&
		   IsMVCCSnapshot(estate->es_snapshot);
}

Feed *
feed_create(CustomScanState *node)
{
	Feed *feed = palloc0(sizeof(Feed));
	EState *estate = node->ss.ps.state;
	TupleDesc row_type = ExecGetResultType(outerPlanState(node));

	feed->node = &node->ss.ps;
	feed->child = outerPlanState(node);
	feed->is_volatile =
		contain_volatile_functions((Node *) castNode(CustomScan, node->ss.ps.plan)->custom_exprs);
	feed->context = CreateExprContext(estate);
	feed->values =
		GenerationContextCreate(CurrentMemoryContext, "CBT vectors", MOST_COPIED_BYTES / 2,
								MOST_COPIED_BYTES, MOST_COPIED_BYTES);
	if (has_heap_pages(node))
	{
		feed->pages = palloc0(sizeof(Pages));
		feed->pages->scan = (ScanState *) feed->child;
		row_type = RelationGetDescr(feed->pages->scan->ss_currentRelation);
		feed->row = ExecStoreAllNullTuple(ExecInitExtraTupleSlot(estate, row_type, &TTSOpsVirtual));
		feed->context->ecxt_scantuple = feed->row;
	}
	feed->columns = palloc0(row_type->natts * sizeof(Step *));
	if (feed->pages != NULL)
		compile_scan_filter(feed);
	return feed;
}

bool
feed_reads_pages(const Feed *feed)
{
	return feed->pages != NULL;
}

void
feed_begin(Feed *feed)
{
	ListCell *cell;

	feed->is_done = false;
	if (feed->pages == NULL)
		return;
	feed->pages->is_exhausted = false;

	/* ExecProcNode() would do this, and we do not call it. */
	if (feed->child->chgParam != NULL)
		ExecReScan(feed->child);

	/* The time zone may have changed since the last pass. */
	foreach(cell, feed->filter_steps)
		calendar_forget(((Step *) lfirst(cell))->calendar);
	foreach(cell, feed->steps)
		calendar_forget(((Step *) lfirst(cell))->calendar);
}

/* Returns the bytes that it copied. */
static inline size_t
take_row(Feed *feed, TupleTableSlot *slot, int row)
{
	size_t copied = 0;
	ListCell *cell;

	slot_getsomeattrs(slot, feed->column_count);
	for (int column = 0; column < feed->column_count; column++)
	{
		Step *step = feed->columns[column];

		if (step == NULL)
			continue;
		step->vector.values[row] = slot->tts_values[column];
		step->vector.nulls[row] = slot->tts_isnull[column];
		if (!step->by_value)
			copied += step_keep_value(feed, step, row, slot->tts_values[column],
									  slot->tts_isnull[column]);
	}
	feed->context->ecxt_scantuple = slot;
	foreach(cell, feed->steps)
	{
		Step *step = lfirst(cell);
		bool null = true;
		Datum value = 0;

		if (step->kind != STEP_EXPRESSION)
			continue;
		if (step->filter == NULL || step_is_true(step->filter, row))
			value = ExecEvalExpr(step->state, feed->context, &null);
		copied += step_keep_value(feed, step, row, value, null);
	}
	return copied;
}

static int
read_rows(Feed *feed)
{
	MemoryContext memory = feed->context->ecxt_per_tuple_memory;
	size_t copied = 0;
	int count = 0;

	while (count < VECTOR_ROWS && copied < MOST_COPIED_BYTES)
	{
		TupleTableSlot *slot = ExecProcNode(feed->child);
		MemoryContext outer;

		feed->is_done = TupIsNull(slot);
		if (feed->is_done)
			break;
		outer = MemoryContextSwitchTo(memory);
		copied += take_row(feed, slot, count++);
		MemoryContextSwitchTo(outer);
		reset_if_used(memory);
	}
	return count;
}

int
feed_next(Feed *feed)
{
	int count;

	reset_if_used(feed->values);
	if (feed->is_done)
		return 0;
	count = feed->pages != NULL ? pages_read(feed) : read_rows(feed);
	evaluate_steps(feed, feed->steps, count);
	return count;
}
