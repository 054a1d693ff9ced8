/*
 * Recovery, in place of the paper's Algorithm 4.  Only the last installation can be unfinished, and
 * a root names it, so its links are simply set again.
 */
#include <inttypes.h>

#include "index/cceh/operations.h"

PoolStatus
cceh_mark_segments(const Table *table, PoolMarks *marks, SegmentWork work, void *context)
{
	POOL_TRY(marks_add(marks, table_directory_offset(table), directory_size(table->depth)));
	for (Span span = {0, 0}; span.end < POSITIONS;)
	{
		SegmentLink link = table_link(table, span.end);
		Segment *segment = segment_at(table, link);
		uint64_t size;

		if (segment == NULL)
			return pool_failure(table->pool);
		span = cceh_stretch_from(table, span.end, link);
		size = span_size(span);
		if (((size | span.first) & (size - 1)) != 0)
			return pool_fail(table->pool, POOL_DAMAGED,
							 "the links to segment %" PRIu64 " do not form a span",
							 segment_offset(link));
		POOL_TRY(marks_add(marks, segment_offset(link), table->segment_size));
		table->pool->host->check_interrupts();
		POOL_TRY(work(context, table, segment, span));
	}
	return POOL_OK;
}

static PoolStatus
recover_segment(void *context, const Table *table, Segment *segment, Span span)
{
	cceh_segment_tighten(table, segment, span);
	return POOL_OK;
}

PoolStatus
cceh_recover(PoolIndex *index, PoolMarks *marks)
{
	PoolIndex tree = cceh_spill_tree(index->pool);
	Table table = table_of(index);
	SegmentLink latest;
	Span span;

	POOL_TRY(table_load(&table));
	table.directory->spare = 0;
	table.directory->copied = 0;
	POOL_TRY(cceh_latest_installed(&table, &span, &latest));
	if (latest != 0)
		cceh_directory_fill(&table, span, latest);
	POOL_TRY(cceh_mark_segments(&table, marks, recover_segment, NULL));
	return spill_exists(index->pool) ? b3tree_ops.recover(&tree, marks) : POOL_OK;
}
