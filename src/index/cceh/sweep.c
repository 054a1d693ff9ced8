/*
 * Deletion in bulk: first the spill tree, and then the segments from left to right, which lose
 * their doomed entries and idle markers, and merge where they are sparse.  drop() removes single
 * entries, and leaves markers and merges to the next sweep.
 */
#include "index/cceh/operations.h"

#define SEGMENTS_BETWEEN_PAUSES 8

typedef struct Pass
{
	Table table;
	IndexSweep *sweep;
	bool can_merge;

	/* The stretch in hand. */
	SegmentLink link;
	Segment *segment;
	Span stretch;
	SegmentKeys leaving; /* its doomed entries, and the markers that led to nothing */
	uint32_t removed;
	uint32_t kept;
} Pass;

static PoolStatus
marker_is_idle(Pool *pool, const CcehKey *marker, bool *is_idle)
{
	bool has_spilled;

	POOL_TRY(cceh_spill_has_hashes(pool, marker->prefix, marker->prefix, &has_spilled));
	*is_idle = !has_spilled;
	return POOL_OK;
}

static PoolStatus
choose_leaving(Pass *pass)
{
	SegmentKeys *slots = &pass->leaving;
	uint32_t count = slots->count;

	slots->count = pass->removed = pass->kept = 0;
	for (uint32_t i = 0; i < count; i++)
	{
		CcehKey key = slots->keys[i];
		bool leaves;

		if (key_is_marker(&key))
			POOL_TRY(marker_is_idle(pass->table.pool, &key, &leaves));
		else
		{
			leaves = pass->sweep->is_doomed(pass->sweep, b3_row(&key));
			pass->removed += leaves;
			pass->kept += !leaves;
		}
		if (leaves)
			slots->keys[slots->count++] = key;
	}
	return POOL_OK;
}

/* Each store is a deletion of its own: a crash keeps any of them, and the host sweeps again. */
static void
free_slot_of(const Table *table, Segment *segment, const CcehKey *key)
{
	uint32_t at = home_bucket(table, key->prefix);

	for (uint32_t seen = 0; seen < table->buckets; seen++, at = next_bucket(table, at))
		for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
		{
			Bucket *bucket = &segment->buckets[at];

			if (slot_hash(bucket, slot) != key->prefix || slot_content(bucket, slot) != key->tail)
				continue;
			slot_set_content(bucket, slot, 0);
			pool_flush(table->pool, bucket, sizeof(*bucket));
			return;
		}
}

static PoolStatus
remove_locked(Pass *pass)
{
	Table *table = &pass->table;
	Span span = cceh_span_at(table, pass->stretch.first, pass->link);

	CORE_ASSERT(pool_holds_lock(table->pool, POOL_LOCK_SEGMENT, segment_offset(pass->link)));
	for (uint32_t i = 0; i < pass->leaving.count; i++)
	{
		const CcehKey *key = &pass->leaving.keys[i];
		bool leaves = true;

		if (key_is_marker(key))
			POOL_TRY(marker_is_idle(table->pool, key, &leaves));
		if (leaves)
			free_slot_of(table, pass->segment, key);
	}
	pool_fence(table->pool);
	cceh_segment_tighten(table, pass->segment, span);
	return cceh_review_overflow(table, span, pass->link);
}

/* Leaves *done false if the stretch changed meanwhile. */
static PoolStatus
sweep_stretch(Pass *pass, uint64_t position, bool *done)
{
	Table *table = &pass->table;
	PoolStatus status = POOL_OK;

	POOL_TRY(segment_find(table, position, &pass->link, &pass->segment));
	pass->stretch = cceh_stretch_from(table, position, pass->link);
	pass->leaving.count =
		cceh_segment_gather(table, pass->segment, pass->stretch, pass->leaving.keys);
	*done = cceh_still_stretches(table, pass->stretch, pass->link);
	if (!*done)
		return POOL_OK;
	POOL_TRY(choose_leaving(pass));
	if (pass->leaving.count == 0 && !(pass->link & LINK_OVERFLOWED))
		return POOL_OK;
	pool_lock(table->pool, POOL_LOCK_SEGMENT, segment_offset(pass->link));
	*done = cceh_still_stretches(table, pass->stretch, pass->link);
	if (*done)
		status = remove_locked(pass);
	pool_unlock(table->pool, POOL_LOCK_SEGMENT, segment_offset(pass->link));
	return status;
}

/* A merge needs a new segment.  On a full disk the sparse ones stay, and take later inserts. */
static PoolStatus
merge_if_sparse(Pass *pass)
{
	PoolStatus status;

	if (!pass->can_merge || pass->kept * 100 > table_slots(&pass->table) * CCEH_MERGE_PERCENT)
		return POOL_OK;
	status = cceh_merge_leftward(&pass->table, pass->stretch.end - 1);
	pass->can_merge = status == POOL_OK;
	return status == POOL_SYSTEM_ERROR ? POOL_OK : status;
}

PoolStatus
cceh_sweep(PoolIndex *index, IndexSweep *sweep)
{
	PoolIndex tree = cceh_spill_tree(index->pool);
	Pass pass = {.table = table_of(index), .sweep = sweep, .can_merge = true};
	uint64_t position = 0;

	CORE_ASSERT(pool_is_entered(index->pool));
	if (spill_exists(index->pool))
		POOL_TRY(b3tree_ops.sweep(&tree, sweep));
	for (uint64_t stretches = 1; position < POSITIONS; stretches++)
	{
		bool done;

		if (stretches % SEGMENTS_BETWEEN_PAUSES == 0)
			sweep_pause(sweep, index->pool);
		POOL_TRY(sweep_stretch(&pass, position, &done));
		if (!done)
			continue;
		sweep->removed += pass.removed;
		sweep->kept += pass.kept;
		sweep->bytes_read += pass.table.segment_size;
		sweep->bytes_written += pass.leaving.count > 0 ? pass.table.segment_size : 0;
		POOL_TRY(merge_if_sparse(&pass));
		position = pass.stretch.end;
	}
	return POOL_OK;
}

/* Sets *may_have_spilled if the segment lacks the entry, and the tree may have it. */
static PoolStatus
drop_from_segment(Table *table, const CcehKey *key, bool *may_have_spilled)
{
	uint64_t position = position_of(key->prefix);
	bool is_here = false;
	SegmentKeys same;
	SegmentLink link;
	Segment *segment;

	POOL_TRY(segment_find(table, position, &link, &segment));
	pool_lock(table->pool, POOL_LOCK_SEGMENT, segment_offset(link));
	same.count = table_still_links(table, position, link)
					 ? segment_probe(table, segment, key->prefix, same.keys)
					 : 0;
	for (uint32_t i = 0; i < same.count; i++)
		is_here |= same.keys[i].tail == key->tail;
	if (is_here)
	{
		free_slot_of(table, segment, key);
		pool_fence(table->pool);
	}
	pool_unlock(table->pool, POOL_LOCK_SEGMENT, segment_offset(link));
	*may_have_spilled = !is_here && (keys_have_marker(&same) || (link & LINK_OVERFLOWED));
	return POOL_OK;
}

PoolStatus
cceh_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	PoolIndex tree = cceh_spill_tree(index->pool);
	Table table = table_of(index);
	IndexEntry spilled[MAX_DROPPED_AT_ONCE];
	uint32_t spilled_count = 0;

	CORE_ASSERT(pool_is_entered(index->pool) && count <= MAX_DROPPED_AT_ONCE);
	for (uint32_t i = 0; i < count; i++)
	{
		CcehKey key = b3_key_of(&entries[i]);
		bool may_have_spilled;

		POOL_TRY(drop_from_segment(&table, &key, &may_have_spilled));
		if (may_have_spilled)
			spilled[spilled_count++] = entries[i];
	}
	if (spilled_count == 0 || !spill_exists(index->pool))
		return POOL_OK;
	return b3tree_ops.drop(&tree, spilled, spilled_count);
}
