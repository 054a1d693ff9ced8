/*
 * Lookups and scans, which take no lock.  A read loads the top node once, and then searches that
 * version of the tree and the root buffers that it lacks.
 *
 * A lookup tests the filter of each list on its path, some twenty cache lines in as many pages.  It
 * prefetches them all on the way down, and tests them on the way back, so that it waits about once.
 */
#include "index/wbtree/operations.h"
#include "index/wbtree/search.h"

/* Children come first.  They have a key's older rows, so its rows mostly arrive in order. */
static PoolStatus
search_subtree(WbSearch *search, const WbNode *node)
{
	const WbFilterLine *lines[WB_MAX_LISTS];
	uint32_t list_count = node->list_count;
	uint32_t tested = search->has_one_hash ? list_count : 0;
	uint32_t first = wb_slot_of(node, search->least);

	for (uint32_t i = 0; i < tested; i++)
	{
		lines[i] = wb_list_filter(search->pool, &node->lists[i], search->least.hash);
		if (lines[i] == NULL)
			return pool_failure(search->pool);
		__builtin_prefetch(lines[i]);
	}
	for (uint32_t slot = first; slot < node->child_count; slot++)
	{
		const WbNode *child;

		if (slot > first && wb_precedes(search->greatest, node->children[slot].least))
			break;
		child = wb_child_node(search->pool, node, slot);
		if (child == NULL)
			return pool_failure(search->pool);
		POOL_TRY(search_subtree(search, child));
	}
	for (uint32_t i = 0; i < list_count; i++)
	{
		WbRun run;

		if (i < tested && !wb_filter_passes(lines[i], &search->pattern))
			continue;
		POOL_TRY(wb_run_open(search->pool, &node->lists[i], &run));
		POOL_TRY(wb_search_list(search, &run));
	}
	return POOL_OK;
}

static PoolStatus
search_version(WbSearch *search)
{
	uint32_t unit;
	const WbNode *top = wb_top_node(search->pool, &unit);
	WbBuffer buffer;

	if (top == NULL)
		return pool_failure(search->pool);
	POOL_TRY(wb_buffer_newest(search->pool, top, &buffer));
	if (buffer.head != NULL)
		__builtin_prefetch((const void *) wb_chain_of(&buffer, search->least.hash));
	POOL_TRY(search_subtree(search, top));
	return wb_search_buffers(search, top, buffer);
}

PoolStatus
wbtree_read(const PoolIndex *index, WbCursor *cursor, WbKey *keys, uint32_t room, uint32_t *count)
{
	WbSearch search = {.pool = index->pool,
					   .least = cursor->next,
					   .greatest = {cursor->last_hash, WB_LAST_TAIL},
					   .has_one_hash = cursor->next.hash == cursor->last_hash,
					   .pattern = wb_filter_pattern(cursor->last_hash),
					   .keys = keys,
					   .room = room};
	WbKey last = search.greatest;

	CORE_ASSERT(room >= 2 && !cursor->is_done);
	*count = 0;
	POOL_TRY(search_version(&search));
	if (search.count > 1)
		wb_sort_part(keys, search.count, 0, search.count);
	*count = search.count;
	cursor->is_done = wb_equal(search.greatest, last);
	cursor->next = search.greatest.tail < WB_LAST_TAIL
					   ? (WbKey){search.greatest.hash, search.greatest.tail + 1}
					   : (WbKey){search.greatest.hash + 1, 0};
	return POOL_OK;
}

static PoolStatus
find_in_list(Pool *pool, const WbList *list, WbKey key, WbRun *run, uint32_t *position, bool *found)
{
	const WbFilterLine *line = wb_list_filter(pool, list, key.hash);
	WbFilterLine pattern = wb_filter_pattern(key.hash);
	const WbKey *stored;

	if (line == NULL)
		return pool_failure(pool);
	if (!wb_filter_passes(line, &pattern))
		return POOL_OK;
	POOL_TRY(wb_run_open(pool, list, run));
	POOL_TRY(wb_run_seek(run, key, position));
	if (*position == run->end)
		return POOL_OK;
	stored = wb_run_peek(run, *position);
	if (stored == NULL)
		return pool_failure(pool);
	*found = wb_equal(wb_stored_key(stored), key) && !wb_is_dead(stored);
	return POOL_OK;
}

PoolStatus
wb_find_in_lists(Pool *pool, const WbNode *top, WbKey key, WbRun *run, uint32_t *position,
				 bool *found)
{
	*found = false;
	for (const WbNode *node = top; node != NULL;
		 node = wb_child_node(pool, node, wb_slot_of(node, key)))
	{
		for (uint32_t i = 0; i < node->list_count && !*found; i++)
			POOL_TRY(find_in_list(pool, &node->lists[i], key, run, position, found));
		if (*found || node->child_count == 0)
			return POOL_OK;
	}
	return pool_failure(pool);
}

/* The lists come first, since the key may have a long chain in each buffer. */
PoolStatus
wbtree_contains(const PoolIndex *index, const WbKey *key, bool *found)
{
	uint32_t unit;
	const WbNode *top = wb_top_node(index->pool, &unit);
	uint32_t position;
	WbBuffer buffer;
	WbRun run;

	if (top == NULL)
		return pool_failure(index->pool);
	POOL_TRY(wb_find_in_lists(index->pool, top, *key, &run, &position, found));
	POOL_TRY(wb_buffer_newest(index->pool, top, &buffer));
	while (buffer.head != NULL && !*found)
	{
		for (const WbKey *stored = wb_chain_first(&buffer, wb_chain_of(&buffer, key->hash));
			 stored != NULL && !*found; stored = wb_chain_next(&buffer, stored))
			*found = wb_equal(wb_stored_key(stored), *key) && !wb_is_dead(stored);
		POOL_TRY(wb_buffer_older(top, &buffer));
	}
	return POOL_OK;
}

/* Notes which of some sorted keys a buffer has.  It follows the chain of each hash once. */
static void
find_in_buffer(const WbBuffer *buffer, const WbKey *keys, uint32_t count, bool *is_buffered)
{
	for (uint32_t i = 0; i < count; i++)
	{
		if (i > 0 && keys[i].hash == keys[i - 1].hash)
			continue;
		for (const WbKey *stored = wb_chain_first(buffer, wb_chain_of(buffer, keys[i].hash));
			 stored != NULL; stored = wb_chain_next(buffer, stored))
		{
			WbKey key = wb_stored_key(stored);
			uint32_t place = key.hash == keys[i].hash ? wb_keys_before(keys, count, key) : count;

			if (place < count && wb_equal(keys[place], key) && !wb_is_dead(stored))
				is_buffered[place] = true;
		}
	}
}

/* "keys" has the keys of the entries, sorted. */
static PoolStatus
find_many(Pool *pool, const IndexEntry *entries, const WbKey *keys, uint32_t count,
		  bool *is_buffered, bool *found)
{
	uint32_t unit;
	const WbNode *top = wb_top_node(pool, &unit);
	WbBuffer buffer;

	if (top == NULL)
		return pool_failure(pool);
	POOL_TRY(wb_buffer_newest(pool, top, &buffer));
	while (buffer.head != NULL)
	{
		find_in_buffer(&buffer, keys, count, is_buffered);
		POOL_TRY(wb_buffer_older(top, &buffer));
	}
	for (uint32_t i = 0; i < count; i++)
	{
		WbKey key = wb_key_of(&entries[i]);
		uint32_t position;
		WbRun run;

		found[i] = is_buffered[wb_keys_before(keys, count, key)];
		if (!found[i])
			POOL_TRY(wb_find_in_lists(pool, top, key, &run, &position, &found[i]));
	}
	return POOL_OK;
}

PoolStatus
wb_contains_many(PoolIndex *index, const IndexEntry *entries, uint32_t count, bool *found)
{
	WbKey *keys = index->pool->host->allocate(count * (sizeof(WbKey) + sizeof(bool)));
	bool *is_buffered = (bool *) (keys + count);
	PoolStatus status;

	for (uint32_t i = 0; i < count; i++)
	{
		keys[i] = wb_key_of(&entries[i]);
		is_buffered[i] = false;
	}
	wb_sort_part(keys, count, 0, count);
	status = find_many(index->pool, entries, keys, count, is_buffered, found);
	index->pool->host->release(keys);
	return status;
}
