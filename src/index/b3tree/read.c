/*
 * Searches and range scans, without locks.
 *
 * Pages have no sibling links.  A scan keeps the separators at which it turned towards its start,
 * and takes them up in turn.  Those may lie in pages that have since been replaced, which is
 * harmless: a page's key range never changes, and a replaced page still holds every entry that
 * it held when the scan began.
 */
#include "index/b3tree/page.h"

typedef struct Turn
{
	const Page *page;
	uint32_t offset;
} Turn;

#define MAX_TURNS (B3_MAX_LEVELS * B3_MAX_INNER_DEPTH)

typedef struct Reader
{
	Tree tree;
	const B3Place *start; /* NULL once it has been reached */
	const B3Place *stop;
	B3Batch *batch;
	uint32_t body_used;
	uint32_t turn_count;
	bool finished;
	Turn turns[MAX_TURNS + 1];
} Reader;

/* Has a scan in this direction still to meet the key after it gets to the place? */
static ALWAYS_INLINE bool
lies_ahead(const B3Key *key, const B3Place *place, bool backward)
{
	return b3_precedes(key, place) == backward;
}

/* From a link in an inner page, goes down to the first leaf that the scan needs. */
static ALWAYS_INLINE PoolStatus
descend(Reader *reader, const Page **at, uint32_t parent, Link link, bool backward)
{
	const Tree *tree = &reader->tree;
	const B3Place *start = reader->start;
	const Page *page = *at;
	uint32_t turn_count = reader->turn_count;

	for (int level = page->level; level > 0; level--)
	{
		while (!link_is_page(link))
		{
			const InnerNode *node = (const InnerNode *) node_at(page, link);
			uint64_t word;
			B3Key key;
			bool ahead;

			if (!node_read(tree, page, 1, parent, link, &key, &word) || turn_count >= MAX_TURNS)
				return bad_link(tree, page);
			ahead = start == NULL || lies_ahead(&key, start, backward);
			reader->turns[turn_count] = (Turn){page, link};
			turn_count += ahead;
			parent = link;
			link = atomic_load_explicit(&node->child[ahead == backward], memory_order_acquire);
		}
		page = page_at(tree, link, level - 1);
		if (page == NULL)
			return pool_failure(tree->pool);
		parent = BEFORE_NODES;
		link = atomic_load_explicit(&page->root, memory_order_acquire);
	}
	reader->turn_count = turn_count;
	*at = page;
	return POOL_OK;
}

static ALWAYS_INLINE bool
batch_add(Reader *reader, const B3Key *key)
{
	B3Batch *batch = reader->batch;
	uint32_t size = b3_body_size(key->body);

	batch->more = batch->count == batch->limit || reader->body_used + size > batch->body_room;
	if (batch->more)
		return false;
	batch->keys[batch->count++] = b3_key_copy(key, batch->bodies + reader->body_used);
	reader->body_used += size;
	return true;
}

static ALWAYS_INLINE PoolStatus
read_leaf(Reader *reader, const Page *leaf, bool backward)
{
	const Tree *tree = &reader->tree;
	const B3Place *start = reader->start;
	uint16_t pending[B3_MAX_KEYS + 1];
	uint32_t depth = 0;
	uint32_t parent = BEFORE_NODES;
	uint32_t next = leaf_root(leaf);
	uint64_t word;
	B3Key key;

	reader->start = NULL;
	for (int seen = 0; seen < B3_MAX_KEYS; seen++)
	{
		while (next != 0)
		{
			bool ahead;

			if (!node_read(tree, leaf, 0, parent, next, &key, &word))
				return bad_link(tree, leaf);
			ahead = start == NULL || lies_ahead(&key, start, backward);
			pending[depth] = (uint16_t) next;
			depth += ahead;
			parent = next;
			next = leaf_child(word, ahead == backward);
		}
		if (depth == 0)
			return POOL_OK;
		start = NULL;
		parent = pending[--depth];
		if (!node_read(tree, leaf, 0, BEFORE_NODES, parent, &key, &word))
			break;
		reader->finished = lies_ahead(&key, reader->stop, backward) ||
						   (!(word & NODE_DEAD) && !batch_add(reader, &key));
		if (reader->finished)
			return POOL_OK;
		next = leaf_child(word, !backward);
	}
	return bad_link(tree, leaf);
}

static ALWAYS_INLINE PoolStatus
read_range(Reader *reader, bool backward)
{
	const Tree *tree = &reader->tree;
	uint32_t parent = BEFORE_NODES;
	Link link;
	const Page *page = root_page(tree, &link);

	if (page == NULL)
		return pool_failure(tree->pool);
	link = atomic_load_explicit(&page->root, memory_order_acquire);

	/* Only damage can lead to more leaves than the pool has room for. */
	for (uint64_t seen = 0; seen <= tree->pool->mapped; seen += tree->page_size)
	{
		uint64_t word;
		B3Key key;

		POOL_TRY(descend(reader, &page, parent, link, backward));
		POOL_TRY(read_leaf(reader, page, backward));
		if (reader->finished || reader->turn_count == 0)
			return POOL_OK;
		page = reader->turns[--reader->turn_count].page;
		parent = reader->turns[reader->turn_count].offset;
		if (!node_read(tree, page, 1, BEFORE_NODES, parent, &key, &word))
			break;
		if (lies_ahead(&key, reader->stop, backward))
			return POOL_OK;
		link = atomic_load(&((const InnerNode *) node_at(page, parent))->child[!backward]);
	}
	return bad_link(tree, page);
}

PoolStatus
b3tree_read(const PoolIndex *index, const B3Place *lower, const B3Place *upper, bool backward,
			B3Batch *batch)
{
	Reader reader;

	reader.tree = tree_of(index);
	reader.start = backward ? upper : lower;
	reader.stop = backward ? lower : upper;
	reader.batch = batch;
	reader.body_used = 0;
	reader.turn_count = 0;
	reader.finished = false;
	batch->count = 0;
	batch->more = false;
	return backward ? read_range(&reader, true) : read_range(&reader, false);
}
