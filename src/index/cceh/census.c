/*
 * The census of a table's segments, for tests and benchmarks.
 */
#include "index/cceh/segment.h"

PoolStatus
cceh_census(const PoolIndex *index, uint64_t first_hash, uint64_t last_hash, CcehCensus *census)
{
	Table table = table_of(index);

	*census = (CcehCensus){0};
	for (Span span = {0, position_of(first_hash)}; span.end <= position_of(last_hash);)
	{
		SegmentKeys slots;
		SegmentLink link;
		Segment *segment;

		POOL_TRY(segment_find(&table, span.end, &link, &segment));
		span = cceh_span_at(&table, span.end, link);
		slots.count = cceh_segment_gather(&table, segment, span, slots.keys);
		census->depth = table.depth;
		census->segments++;
		census->overflowed_segments += link & LINK_OVERFLOWED;
		census->slots += table_slots(&table);
		census->used_slots += slots.count;
		for (const CcehKey *key = slots.keys; key < slots.keys + slots.count; key++)
			census->lookup_lines +=
				2 +
				reach_of(&table, &segment->buckets[home_bucket(&table, key->prefix)], key->prefix);
	}
	return POOL_OK;
}
