/*
 * contains() and walk(), with which the host compares a pool in use with its own record.  Both are
 * range queries, which resume by place.
 */
#include "index/buckethash/operations.h"

#define BUCKETS_PER_PAUSE 16

PoolStatus
buckethash_contains(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	BhRange range = {bh_place_of(entry), bh_place_of(entry) + 1};
	BhBatch batch;

	*found = false;
	POOL_TRY(buckethash_read(index, &range, &batch));
	*found = batch.count > 0 && entry->size == 0;
	return POOL_OK;
}

PoolStatus
buckethash_walk(PoolIndex *index, EntryVisitor visit, void *context)
{
	BhRange range = BH_EVERYTHING;
	BhBatch batch;

	for (uint64_t buckets = 1; range.from != range.to; buckets++)
	{
		POOL_TRY(buckethash_read(index, &range, &batch));
		for (uint32_t i = 0; i < batch.count; i++)
		{
			IndexEntry entry = bh_entry_at(batch.entries[i]);

			visit(context, &entry);
		}
		if (buckets % BUCKETS_PER_PAUSE == 0)
			pool_pause(index->pool);
	}
	return POOL_OK;
}
