/*
 * The paper's query and range query, without locks.
 */
#include "index/buckethash/tables.h"

/*
 * Adds the entries of some slots that lie in a range.  A slot is filled at most once in a version,
 * so a tail belongs to a key that was there both before and after it was read.
 */
static ALWAYS_INLINE uint32_t
copy_matches(const BhSlot *slots, uint32_t slot_count, BhRange range, BhPlace *copies,
			 uint32_t count)
{
	BhPlace width = range.to - range.from;

	for (const BhSlot *slot = slots; slot < slots + slot_count; slot++)
	{
		uint64_t key = atomic_load_explicit(&slot->key, memory_order_acquire);
		uint64_t tail = atomic_load_explicit(&slot->tail, memory_order_acquire);
		bool is_whole = atomic_load_explicit(&slot->key, memory_order_acquire) == key;

		copies[count] = bh_place(key, tail);
		count += is_whole & (tail != 0) & (bh_place(key, tail) - range.from < width);
	}
	return count;
}

static ALWAYS_INLINE uint32_t
probe(const BhBucket *bucket, uint32_t home, BhRange range, BhPlace *copies)
{
	uint32_t reach = bh_reach(bucket, home);
	uint32_t count = 0;

	for (uint32_t distance = 0; distance <= reach; distance++)
		count = copy_matches(&bucket->slots[(size_t) bh_line_after(home, distance) * BH_LINE_SLOTS],
							 BH_LINE_SLOTS, range, copies, count);
	return count;
}

PoolStatus
buckethash_read(const PoolIndex *index, BhRange *range, BhBatch *batch)
{
	Pool *pool = index->pool;
	BhRange part = *range;
	bool is_one_key = bh_key(part.from) == bh_key(part.to - 1);
	uint32_t home = bh_home_line(bh_key(part.from));
	BhPlace passed = 0;
	BhView view;

	CORE_ASSERT(pool_is_entered(pool));
	POOL_TRY(bh_look_up(pool, part.from, &view));
	bh_prefetch(view.bucket, home);
	for (;;)
	{
		POOL_TRY(bh_view_read(pool, &view, passed));
		if (UNLIKELY(view.end <= part.from))
		{
			passed = view.end;
			POOL_TRY(bh_view_begin(pool, view.next, &view));
			continue;
		}
		part.to = view.end < range->to ? view.end : range->to;
		batch->count =
			is_one_key ? probe(view.bucket, home, part, batch->entries)
					   : copy_matches(view.bucket->slots, BH_BUCKET_SLOTS, part, batch->entries, 0);
		if (LIKELY(bh_view_is_current(&view)))
			break;
	}
	range->from = part.to;
	return POOL_OK;
}
