/*
 * Writing to one bucket.  Stores to one cache line reach memory in the order they were made, so a
 * slot or an end needs no flush between its words.
 */
#include "index/buckethash/bucket.h"

static void
store_end(BhStoredEnd *stored, BhPlace end, BhLink next)
{
	atomic_store_explicit(&stored->key, bh_key(end), memory_order_release);
	atomic_store_explicit(&stored->tail, bh_tail(end), memory_order_release);
	atomic_store_explicit(&stored->next, next, memory_order_release);
}

PoolStatus
bh_bucket_write(Pool *pool, PoolOffset offset, const BhPlace *entries, uint32_t count, BhPlace end,
				BhLink next)
{
	BhBucket *bucket = pool_at(pool, offset, sizeof(BhBucket));
	uint8_t filled[BH_LINES] = {0};

	CORE_ASSERT(count <= BH_BUCKET_SLOTS);
	if (bucket == NULL)
		return pool_failure(pool);
	memset((char *) bucket + sizeof(PoolBlock), 0, sizeof(BhBucket) - sizeof(PoolBlock));
	atomic_init(&bucket->kind, BH_KIND_BUCKET);
	store_end(&bucket->ends[0], end, next);
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t home = bh_home_line(bh_key(entries[i]));
		uint32_t distance = bh_reach(bucket, home);
		uint32_t line;
		BhSlot *slot;

		while (filled[line = bh_line_after(home, distance)] == BH_LINE_SLOTS)
			distance++;
		slot = &bucket->slots[line * BH_LINE_SLOTS + filled[line]++];
		atomic_init(&bucket->reach[home], (uint8_t) distance);
		atomic_init(&slot->key, bh_key(entries[i]));
		atomic_init(&slot->tail, bh_tail(entries[i]));
	}
	pool_flush(pool, bucket, sizeof(BhBucket));
	return POOL_OK;
}

void
bh_gather(const BhView *view, BhContents *contents)
{
	const BhSlot *slots = view->bucket->slots;
	BhPlace end = view->end;
	uint32_t count = 0;

	for (uint32_t slot = 0; slot < BH_BUCKET_SLOTS; slot++)
	{
		BhPlace entry = bh_slot_entry(&slots[slot]);

		contents->entries[count] = entry;
		contents->slots[count] = (uint8_t) slot;
		count += bh_is_held(entry, end);
	}
	contents->count = count;
}

BhSlot *
bh_find_free(const BhView *view, uint32_t home, uint32_t distance, uint32_t lines)
{
	for (; lines > 0 && distance < BH_LINES; lines--, distance++)
	{
		BhSlot *line = &view->bucket->slots[(size_t) bh_line_after(home, distance) * BH_LINE_SLOTS];
		unsigned vacant = 0;

		for (unsigned i = 0; i < BH_LINE_SLOTS; i++)
			vacant |= (unsigned) !bh_is_held(bh_slot_entry(&line[i]), view->end) << i;
		if (vacant != 0)
			return &line[__builtin_ctz(vacant)];
	}
	return NULL;
}

void
bh_fill_slot(BhBucket *bucket, BhSlot *slot, BhPlace entry)
{
	uint32_t home = bh_home_line(bh_key(entry));
	uint32_t distance = bh_displacement(bh_key(entry), (uint32_t) (slot - bucket->slots));

	CORE_ASSERT(slot >= bucket->slots && slot < bucket->slots + BH_BUCKET_SLOTS);
	if (distance > bh_reach(bucket, home))
		atomic_store_explicit(&bucket->reach[home], (uint8_t) distance, memory_order_release);

	/* A split may have left an entry here, whose row must not be seen with the new key. */
	atomic_store_explicit(&slot->tail, 0, memory_order_release);
	atomic_store_explicit(&slot->key, bh_key(entry), memory_order_release);

	/* The committing store: a crash before it leaves the slot free. */
	atomic_store_explicit(&slot->tail, bh_tail(entry), memory_order_release);
}

void
bh_measure_reach(const BhView *view)
{
	uint8_t needed[BH_LINES] = {0};
	BhContents contents;

	bh_gather(view, &contents);
	for (uint32_t i = 0; i < contents.count; i++)
	{
		uint64_t key = bh_key(contents.entries[i]);
		uint8_t *reach = &needed[bh_home_line(key)];
		uint32_t distance = bh_displacement(key, contents.slots[i]);

		*reach = distance > *reach ? (uint8_t) distance : *reach;
	}

	/* A store that changes nothing would still make the page dirty. */
	for (uint32_t line = 0; line < BH_LINES; line++)
		if (bh_reach(view->bucket, line) != needed[line])
			atomic_store_explicit(&view->bucket->reach[line], needed[line], memory_order_release);
}

void
bh_commit_end(Pool *pool, BhView *view, BhPlace end, BhLink next)
{
	BhBucket *bucket = view->bucket;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_PAGE, bh_offset(view->link)));
	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_STRUCTURE, 0));
	view->version++;
	view->end = end;
	view->next = next;
	store_end(&bucket->ends[view->version & 1], end, next);
	pool_fence(pool);

	/*
	 * The committing store of a split or a merge.  A crash before it leaves the old list, and
	 * copies that no bucket's range takes in; a crash after it leaves the new list.
	 */
	atomic_store_explicit(&bucket->version, view->version, memory_order_release);
	pool_persist(pool, bucket, CACHE_LINE);
}
