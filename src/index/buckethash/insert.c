/*
 * The paper's Algorithm 2, and how a writer gets to its bucket.
 */
#include "index/buckethash/operations.h"

/* An insert that finds so many lines full counts the bucket's entries... */
#define PROBE_LINES 8

/* ...and splits it if they are this many.  Beyond that, searches grow long. */
#define SPLIT_THRESHOLD (BH_BUCKET_SLOTS * 7 / 8)

/* buckethash_insert_many() asks for the buckets of so many entries before it inserts any. */
#define INSERTS_TOGETHER 16

/*
 * A writer follows the list only from under a bucket's lock.  A split keeps that lock until its
 * link is durable, so nothing is ever written to a bucket that a power cut could unlink.
 */
PoolStatus
bh_lock_bucket_of(Pool *pool, BhPlace place, BhView *view)
{
	BhLink retired = 0;
	BhPlace passed = 0;

	POOL_TRY(bh_look_up(pool, place, view));
	for (;;)
	{
		PoolStatus status;
		bool is_retired;

		bh_prefetch(view->bucket, bh_home_line(bh_key(place)));
		pool_lock(pool, POOL_LOCK_PAGE, bh_offset(view->link));
		status = bh_view_read(pool, view, passed);
		is_retired = bh_is_retired(view->bucket);
		if (LIKELY(status == POOL_OK && !is_retired && place < view->end))
			return POOL_OK;
		bh_unlock(pool, view);
		POOL_TRY(status);
		if (!is_retired)
		{
			passed = view->end;
			POOL_TRY(bh_view_begin(pool, view->next, view));
			continue;
		}
		if (view->link == retired)
			return bh_damaged(pool, retired, "is retired but still linked");
		retired = view->link;
		passed = 0;
		POOL_TRY(bh_look_up(pool, place, view));
	}
}

/* Leaves *slot NULL if it split the bucket instead. */
static __attribute__((noinline)) PoolStatus
make_room(Pool *pool, BhView *view, BhPlace entry, BhSlot **slot)
{
	BhContents contents;

	bh_gather(view, &contents);
	if (contents.count >= SPLIT_THRESHOLD)
		return bh_split(pool, view, &contents, entry);
	*slot = bh_find_free(view, bh_home_line(bh_key(entry)), 0, BH_LINES);
	return POOL_OK;
}

static PoolStatus
insert_locked(Pool *pool, BhView *view, BhPlace entry, bool *done)
{
	uint32_t home = bh_home_line(bh_key(entry));
	uint32_t reach = bh_reach(view->bucket, home);
	BhSlot *slot;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_PAGE, bh_offset(view->link)));
	CORE_ASSERT(entry < view->end);

	/* The rows of one key pile up after its home line, so look where that pile ends. */
	slot = bh_find_free(view, home, reach < PROBE_LINES ? 0 : reach, PROBE_LINES);
	if (slot == NULL)
		POOL_TRY(make_room(pool, view, entry, &slot));
	if (slot == NULL)
		return POOL_OK;
	bh_fill_slot(view->bucket, slot, entry);
	pool_persist(pool, slot, sizeof(*slot));
	*done = true;
	return POOL_OK;
}

PoolStatus
buckethash_insert(PoolIndex *index, const IndexEntry *entry)
{
	Pool *pool = index->pool;
	BhPlace place = bh_place_of(entry);

	CORE_ASSERT(pool_is_entered(pool));
	if (entry->size != 0)
		return pool_fail(pool, POOL_REJECTED, "the key is longer than 8 bytes");
	if (UNLIKELY(pool_root(pool, BH_LOOKUP) == 0))
		index->wants_tidy = true;
	for (bool done = false; !done;)
	{
		PoolStatus status;
		BhView view;

		POOL_TRY(bh_lock_bucket_of(pool, place, &view));
		status = insert_locked(pool, &view, place, &done);
		bh_unlock(pool, &view);
		POOL_TRY(status);
	}
	return POOL_OK;
}

PoolStatus
buckethash_insert_many(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	for (uint32_t first = 0; first < count; first += INSERTS_TOGETHER)
	{
		uint32_t end = count - first < INSERTS_TOGETHER ? count : first + INSERTS_TOGETHER;

		for (uint32_t i = first; i < end; i++)
		{
			BhPlace place = bh_place_of(&entries[i]);
			BhView view;

			POOL_TRY(bh_look_up(index->pool, place, &view));
			bh_prefetch(view.bucket, bh_home_line(bh_key(place)));
		}
		for (uint32_t i = first; i < end; i++)
			POOL_TRY(buckethash_insert(index, &entries[i]));
	}
	return POOL_OK;
}
