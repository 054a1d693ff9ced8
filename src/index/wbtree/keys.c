/*
 * Removing, copying and sorting keys; see keys.h.
 *
 * Lists are merged by sorting them again.  Hashes are spread evenly, so one pass that deals the
 * keys into as many buckets as there are keys nearly sorts them.  That is faster than a merge of
 * sixteen lists, and serves for a root buffer too.
 */
#include "index/wbtree/keys.h"

#define INSERTION_SORT_LIMIT 16

PoolStatus
wb_mark_dead(Pool *pool, PoolOffset stored)
{
	WbKey *key = pool_at(pool, stored, sizeof(WbKey));

	if (key == NULL)
		return pool_failure(pool);
	__atomic_fetch_or(&key->tail, WB_DEAD, __ATOMIC_SEQ_CST);
	pool_persist(pool, key, sizeof(WbKey));
	return POOL_OK;
}

uint32_t
wb_copy_live(const WbKey *stored, uint32_t count, WbKey *copies)
{
	uint32_t copied = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		uint64_t tail = wb_stored_tail(&stored[i]);

		copies[copied] = (WbKey){stored[i].hash, tail & WB_LAST_TAIL};
		copied += (tail & WB_DEAD) == 0;
	}
	return copied;
}

uint32_t
wb_keys_before(const WbKey *keys, uint32_t count, WbKey key)
{
	uint32_t low = 0;

	while (low < count)
	{
		uint32_t middle = low + (count - low) / 2;

		if (wb_precedes(keys[middle], key))
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

static void
insertion_sort(WbKey *keys, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++)
	{
		WbKey key = keys[i];
		uint32_t place = i;

		if (!wb_precedes(key, keys[i - 1]))
			continue;
		do
			keys[place] = keys[place - 1];
		while (--place > 0 && wb_precedes(key, keys[place - 1]));
		keys[place] = key;
	}
}

static inline void
swap_keys(WbKey *a, WbKey *b)
{
	WbKey held = *a;

	*a = *b;
	*b = held;
}

/* Returns where the pivot ends up.  The pivot is as good as random, so no order of rows is slow. */
static uint32_t
partition(WbKey *keys, uint32_t count)
{
	uint32_t lesser = 0;
	WbKey pivot;

	swap_keys(&keys[mix_word(keys[0].tail + count) % count], &keys[count - 1]);
	pivot = keys[count - 1];
	for (uint32_t i = 0; i < count - 1; i++)
	{
		bool is_lesser = (keys[i].hash < pivot.hash) |
						 ((keys[i].hash == pivot.hash) & (keys[i].tail < pivot.tail + i % 2));

		/* Equal keys, which only damage makes, go to both sides by turns. */
		swap_keys(&keys[i], &keys[lesser]);
		lesser += is_lesser;
	}
	swap_keys(&keys[lesser], &keys[count - 1]);
	return lesser;
}

/* A quicksort of the keys from "low" up to "high", which skips the parts that nobody asked for. */
static void
sort_between(WbKey *keys, uint32_t low, uint32_t high, uint32_t first, uint32_t end)
{
	while (low < end && high > first)
	{
		uint32_t pivot;

		if (high - low <= INSERTION_SORT_LIMIT)
		{
			insertion_sort(keys + low, high - low);
			return;
		}
		pivot = low + partition(keys + low, high - low);
		if (pivot - low < high - pivot)
		{
			sort_between(keys, low, pivot, first, end);
			low = pivot + 1;
		}
		else
		{
			sort_between(keys, pivot + 1, high, first, end);
			high = pivot;
		}
	}
}

/* The rows of one key mostly come in order already. */
void
wb_sort_part(WbKey *keys, uint32_t count, uint32_t first, uint32_t end)
{
	uint32_t ordered = 1;

	while (ordered < count && wb_precedes(keys[ordered - 1], keys[ordered]))
		ordered++;
	if (ordered < count)
		sort_between(keys, 0, count, first, end);
}

WbMerge
wb_merge_begin(Pool *pool, uint32_t room)
{
	size_t size = (room + (size_t) 2) * (2 * sizeof(WbKey) + 2 * sizeof(uint32_t));
	WbKey *keys = pool->host->allocate(size);

	return (WbMerge){.pool = pool,
					 .gathered = keys,
					 .sorted = keys + room,
					 .places = (uint32_t *) (keys + 2 * (size_t) room)};
}

void
wb_merge_end(WbMerge *merge)
{
	merge->pool->host->release(merge->gathered);
}

/* A key's bucket is (hash - least) >> shift. */
typedef struct Buckets
{
	uint64_t least;
	int shift;
	uint32_t count; /* at most twice as many as the keys */
} Buckets;

static Buckets
choose_buckets(const WbKey *keys, uint32_t count)
{
	Buckets buckets = {.least = UINT64_MAX};
	uint64_t most = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		buckets.least = keys[i].hash < buckets.least ? keys[i].hash : buckets.least;
		most = keys[i].hash > most ? keys[i].hash : most;
	}
	while ((most - buckets.least) >> buckets.shift >= 2 * (uint64_t) count)
		buckets.shift++;
	buckets.count = (uint32_t) ((most - buckets.least) >> buckets.shift) + 1;
	return buckets;
}

void
wb_merge_sort(WbMerge *merge)
{
	const WbKey *keys = merge->gathered;
	WbKey *sorted = merge->sorted;
	uint32_t *places = merge->places;
	uint32_t count = merge->count;
	bool has_crowd = false;
	Buckets buckets;

	if (count == 0)
		return;
	buckets = choose_buckets(keys, count);
	memset(places, 0, buckets.count * sizeof(uint32_t));
	for (uint32_t i = 0; i < count; i++)
		places[(keys[i].hash - buckets.least) >> buckets.shift]++;
	for (uint32_t bucket = 0, start = 0; bucket < buckets.count; bucket++)
	{
		uint32_t size = places[bucket];

		has_crowd |= size > INSERTION_SORT_LIMIT;
		places[bucket] = start;
		start += size;
	}
	for (uint32_t i = 0; i < count; i++)
		sorted[places[(keys[i].hash - buckets.least) >> buckets.shift]++] = keys[i];

	/* Each place is now the end of its bucket. */
	for (uint32_t bucket = 0, start = 0; has_crowd && bucket < buckets.count;
		 start = places[bucket++])
		if (places[bucket] - start > INSERTION_SORT_LIMIT)
			wb_sort_part(sorted + start, places[bucket] - start, 0, UINT32_MAX);
	insertion_sort(sorted, count);
}
