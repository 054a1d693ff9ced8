/*
 * Finds a key's place in a list: first its group, by the offset index, and then the entry.
 *
 * Both searches begin where the key would be if the hashes were spread quite evenly.  That is
 * seldom more than a cache line away, and the searches are right wherever they begin.
 */
#include "index/wbtree/run.h"

#define KEYS_PER_LINE (CACHE_LINE / sizeof(WbKey))

/* Below "count", which must not be zero. */
static inline uint32_t
interpolate(uint64_t hash, uint64_t least, uint64_t most, uint32_t count)
{
	uint32_t guess;

	if (hash <= least || hash >= most)
		return hash <= least ? 0 : count - 1;
	guess = (uint32_t) ((double) (hash - least) / (double) (most - least) * count);
	return guess < count ? guess : count - 1;
}

/*
 * Finds the list's first group whose first hash is not below this one, or else the end of its
 * groups.  It gallops away from the guess.
 */
static inline uint32_t
find_group(const WbRun *run, uint64_t hash, uint32_t guess)
{
	const uint64_t *hashes = run->first_hashes;
	uint32_t first = wb_first_group(run);
	uint32_t end = wb_end_group(run);
	uint32_t low = guess < first ? first : guess < end ? guess : end;
	uint32_t high = low;

	for (uint32_t step = 1; low > first && hashes[low - 1] >= hash; step *= 2)
	{
		high = low - 1;
		low = low - first > step ? low - step : first;
	}
	for (uint32_t step = 1; high < end && hashes[high] < hash; step *= 2)
	{
		low = high + 1;
		high = end - high > step ? high + step : end;
	}
	while (low < high)
	{
		uint32_t middle = low + (high - low) / 2;

		if (hashes[middle] < hash)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline uint32_t
guess_group(const WbRunHead *head, uint64_t hash)
{
	return interpolate(hash, head->least.hash, head->greatest.hash, wb_run_groups(head));
}

/* Gives a group as pool_at() does, and a place in it, which it starts to bring into the cache. */
static inline const WbKey *
guess_place(WbRun *run, uint32_t group, uint64_t hash, uint32_t *place)
{
	const WbRunHead *head = run->head;
	uint32_t start = group * WB_GROUP_KEYS;
	uint32_t count = wb_stretch(start, head->count);
	uint64_t most =
		start + count < head->count ? run->first_hashes[group + 1] : head->greatest.hash;
	const WbKey *keys = wb_run_peek(run, start);

	*place = interpolate(hash, run->first_hashes[group], most, count);
	if (keys == NULL)
		return NULL;

	/* The guess is off by a line on average. */
	__builtin_prefetch(&keys[*place]);
	__builtin_prefetch(&keys[*place < KEYS_PER_LINE ? 0 : *place - KEYS_PER_LINE]);
	__builtin_prefetch(&keys[*place + KEYS_PER_LINE < count ? *place + KEYS_PER_LINE : count - 1]);
	return keys;
}

void
wb_run_prefetch_index(const WbRun *run, uint64_t hash)
{
	uint32_t group = guess_group(run->head, hash);

	__builtin_prefetch(&run->first_hashes[group]);
	__builtin_prefetch(&run->extents[group >> run->head->extent_shift]);
}

PoolStatus
wb_run_prefetch_entry(WbRun *run, uint64_t hash)
{
	uint32_t group = find_group(run, hash, guess_group(run->head, hash));
	uint32_t place;

	if (group > wb_first_group(run) && guess_place(run, group - 1, hash, &place) == NULL)
		return pool_failure(run->pool);
	return POOL_OK;
}

static inline PoolStatus
seek_in_group(WbRun *run, uint32_t group, WbKey key, uint32_t *position)
{
	uint32_t start = group * WB_GROUP_KEYS;
	uint32_t count = wb_stretch(start, run->head->count);
	uint32_t place;
	const WbKey *keys = guess_place(run, group, key.hash, &place);

	if (keys == NULL)
		return pool_failure(run->pool);
	while (place > 0 && !wb_precedes(wb_stored_key(&keys[place - 1]), key))
		place--;
	while (place < count && wb_precedes(wb_stored_key(&keys[place]), key))
		place++;
	*position = start + place;
	return POOL_OK;
}

/*
 * The groups from "*group" on begin with the key's hash or a greater one.  Moves past those that
 * begin with a lesser tail of that hash, as when one key has many rows.
 */
static PoolStatus
pass_lesser_tails(WbRun *run, WbKey key, uint32_t *group)
{
	uint32_t high =
		key.hash == UINT64_MAX ? wb_end_group(run) : find_group(run, key.hash + 1, *group);

	while (*group < high)
	{
		uint32_t middle = *group + (high - *group) / 2;
		WbKey first;

		POOL_TRY(wb_run_key(run, middle * WB_GROUP_KEYS, &first));
		if (wb_precedes(first, key))
			*group = middle + 1;
		else
			high = middle;
	}
	return POOL_OK;
}

PoolStatus
wb_run_seek(WbRun *run, WbKey key, uint32_t *position)
{
	const WbRunHead *head = run->head;
	uint32_t group;

	*position = wb_precedes(head->greatest, key) ? run->end : run->first;
	if (*position == run->end || !wb_precedes(head->least, key))
		return POOL_OK;
	group = find_group(run, key.hash, guess_group(head, key.hash));
	if (key.tail != 0)
		POOL_TRY(pass_lesser_tails(run, key, &group));
	if (group > wb_first_group(run))
		POOL_TRY(seek_in_group(run, group - 1, key, position));
	if (*position < run->first || *position > run->end)
		*position = *position < run->first ? run->first : run->end;
	return POOL_OK;
}
