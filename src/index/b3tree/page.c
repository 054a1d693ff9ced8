/*
 * Whole-page work: listing a page's nodes in order, and writing a balanced inner page.
 */
#include "index/b3tree/page.h"

#include <inttypes.h>

PoolStatus
page_damaged(const Tree *tree, const Page *page, const char *what)
{
	uintptr_t offset = (uintptr_t) page - (uintptr_t) tree->pool->base;

	/* The page may have been reached through a mapping that is since outgrown. */
	if (offset >= tree->pool->mapped)
		return pool_fail(tree->pool, POOL_DAMAGED, "a page %s", what);
	return pool_fail(tree->pool, POOL_DAMAGED, "page %" PRIuPTR " %s", offset, what);
}

int
node_break_tie(const Tree *tree, const Page *page, uint32_t offset, const B3Place *place)
{
	uint64_t word;
	B3Key key;

	if (!node_read(tree, page, page->level, BEFORE_NODES, offset, &key, &word))
		return -1;
	return b3_precedes(&key, place);
}

/* The link on one side of a node, with leaf links as offsets. */
static Link
node_child(const Page *page, uint32_t offset, uint64_t word, bool right)
{
	if (page->level == 0)
		return leaf_child(word, right);
	return atomic_load(&((InnerNode *) node_at(page, offset))->child[right]);
}

PoolStatus
page_walk(const Tree *tree, const Page *page, NodeVisitor visit, void *context, Link *last)
{
	int level = page->level;
	uint16_t pending[B3_MAX_KEYS];
	uint32_t depth = 0;
	uint32_t seen = 0;
	uint32_t parent = BEFORE_NODES;
	Link link = level == 0 ? leaf_root(page) : atomic_load(&page->root);
	B3Key key;
	uint64_t word;

	for (;;)
	{
		while (level == 0 ? link != 0 : !link_is_page(link))
		{
			if (!node_read(tree, page, level, parent, link, &key, &word) || ++seen >= B3_MAX_KEYS)
				return bad_link(tree, page);
			parent = link;
			pending[depth++] = (uint16_t) link;
			link = node_child(page, parent, word, false);
		}
		if (depth == 0)
			break;
		parent = pending[--depth];
		if (!node_read(tree, page, level, BEFORE_NODES, parent, &key, &word))
			return bad_link(tree, page);
		POOL_TRY(visit(context, &key, parent, (word & NODE_DEAD) != 0, link));
		link = node_child(page, parent, word, true);
	}
	*last = link;
	return POOL_OK;
}

typedef struct Gathering
{
	const Tree *tree;
	const Page *page;
	Contents *contents;
} Gathering;

static PoolStatus
gather_node(void *context, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	Gathering *gathering = context;
	Contents *contents = gathering->contents;

	if (contents->count >= B3_MAX_KEYS - 1)
		return page_damaged(gathering->tree, gathering->page, "has too many nodes");
	contents->links[contents->count] = left;
	contents->keys[contents->count++] = *key;
	return POOL_OK;
}

PoolStatus
inner_gather(const Tree *tree, const Page *page, Contents *contents)
{
	Gathering gathering = {tree, page, contents};
	Link last;

	POOL_TRY(page_walk(tree, page, gather_node, &gathering, &last));
	contents->links[contents->count] = last;
	return POOL_OK;
}

uint32_t
inner_size(const B3Key *keys, uint32_t count)
{
	uint32_t size = 0;

	for (uint32_t i = 0; i < count; i++)
		size += node_size(1, &keys[i]);
	return size;
}

/* Lays a balanced tree out breadth first, which keeps its top in the page's first lines. */
typedef struct Layout
{
	const B3Key *keys;
	uint32_t used;
	uint32_t queued;
	struct
	{
		uint16_t from;
		uint16_t to;
		uint16_t offset;
	} queue[B3_MAX_KEYS];
} Layout;

/* Finds room for the root of the keys from..to, and returns its offset; zero if there are none. */
static ALWAYS_INLINE uint32_t
layout_place(Layout *layout, uint32_t from, uint32_t to)
{
	uint32_t offset = layout->used;

	if (from == to)
		return 0;
	layout->queue[layout->queued].from = (uint16_t) from;
	layout->queue[layout->queued].to = (uint16_t) to;
	layout->queue[layout->queued++].offset = (uint16_t) offset;
	layout->used += node_size(1, &layout->keys[(from + to) / 2]);
	return offset;
}

static void
inner_fill(Page *page, const B3Key *keys, const Link *links, uint32_t count)
{
	Layout layout;
	uint32_t root;

	layout.keys = keys;
	layout.used = sizeof(Page);
	layout.queued = 0;
	root = layout_place(&layout, 0, count);
	for (uint32_t i = 0; i < layout.queued; i++)
	{
		uint32_t middle = ((uint32_t) layout.queue[i].from + layout.queue[i].to) / 2;
		uint32_t left = layout_place(&layout, layout.queue[i].from, middle);
		uint32_t right = layout_place(&layout, middle + 1, layout.queue[i].to);
		InnerNode *node = (InnerNode *) node_write(page, 1, layout.queue[i].offset, &keys[middle]);

		atomic_init(&node->child[0], left != 0 ? left : links[middle]);
		atomic_init(&node->child[1], right != 0 ? right : links[middle + 1]);
	}
	atomic_init(&page->root, root != 0 ? root : links[0]);
	atomic_init(&page->used, (uint16_t) layout.used);
	atomic_init(&page->retired, false);
}

PoolStatus
inner_write(const Tree *tree, PoolOffset offset, int level, const B3Key *keys, const Link *links,
			uint32_t count)
{
	Page *page = pool_at(tree->pool, offset, tree->page_size);

	if (inner_size(keys, count) > page_capacity(tree))
		return pool_fail(tree->pool, POOL_DAMAGED, "a page's nodes overlap");
	if (level >= B3_MAX_LEVELS)
		return pool_fail(tree->pool, POOL_REJECTED, "the tree would have too many levels");
	inner_fill(page, keys, links, count);
	page->level = (uint8_t) level;
	pool_flush(tree->pool, page, page->used);
	return POOL_OK;
}
