/*
 * Looks up a group of keys together; see index/lookup.h.  It finds all their buckets and asks for
 * the lines that they hash to, and then reads each key in the ordinary way.
 */
#include "index/buckethash/tables.h"

static inline BhRange
range_of_key(uint64_t key, bool flag)
{
	BhPlace first = bh_place(key, (uint64_t) flag << ROW_BITS);

	return (BhRange){first + 1, first + ((RowId) 1 << ROW_BITS)};
}

PoolStatus
buckethash_look_up(const PoolIndex *index, const uint64_t *words, uint32_t count, bool flag,
				   Lookup *lookups)
{
	BhBatch batch;

	CORE_ASSERT(pool_is_entered(index->pool) && count <= LOOKUP_GROUP);
	for (uint32_t i = 0; i < count; i++)
	{
		BhView view;

		POOL_TRY(bh_look_up(index->pool, range_of_key(words[i], flag).from, &view));
		bh_prefetch(view.bucket, bh_home_line(words[i]));
	}
	for (uint32_t i = 0; i < count; i++)
	{
		BhRange range = range_of_key(words[i], flag);

		POOL_TRY(buckethash_read(index, &range, &batch));
		lookups[i].count = range.from < range.to || batch.count > LOOKUP_ROWS ? LOOKUP_UNSURE : 0;
		for (uint32_t j = 0; j < batch.count && lookups[i].count != LOOKUP_UNSURE; j++)
			lookup_add(&lookups[i], bh_row(batch.entries[j]));
	}
	return POOL_OK;
}
