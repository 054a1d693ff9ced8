/*
 * Collects a search's keys from lists and root buffers; see search.h.
 */
#include "index/wbtree/search.h"

/* A search that goes on past so many entries of a list leaves the reading ahead to the kernel. */
#define PEEKED_KEYS (4 * WB_GROUP_KEYS)

static void
keep_lesser_half(WbSearch *search)
{
	uint32_t kept = (search->room + 1) / 2;

	wb_sort_part(search->keys, search->count, kept - 1, kept);
	search->count = kept;
	search->greatest = search->keys[kept - 1];
}

static ALWAYS_INLINE void
consider(WbSearch *search, const WbKey *stored)
{
	WbKey key = wb_stored_key(stored);

	if (wb_precedes(key, search->least) || wb_precedes(search->greatest, key) || wb_is_dead(stored))
		return;
	search->keys[search->count++] = key;
	if (UNLIKELY(search->count == search->room))
		keep_lesser_half(search);
}

PoolStatus
wb_search_list(WbSearch *search, WbRun *run)
{
	uint32_t position;
	uint32_t start;

	if (wb_precedes(search->greatest, run->head->least))
		return POOL_OK;
	POOL_TRY(wb_run_seek(run, search->least, &start));
	position = start;

	/* The offset index can show that a group has nothing for us, which may spare a read. */
	while (position < run->end &&
		   run->first_hashes[position / WB_GROUP_KEYS] <= search->greatest.hash)
	{
		const WbKey *stored =
			position - start < PEEKED_KEYS ? wb_run_peek(run, position) : wb_run_at(run, position);
		uint32_t count = wb_stretch(position, run->end);

		if (stored == NULL)
			return pool_failure(search->pool);
		for (uint32_t i = 0; i < count; i++)
		{
			if (wb_precedes(search->greatest, wb_stored_key(&stored[i])))
				return POOL_OK;
			consider(search, &stored[i]);
		}
		position += count;
	}
	return POOL_OK;
}

static void
search_buffer(WbSearch *search, const WbBuffer *buffer)
{
	if (search->has_one_hash)
		for (const WbKey *stored = wb_chain_first(buffer, wb_chain_of(buffer, search->least.hash));
			 stored != NULL; stored = wb_chain_next(buffer, stored))
			consider(search, stored);
	else
		for (uint32_t i = 0, count = wb_buffer_count(buffer); i < count; i++)
			consider(search, &buffer->keys[i]);
}

PoolStatus
wb_search_buffers(WbSearch *search, const WbNode *top, WbBuffer buffer)
{
	while (buffer.head != NULL)
	{
		search_buffer(search, &buffer);
		POOL_TRY(wb_buffer_older(top, &buffer));
	}
	return POOL_OK;
}
