/*
 * Drops the entries of dead rows before a sweep comes, by marking them in place.
 *
 * In a root buffer that is nearly free, and the entries then never reach a list.  In a list it
 * would be a scattered write for the sake of one heap fetch.  So we mark an entry there only if its
 * neighbour has the same hash: those are the keys whose dead rows pile up in every lookup.
 *
 * A spill may have copied the entry just before we mark it.  The entry then stays.
 */
#include "index/drop_set.h"
#include "index/wbtree/operations.h"

static PoolStatus
drop_from_chain(const WbBuffer *buffer, uint64_t hash, DropSet *set)
{
	_Atomic WbLink *chain = wb_chain_of(buffer, hash);
	bool has_marked = false;

	for (const WbKey *stored = wb_chain_first(buffer, chain); stored != NULL;
		 stored = wb_chain_next(buffer, stored))
	{
		WbKey key = wb_stored_key(stored);

		if (wb_is_dead(stored) || !drop_set_has(&set->sweep, wb_row(&key)))
			continue;
		POOL_TRY(wb_mark_dead(buffer->pool, wb_buffer_offset(buffer, stored)));
		has_marked = true;
	}
	if (has_marked)
		wb_chains_prune(buffer, chain, 1);
	return POOL_OK;
}

static PoolStatus
drop_from_buffers(Pool *pool, const WbNode *top, uint64_t hash, DropSet *set)
{
	WbBuffer buffer;

	POOL_TRY(wb_buffer_newest(pool, top, &buffer));
	while (buffer.head != NULL)
	{
		POOL_TRY(drop_from_chain(&buffer, hash, set));
		POOL_TRY(wb_buffer_older(top, &buffer));
	}
	return POOL_OK;
}

static PoolStatus
drop_from_lists(Pool *pool, const WbNode *top, WbKey key)
{
	WbKey before = {.hash = ~key.hash};
	WbKey after = before;
	uint32_t position;
	bool found;
	WbRun run;

	POOL_TRY(wb_find_in_lists(pool, top, key, &run, &position, &found));
	if (!found)
		return POOL_OK;
	if (position > run.first)
		POOL_TRY(wb_run_key(&run, position - 1, &before));
	if (position + 1 < run.end)
		POOL_TRY(wb_run_key(&run, position + 1, &after));
	if (before.hash != key.hash && after.hash != key.hash)
		return POOL_OK;
	return wb_mark_dead(pool, wb_run_offset(&run, position));
}

PoolStatus
wb_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	uint32_t unit;
	const WbNode *top = wb_top_node(index->pool, &unit);
	DropSet set;

	if (top == NULL)
		return pool_failure(index->pool);
	drop_set_begin(&set, entries, count);
	for (uint32_t i = 0; i < count; i++)
	{
		if (!set.is_met[i] && (i == 0 || entries[i].prefix != entries[i - 1].prefix))
			POOL_TRY(drop_from_buffers(index->pool, top, entries[i].prefix, &set));
		if (!set.is_met[i])
			POOL_TRY(drop_from_lists(index->pool, top, wb_key_of(&entries[i])));
	}
	return POOL_OK;
}
