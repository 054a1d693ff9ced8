/*
 * The paper's Algorithm 3, in bulk: one pass along the list frees the slots of doomed entries, and
 * merges the buckets that this leaves sparse.  drop() does the first part for single buckets.
 */
#include "index/buckethash/operations.h"
#include "index/drop_set.h"

/* Two buckets merge if that leaves room for half as many entries again before a split. */
#define MERGE_LIMIT (BH_BUCKET_SLOTS * 7 / 12)

/* The tables are laid out anew if one bucket in so many has gone. */
#define REFIT_ONE_IN 4

#define BUCKETS_PER_PAUSE 16

typedef struct Pass
{
	Pool *pool;
	IndexSweep *sweep;
	BhPlace next; /* all before it has been swept */
	uint64_t merges;

	/* The bucket before.  Only a sweep frees buckets, so the link outlasts a pause. */
	BhLink previous;
	uint32_t previous_count;
} Pass;

/* Leaves the slots of the doomed entries at the start of the list, and returns their number. */
static uint32_t
choose_doomed(IndexSweep *sweep, BhContents *contents)
{
	uint32_t doomed = 0;

	for (uint32_t i = 0; i < contents->count; i++)
		if (sweep->is_doomed(sweep, bh_row(contents->entries[i])))
			contents->slots[doomed++] = contents->slots[i];
	return doomed;
}

/* Returns false, and frees nothing, if any slot has become free since the view. */
static bool
free_slots(Pool *pool, BhView *view, const uint8_t *slots, uint32_t count)
{
	BhBucket *bucket = view->bucket;

	pool_lock(pool, POOL_LOCK_PAGE, bh_offset(view->link));
	if (!bh_view_is_current(view) || bh_is_retired(bucket))
	{
		bh_unlock(pool, view);
		return false;
	}

	/* Each store is a deletion of its own: a crash keeps any of them, and the host sweeps again. */
	for (uint32_t i = 0; i < count; i++)
	{
		atomic_store_explicit(&bucket->slots[slots[i]].tail, 0, memory_order_release);
		if (i + 1 == count || slots[i + 1] / BH_LINE_SLOTS != slots[i] / BH_LINE_SLOTS)
			pool_flush(pool, &bucket->slots[slots[i]], sizeof(BhSlot));
	}
	pool_fence(pool);
	view->version += 2;
	atomic_store_explicit(&bucket->version, view->version, memory_order_release);
	bh_measure_reach(view);
	bh_unlock(pool, view);
	return true;
}

static PoolStatus
merge_if_sparse(Pass *pass, BhLink bucket, uint32_t count)
{
	uint32_t together = pass->previous_count + count;
	uint32_t limit = count == 0 || pass->previous_count == 0 ? BH_BUCKET_SLOTS : MERGE_LIMIT;
	bool merged = false;

	if (pass->previous != 0 && together <= limit)
		POOL_TRY(bh_merge(pass->pool, pass->previous, bucket, limit, &merged));
	pass->merges += merged;
	pass->previous = merged ? pass->previous : bucket;
	pass->previous_count = merged ? together : count;
	return POOL_OK;
}

static PoolStatus
sweep_bucket(Pass *pass)
{
	BhContents contents;
	uint32_t doomed;
	BhView view;

	do
	{
		POOL_TRY(bh_lock_bucket_of(pass->pool, pass->next, &view));
		bh_gather(&view, &contents);
		bh_unlock(pass->pool, &view);
		doomed = choose_doomed(pass->sweep, &contents);
	} while (doomed > 0 && !free_slots(pass->pool, &view, contents.slots, doomed));
	pass->sweep->removed += doomed;
	pass->sweep->kept += contents.count - doomed;
	pass->sweep->bytes_read += sizeof(BhBucket);
	pass->sweep->bytes_written += doomed > 0 ? sizeof(BhBucket) : 0;
	pass->next = view.end;
	return merge_if_sparse(pass, view.link, contents.count - doomed);
}

PoolStatus
buckethash_sweep(PoolIndex *index, IndexSweep *sweep)
{
	Pass pass = {.pool = index->pool, .sweep = sweep};
	uint64_t buckets = 0;

	CORE_ASSERT(pool_is_entered(index->pool));
	POOL_TRY(buckethash_tidy(index));
	while (pass.next != BH_END)
	{
		POOL_TRY(sweep_bucket(&pass));
		if (++buckets % BUCKETS_PER_PAUSE == 0)
			sweep_pause(sweep, pass.pool);
	}
	return pass.merges > buckets / REFIT_ONE_IN ? bh_refit_tables(pass.pool) : POOL_OK;
}

PoolStatus
buckethash_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	BhContents contents;
	DropSet set;
	BhView view;

	CORE_ASSERT(pool_is_entered(index->pool));
	drop_set_begin(&set, entries, count);
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t doomed;

		if (set.is_met[i])
			continue;
		POOL_TRY(bh_lock_bucket_of(index->pool, bh_place_of(&entries[i]), &view));
		bh_gather(&view, &contents);
		bh_unlock(index->pool, &view);
		doomed = choose_doomed(&set.sweep, &contents);
		if (doomed > 0)
			free_slots(index->pool, &view, contents.slots, doomed);
	}
	return POOL_OK;
}
