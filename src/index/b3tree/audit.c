/*
 * contains() and walk(), with which the host compares a tree in use with its own record.
 */
#include "index/b3tree/leaf.h"
#include "index/b3tree/operations.h"

#define LEAVES_PER_PAUSE 32

/* The comparator may tie on bodies that differ, so we compare the bytes as well. */
PoolStatus
b3tree_contains(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	uint64_t body[B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64_t)];
	B3Key key = b3_key_of(entry);
	B3Place before = b3_place_before(index->shape, &key);
	B3Place after = b3_place_after(index->shape, &key);
	B3Key stored;
	B3Batch batch = {
		.keys = &stored, .limit = 1, .bodies = (char *) body, .body_room = sizeof(body)};

	*found = false;
	POOL_TRY(b3tree_read(index, &before, &after, false, &batch));
	*found = batch.count == 1 && stored.prefix == key.prefix && stored.tail == key.tail &&
			 b3_body_size(stored.body) == entry->size &&
			 (entry->size == 0 || memcmp(body, entry->body, entry->size) == 0);
	return POOL_OK;
}

static PoolStatus
show_leaf(const Tree *tree, const Page *leaf, EntryVisitor visit, void *context)
{
	LeafCursor cursor;
	const B3Key *key;

	if (!cursor_begin(&cursor, tree, leaf, NULL, false))
		return bad_link(tree, leaf);
	while ((key = cursor_next(&cursor, false)) != NULL)
	{
		IndexEntry entry = b3_entry_of(key);

		visit(context, &entry);
	}
	return cursor.is_damaged ? bad_link(tree, leaf) : POOL_OK;
}

/* Damaged separators can be ordered in a circle, and so lead to the same leaves for ever. */
static PoolStatus
check_leaf_count(const Tree *tree, uint64_t leaves)
{
	if (leaves > tree->pool->mapped / tree->page_size)
		POOL_TRY(pool_map_growth(tree->pool));
	if (leaves > tree->pool->mapped / tree->page_size)
		return pool_fail(tree->pool, POOL_DAMAGED, "the tree's separators are out of order");
	return POOL_OK;
}

/*
 * Finds each leaf from the root, by a copy of the separator after the last.  A split may replace
 * the leaf meanwhile, but the old page keeps its entries and its range of keys.
 */
PoolStatus
b3tree_walk(PoolIndex *index, EntryVisitor visit, void *context)
{
	uint64_t body[B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64_t)];
	Tree tree = tree_of(index);
	B3Place place = B3_START;
	Path path;

	CORE_ASSERT(pool_is_entered(index->pool));
	for (uint64_t leaves = 1;; leaves++)
	{
		bool bounded;
		B3Key bound;

		POOL_TRY(check_leaf_count(&tree, leaves));
		POOL_TRY(path_find(&tree, &place, 0, &path));
		POOL_TRY(show_leaf(&tree, path.steps[0].page, visit, context));
		POOL_TRY(path_bound(&tree, &path, 0, &bound, &bounded));
		if (!bounded)
			return POOL_OK;
		bound = b3_key_copy(&bound, body);
		place = b3_place_after(tree.shape, &bound);
		if (leaves % LEAVES_PER_PAUSE == 0)
			pool_pause(tree.pool);
	}
}
