/*
 * Listing and counting a leaf's entries; see leaf.h.
 */
#include "index/b3tree/leaf.h"

PoolStatus
leaf_gather_more(const Tree *tree, const Page *leaf, Entries *entries, bool *fits)
{
	uint32_t copied_key = NO_KEY;
	const void *copy = NULL;
	LeafCursor cursor;
	const B3Key *key;

	*fits = false;
	if (!cursor_begin(&cursor, tree, leaf, NULL, false))
		return bad_link(tree, leaf);
	entries->is_plain = cursor.run.head.is_plain;
	while ((key = cursor_next(&cursor, false)) != NULL)
	{
		if (entries->count == LEAF_MAX_ENTRIES - 1)
			return POOL_OK;
		if (cursor.key != NO_KEY && cursor.key != copied_key)
		{
			if (entries->body_used + b3_body_size(key->body) > sizeof(entries->bodies))
				return POOL_OK;
			copy = b3_key_copy(key, (char *) entries->bodies + entries->body_used).body;
			copied_key = cursor.key;
			entries->body_used += b3_body_size(copy);
		}
		entries->keys[entries->count++] =
			(B3Key){key->prefix, key->tail, cursor.key != NO_KEY ? copy : key->body};
	}
	*fits = true;
	return cursor.is_damaged ? bad_link(tree, leaf) : POOL_OK;
}

PoolStatus
leaf_gather(const Tree *tree, const Page *leaf, Entries *entries)
{
	bool fits;

	entries->count = entries->body_used = 0;
	POOL_TRY(leaf_gather_more(tree, leaf, entries, &fits));
	return fits ? POOL_OK : page_damaged(tree, leaf, "has too many entries");
}

PoolStatus
leaf_census(const Tree *tree, const Page *leaf, LeafCensus *census)
{
	NodeWalk walk;
	Run run;

	*census = (LeafCensus){0};
	if (!run_open(tree, leaf, &run))
		return bad_link(tree, leaf);
	census->dead = run_count_dead(&run);
	census->live = run.head.count - census->dead;
	if (census->live > 0)
		census->weight = run.head.end * census->live / run.head.count;
	if (census->weight < census->live * RUN_LEAST_ENTRY_BYTES)
		census->weight = census->live * RUN_LEAST_ENTRY_BYTES;
	for (walk = nodes_begin(tree, leaf, run.head.end); nodes_next(tree, leaf, 0, &walk);)
	{
		bool is_dead = walk.word & NODE_DEAD;

		census->dead += is_dead;
		census->live += !is_dead;
		census->weight += is_dead ? 0 : node_size(0, &walk.key);
	}
	return walk.is_damaged ? bad_link(tree, leaf) : POOL_OK;
}
