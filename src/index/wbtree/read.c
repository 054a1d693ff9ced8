/*
 * Lookups and scans, which take no lock.  A read loads the top node once, and then searches that
 * version of the tree and the root buffers that it lacks.
 *
 * A lookup tests the filter of each list on its path, some twenty cache lines in as many pages.  It
 * prefetches them all on the way down, and tests them on the way back, so that it waits about once.
 */
#include "index/wbtree/operations.h"

/* A search that goes on past so many entries of a list leaves the reading ahead to the kernel. */
#define PEEKED_KEYS (4 * WB_GROUP_KEYS)

/* Collects the least of the keys from "least" to "greatest". */
typedef struct Search
{
	Pool *pool;
	WbKey least;
	WbKey greatest; /* comes down whenever the room runs out */
	bool has_one_hash;
	WbFilterLine pattern;
	WbKey *keys;
	uint32_t count;
	uint32_t room;
} Search;

static void
keep_lesser_half(Search *search)
{
	uint32_t kept = (search->room + 1) / 2;

	wb_sort_part(search->keys, search->count, kept - 1, kept);
	search->count = kept;
	search->greatest = search->keys[kept - 1];
}

static ALWAYS_INLINE void
consider(Search *search, const WbKey *stored)
{
	WbKey key = wb_stored_key(stored);

	if (wb_precedes(key, search->least) || wb_precedes(search->greatest, key) || wb_is_dead(stored))
		return;
	search->keys[search->count++] = key;
	if (UNLIKELY(search->count == search->room))
		keep_lesser_half(search);
}

static PoolStatus
search_list(Search *search, const WbList *list)
{
	uint32_t position;
	uint32_t start;
	WbRun run;

	POOL_TRY(wb_run_open(search->pool, list, &run));
	if (wb_precedes(search->greatest, run.head->least))
		return POOL_OK;
	POOL_TRY(wb_run_seek(&run, search->least, &start));
	position = start;

	/* The offset index can show that a group has nothing for us, which may spare a read. */
	while (position < run.end &&
		   run.first_hashes[position / WB_GROUP_KEYS] <= search->greatest.hash)
	{
		const WbKey *stored = position - start < PEEKED_KEYS ? wb_run_peek(&run, position)
															 : wb_run_at(&run, position);
		uint32_t count = wb_stretch(position, run.end);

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

/* Children come first.  They have a key's older rows, so its rows mostly arrive in order. */
static PoolStatus
search_subtree(Search *search, const WbNode *node)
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
		if (i >= tested || wb_filter_passes(lines[i], &search->pattern))
			POOL_TRY(search_list(search, &node->lists[i]));
	return POOL_OK;
}

static void
search_buffer(Search *search, const WbBuffer *buffer)
{
	if (search->has_one_hash)
		for (const WbKey *stored = wb_chain_first(buffer, wb_chain_of(buffer, search->least.hash));
			 stored != NULL; stored = wb_chain_next(buffer, stored))
			consider(search, stored);
	else
		for (uint32_t i = 0, count = wb_buffer_count(buffer); i < count; i++)
			consider(search, &buffer->keys[i]);
}

static PoolStatus
search_version(Search *search)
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
	while (buffer.head != NULL)
	{
		search_buffer(search, &buffer);
		POOL_TRY(wb_buffer_older(top, &buffer));
	}
	return POOL_OK;
}

PoolStatus
wbtree_read(const PoolIndex *index, WbCursor *cursor, WbKey *keys, uint32_t room, uint32_t *count)
{
	Search search = {.pool = index->pool,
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
