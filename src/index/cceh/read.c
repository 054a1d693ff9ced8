/*
 * Lookups and scans, without locks.  A reader copies from a segment and then looks at the directory
 * again: if the link has changed, a split may have let the slots be overwritten, and it starts
 * over.
 */
#include "index/cceh/operations.h"

/* Many scans of a frequent key stop after a few rows. */
#define FIRST_SPILL_BATCH 32

/* Keeps the entries from one key up to another.  Returns true if it met a marker. */
static bool
keep_between(CcehBatch *batch, const CcehKey *from, const CcehKey *last)
{
	bool has_marker = false;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < batch->count; i++)
	{
		const CcehKey *key = &batch->keys[i];

		if (key_is_marker(key))
			has_marker = true;
		else if (!key_precedes(key, from) && !key_precedes(last, key))
			batch->keys[kept++] = *key;
	}
	batch->count = kept;
	return has_marker;
}

/* The batch holds a segment's slots for the cursor's hashes, up to the given one. */
static PoolStatus
complete_batch(Pool *pool, SegmentLink link, uint64_t last_hash, CcehCursor *cursor,
			   CcehBatch *batch)
{
	CcehKey from = {cursor->hash, cursor->tail, NULL};
	CcehKey last = {last_hash, UINT64_MAX, NULL};
	bool has_marker = keep_between(batch, &from, &last);
	B3Batch spilled = {.keys = &batch->keys[batch->count],
					   .limit = cursor->tail == 0 ? FIRST_SPILL_BATCH : CCEH_SPILL_BATCH};

	if (has_marker || (link & LINK_OVERFLOWED))
		POOL_TRY(cceh_spill_read(pool, &from, last_hash, &spilled));
	if (!spilled.more)
	{
		*cursor = (CcehCursor){last_hash + 1, 0, cursor->last_hash, last_hash == cursor->last_hash};
		batch->count += spilled.count;
		return POOL_OK;
	}

	/* The segment's entries beyond the tree's last wait for a later batch. */
	last = spilled.keys[spilled.count - 1];
	batch->count += spilled.count;
	keep_between(batch, &from, &last);
	cursor->hash = last.prefix;
	cursor->tail = last.tail + 1;
	return POOL_OK;
}

static __attribute__((noinline)) PoolStatus
read_stretch(const PoolIndex *index, CcehCursor *cursor, CcehBatch *batch)
{
	Table table = table_of(index);
	uint64_t position = position_of(cursor->hash);
	uint64_t last_hash;
	SegmentLink link;
	Segment *segment;
	Span stretch;

	do
	{
		POOL_TRY(segment_find(&table, position, &link, &segment));
		stretch = cceh_stretch_from(&table, position, link);
		batch->count = cceh_segment_gather(&table, segment, stretch, batch->keys);
	} while (!cceh_still_stretches(&table, stretch, link));
	last_hash = cceh_last_hash_before(stretch.end);
	return complete_batch(table.pool, link,
						  last_hash < cursor->last_hash ? last_hash : cursor->last_hash, cursor,
						  batch);
}

static ALWAYS_INLINE PoolStatus
look_up(const PoolIndex *index, uint64_t hash, SegmentLink *link, CcehKey *keys, uint32_t *count)
{
	Table table = table_of(index);
	uint64_t position = position_of(hash);
	Segment *segment;

	do
	{
		POOL_TRY(segment_find(&table, position, link, &segment));
		*count = segment_probe(&table, segment, hash, keys);
	} while (UNLIKELY(!table_still_links(&table, position, *link)));
	return POOL_OK;
}

PoolStatus
cceh_read(const PoolIndex *index, CcehCursor *cursor, CcehBatch *batch)
{
	SegmentLink link = 0;

	CORE_ASSERT(pool_is_entered(index->pool));
	if (UNLIKELY(cursor->hash != cursor->last_hash))
		return read_stretch(index, cursor, batch);
	POOL_TRY(look_up(index, cursor->hash, &link, batch->keys, &batch->count));
	if (LIKELY(cursor->tail == 0 && !(link & LINK_OVERFLOWED) &&
			   (batch->count == 0 || (batch->count == 1 && !key_is_marker(batch->keys)))))
	{
		cursor->is_done = true;
		return POOL_OK;
	}
	return complete_batch(index->pool, link, cursor->hash, cursor, batch);
}

PoolStatus
cceh_contains(const PoolIndex *index, const CcehKey *key, bool *found)
{
	SegmentKeys slots;
	SegmentLink link = 0;
	bool may_have_spilled;

	POOL_TRY(look_up(index, key->prefix, &link, slots.keys, &slots.count));
	may_have_spilled = link & LINK_OVERFLOWED;
	*found = false;
	for (uint32_t i = 0; i < slots.count; i++)
	{
		*found |= slots.keys[i].tail == key->tail;
		may_have_spilled |= key_is_marker(&slots.keys[i]);
	}
	return *found || !may_have_spilled ? POOL_OK : cceh_spill_contains(index->pool, key, found);
}

void
cceh_prefetch(const PoolIndex *index, uint64_t hash)
{
	Table table = table_of(index);
	SegmentLink link;
	Segment *segment;

	if (segment_find(&table, position_of(hash), &link, &segment) == POOL_OK)
		segment_prefetch(&table, segment, hash);
}
