/*
 * Entries for the Write Buffer tree's tests.
 */
#include "wbtree_keys.h"

#include "support.h"

#define TINY                                                                                       \
	{                                                                                              \
		.buffer_size = POOL_UNIT, .node_keys = 64, .fanout = 4, .extent_shift = 0                  \
	}

static uint64_t
one_hash(RowId row)
{
	return mix_word(test_seed);
}

static const HashForm hashes_equal = {.hash = one_hash};

const WbForm wb_tiny_random = {TINY, &hashes_random};
const WbForm wb_tiny_repeated = {TINY, &hashes_repeated};
const WbForm wb_tiny_colliding = {TINY, &hashes_colliding};
const WbForm wb_tiny_one_key = {TINY, &hashes_equal};
const WbForm wb_middling = {{.buffer_size = 8192, .node_keys = 400, .fanout = 6, .extent_shift = 1},
							&hashes_random};
const WbForm wb_as_in_use = {WB_DEFAULT_FIELDS, &hashes_random};
const WbForm wb_one_key_as_in_use = {WB_DEFAULT_FIELDS, &hashes_equal};

IndexEntry
wb_test_entry(const void *form, RowId row, uint64_t *body)
{
	return hashed_entry(((const WbForm *) form)->hashes, row, body);
}

PoolStatus
wb_test_build(PoolIndex *index, IndexEntry *entries, size_t count)
{
	WbBuilder *builder = wbtree_build_begin(index);

	hashed_sort(entries, count);
	for (size_t i = 0; i < count; i++)
		CHECK_OK(index->pool, wbtree_build_add(builder, &entries[i]));
	return wbtree_build_finish(builder);
}

PoolStatus
wb_test_search(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	Lookup lookup = {.count = LOOKUP_UNSURE};
	WbKey keys[WB_FIRST_ROOM];
	uint32_t count;

	*found = false;
	if (entry->row % 2 == 0)
		POOL_TRY(wbtree_look_up(index, &entry->prefix, 1, entry->flag, &lookup));
	if (lookup.count != LOOKUP_UNSURE)
	{
		for (uint32_t i = 0; i < lookup.count; i++)
			*found |= lookup.rows[i] == entry->row;
		return POOL_OK;
	}
	for (WbCursor cursor = wbtree_cursor_on(entry->prefix); !cursor.is_done && !*found;)
	{
		POOL_TRY(wbtree_read(index, &cursor, keys, WB_FIRST_ROOM, &count));
		for (uint32_t i = 0; i < count; i++)
			*found |= keys[i].tail == wb_key_of(entry).tail;
	}
	return POOL_OK;
}
