/*
 * Splits and merges.  Each writes one fresh segment, and installs it over a span.  The fresh one is
 * locked with the others, because its links are set one by one and a writer needs them all.
 */
#include "index/cceh/operations.h"
#include "pmem/lock_set.h"

/* The segments of a change, the fresh one first. */
typedef struct Reshape
{
	Table *table;
	uint64_t position;
	SegmentLink links[3];
	int count;
	bool is_installed;
} Reshape;

static PoolStatus
install_fresh(Reshape *reshape, Span span, const CcehKey *keys, uint32_t count, bool overflowed)
{
	Segment *fresh = segment_at(reshape->table, reshape->links[0]);

	CORE_ASSERT(count <= table_slots(reshape->table));
	if (fresh == NULL)
		return pool_failure(reshape->table->pool);
	cceh_segment_write(reshape->table, fresh, keys, count);
	POOL_TRY(
		cceh_install(reshape->table, span, reshape->links[0] | (overflowed ? LINK_OVERFLOWED : 0)));
	reshape->is_installed = true;
	return POOL_OK;
}

static PoolStatus
apply_reshape(Reshape *reshape, BlockPurpose purpose, PoolStatus (*change)(Reshape *reshape))
{
	Table *table = reshape->table;
	LockSet segments = lock_set_empty(table->pool, POOL_LOCK_SEGMENT);
	PoolStatus status;
	PoolOffset fresh;

	POOL_TRY(pool_allocate_for(table->pool, purpose, table->segment_size, &fresh));
	reshape->links[0] = segment_link(fresh);
	for (int i = 0; i < reshape->count; i++)
		lock_set_add(&segments, segment_offset(reshape->links[i]));
	lock_set_take(&segments);
	status = change(reshape);
	lock_set_release(&segments);
	if (!reshape->is_installed && status != POOL_DAMAGED)
		POOL_TRY(pool_free(table->pool, fresh, table->segment_size));
	return status;
}

PoolStatus
cceh_review_overflow(Table *table, Span span, SegmentLink link)
{
	bool has_spilled = true;

	if (link & LINK_OVERFLOWED)
		POOL_TRY(cceh_spill_has_span(table->pool, span, &has_spilled));
	return has_spilled ? POOL_OK : cceh_install(table, span, link & ~LINK_OVERFLOWED);
}

/* The right half moves out.  Its old slots are left as they are, for inserts to overwrite. */
static PoolStatus
split_locked(Reshape *reshape)
{
	Table *table = reshape->table;
	SegmentLink link;
	Segment *old;
	SegmentKeys moved;
	bool has_room;
	bool has_spilled = false;
	Span span;
	Span right;

	POOL_TRY(segment_find(table, reshape->position, &link, &old));
	if (link != reshape->links[1])
		return POOL_OK;
	span = cceh_span_at(table, reshape->position, link);
	POOL_TRY(cceh_directory_make_room(table, span, &has_room));
	if (!has_room)
		return cceh_install(table, span, link | LINK_OVERFLOWED);

	right = (Span){span.first + span_size(span) / 2, span.end};
	if (link & LINK_OVERFLOWED)
		POOL_TRY(cceh_spill_has_span(table->pool, right, &has_spilled));
	moved.count = cceh_segment_gather(table, old, right, moved.keys);
	POOL_TRY(install_fresh(reshape, right, moved.keys, moved.count, has_spilled));
	span.end = right.first;
	cceh_segment_tighten(table, old, span);
	return cceh_review_overflow(table, span, link);
}

PoolStatus
cceh_split(Table *table, uint64_t position, SegmentLink link)
{
	return apply_reshape(&(Reshape){table, position, {0, link}, 2, false}, BLOCK_ADDS,
						 split_locked);
}

/* Two segments that could become one. */
typedef struct Buddies
{
	SegmentLink links[2];
	Span span; /* of both */
	uint32_t count;
	CcehKey keys[2 * CCEH_MAX_SLOTS];
} Buddies;

/* Without their locks, the answer is a guess. */
static PoolStatus
find_sparse_buddies(Table *table, uint64_t position, Buddies *buddies, bool *found)
{
	uint32_t limit = table_slots(table) * CCEH_MERGE_PERCENT / 100;
	Segment *segments[2];
	Span spans[2];

	*found = false;
	POOL_TRY(segment_find(table, position, &buddies->links[1], &segments[1]));
	spans[1] = cceh_span_at(table, position, buddies->links[1]);
	if ((spans[1].first & span_size(spans[1])) == 0)
		return POOL_OK;
	POOL_TRY(segment_find(table, spans[1].first - 1, &buddies->links[0], &segments[0]));
	spans[0] = cceh_span_at(table, spans[1].first - 1, buddies->links[0]);
	if (span_size(spans[0]) != span_size(spans[1]) ||
		segment_offset(buddies->links[0]) == segment_offset(buddies->links[1]))
		return POOL_OK;
	buddies->span = (Span){spans[0].first, spans[1].end};
	buddies->count = 0;
	for (int i = 0; i < 2; i++)
		buddies->count +=
			cceh_segment_gather(table, segments[i], spans[i], &buddies->keys[buddies->count]);
	*found = buddies->count <= limit;
	return POOL_OK;
}

/* The paper merges in place.  That would bring the slots that a split left behind back to life. */
static PoolStatus
merge_locked(Reshape *reshape)
{
	Buddies buddies;
	bool found;

	POOL_TRY(find_sparse_buddies(reshape->table, reshape->position, &buddies, &found));
	if (!found || memcmp(buddies.links, &reshape->links[1], sizeof(buddies.links)) != 0)
		return POOL_OK;
	return install_fresh(reshape, buddies.span, buddies.keys, buddies.count,
						 (buddies.links[0] | buddies.links[1]) & LINK_OVERFLOWED);
}

PoolStatus
cceh_merge_leftward(Table *table, uint64_t position)
{
	for (int level = 0; level < CCEH_MAX_DEPTH; level++)
	{
		Buddies buddies;
		Reshape reshape;
		bool found;

		POOL_TRY(find_sparse_buddies(table, position, &buddies, &found));
		if (!found)
			break;
		reshape = (Reshape){table, position, {0, buddies.links[0], buddies.links[1]}, 3, false};
		POOL_TRY(apply_reshape(&reshape, BLOCK_REPLACES, merge_locked));
		if (!reshape.is_installed)
			break;
		for (int i = 0; i < 2; i++)
			POOL_TRY(pool_free(table->pool, segment_offset(buddies.links[i]), table->segment_size));
	}
	return POOL_OK;
}
