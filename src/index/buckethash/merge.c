/*
 * Merging a bucket into the one before it, which the paper leaves out.  It needs no new space.
 */
#include "index/buckethash/operations.h"
#include "pmem/lock_set.h"

/* Until the commit, the copies lie past the bucket's end, where nobody takes them for entries. */
static void
copy_entries(Pool *pool, const BhView *left, const BhContents *moving, BhPlace new_end)
{
	BhBucket *bucket = left->bucket;
	BhView widened = *left;

	/* What splits left behind would otherwise come back to life. */
	for (BhSlot *slot = bucket->slots; slot < bucket->slots + BH_BUCKET_SLOTS; slot++)
		if (bh_slot_entry(slot) >= left->end)
			atomic_store_explicit(&slot->tail, 0, memory_order_release);
	widened.end = new_end;
	for (uint32_t i = 0; i < moving->count; i++)
	{
		BhPlace entry = moving->entries[i];

		bh_fill_slot(bucket, bh_find_free(&widened, bh_home_line(bh_key(entry)), 0, BH_LINES),
					 entry);
	}
	pool_flush(pool, bucket->slots, sizeof(bucket->slots));
}

/*
 * The tables let go of the right bucket first.  So a reader can find it only if it began before the
 * commit, and then need not see what is inserted afterwards.
 */
static PoolStatus
unlink_right(Pool *pool, BhView *left, const BhView *right)
{
	POOL_TRY(pool_map_growth(pool));
	POOL_TRY(bh_tables_assign(pool, (BhRange){left->end, right->end}, left->link));
	bh_commit_end(pool, left, right->end, right->next);
	atomic_store_explicit(&right->bucket->kind, BH_KIND_RETIRED, memory_order_release);
	return POOL_OK;
}

static PoolStatus
merge_locked(Pool *pool, BhView *left, BhView *right, uint32_t limit, bool *merged)
{
	BhContents contents;
	PoolStatus status;
	uint32_t staying;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_PAGE, bh_offset(left->link)));
	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_PAGE, bh_offset(right->link)));
	CORE_ASSERT(limit <= BH_BUCKET_SLOTS);
	POOL_TRY(bh_view_read(pool, left, 0));
	if (left->next != right->link)
		return POOL_OK;
	POOL_TRY(bh_view_read(pool, right, left->end));
	bh_gather(left, &contents);
	staying = contents.count;
	bh_gather(right, &contents);
	if (staying + contents.count > limit)
		return POOL_OK;
	copy_entries(pool, left, &contents, right->end);

	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	status = unlink_right(pool, left, right);
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
	*merged = status == POOL_OK;
	return status;
}

PoolStatus
bh_merge(Pool *pool, BhLink left, BhLink right, uint32_t limit, bool *merged)
{
	LockSet both = lock_set_empty(pool, POOL_LOCK_PAGE);
	BhView views[2];
	PoolStatus status;

	*merged = false;
	POOL_TRY(bh_view_begin(pool, left, &views[0]));
	POOL_TRY(bh_view_begin(pool, right, &views[1]));
	lock_set_add(&both, bh_offset(left));
	lock_set_add(&both, bh_offset(right));
	lock_set_take(&both);
	status = merge_locked(pool, &views[0], &views[1], limit, merged);
	lock_set_release(&both);
	return *merged ? pool_free(pool, bh_offset(right), sizeof(BhBucket)) : status;
}
