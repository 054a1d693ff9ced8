/*
 * Finds the leaves of several inserts at once, for b3tree_insert_many().
 *
 * One descent waits for memory at nearly every node of the lower levels.  Here the descents take
 * turns, one node each, and each asks for its next node before it gives way.  So their waits
 * overlap.
 */
#include "index/b3tree/change.h"
#include "index/b3tree/run.h"

/* The rest of a search lies among the later nodes, of which a large leaf has about so many lines.
 */
#define LINES_AFTER_TIE 40

/* One descent, within its current page. */
typedef struct Lane
{
	Search search;
	Page *page;
	Link to_page;
	Link link;
	uint32_t parent;
	uint32_t right;
	uint32_t depth;
	uint32_t bound;
} Lane;

/* Does not read the page, which has only just been asked for. */
static ALWAYS_INLINE PoolStatus
lane_leave_page(const Tree *tree, Lane *lane, PathStep *step)
{
	Page *page = lane->page;

	*step = (PathStep){
		.page = page,
		.link = lane->to_page,
		.depth = lane->depth,
		.bound = lane->bound,
		.taken = lane->depth == 0
					 ? &page->root
					 : &((InnerNode *) node_at(page, lane->parent))->child[lane->right & 1],
	};
	lane->to_page = lane->link;
	lane->page = pool_at(tree->pool, link_offset(lane->link), tree->page_size);
	if (UNLIKELY(lane->page == NULL))
		return pool_failure(tree->pool);
	__builtin_prefetch(lane->page);
	__builtin_prefetch((const char *) lane->page + CACHE_LINE);
	return POOL_OK;
}

static ALWAYS_INLINE PoolStatus
lanes_enter_pages(const Tree *tree, Lane *lanes, uint32_t count, int level)
{
	for (Lane *lane = lanes; lane < lanes + count; lane++)
	{
		if (UNLIKELY(lane->page->level != level || !link_is_page(lane->to_page)))
			return page_damaged(tree, lane->page, "is at the wrong level, or badly linked");
		lane->link = level > 0 ? atomic_load_explicit(&lane->page->root, memory_order_acquire)
							   : leaf_root(lane->page);
		lane->parent = BEFORE_NODES;
		lane->right = lane->depth = lane->bound = 0;
	}
	return POOL_OK;
}

/* A node that begins late in a line ends in the next. */
static ALWAYS_INLINE void
prefetch_node(const Page *page, uint32_t offset)
{
	__builtin_prefetch((const char *) page + offset);
	__builtin_prefetch((const char *) page + offset + sizeof(InnerNode));
}

/* Takes each lane to the link by which it leaves its inner page. */
static PoolStatus
cross_inner_pages(const Tree *tree, Lane *lanes, uint32_t count)
{
	uint32_t active = 0;

	for (uint32_t i = 0; i < count; i++)
		active |= (uint32_t) link_is_node(lanes[i].link) << i;
	while (active != 0)
		for (uint32_t left = active; left != 0; left &= left - 1)
		{
			int i = __builtin_ctz(left);
			Lane *lane = &lanes[i];
			uint32_t node = lane->link;

			if (!node_side(lane->search, lane->page, 1, lane->parent, node, &lane->right))
				return bad_link(tree, lane->page);
			lane->bound = choose_side(node, lane->bound, lane->right);
			lane->parent = node;
			lane->depth++;
			lane->link = inner_step(lane->page, node, lane->right);
			prefetch_node(lane->page, lane->link & (tree->page_size - 1));
			active &= ~((uint32_t) !link_is_node(lane->link) << i);
		}
	return POOL_OK;
}

static ALWAYS_INLINE void
prefetch_later_nodes(const Tree *tree, const Page *leaf, uint32_t node)
{
	uint32_t used = page_used(tree, leaf);

	for (int line = 0; line < LINES_AFTER_TIE && node < used; line++, node += CACHE_LINE)
		__builtin_prefetch((const char *) leaf + node);
}

/*
 * Only brings in the lines that the insert will read and write.  A lane stops where prefixes tie,
 * since the insert would have to repeat that comparison, and at damage, which the insert reports.
 */
static void
warm_leaves(const Tree *tree, Lane *lanes, uint32_t count)
{
	uint32_t last = tree->page_size - (uint32_t) sizeof(Node);
	uint32_t active = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		__builtin_prefetch((const char *) lanes[i].page + page_used(tree, lanes[i].page), 1);
		prefetch_node(lanes[i].page, lanes[i].link & (tree->page_size - 1));
		active |= (uint32_t) (lanes[i].link > BEFORE_NODES && lanes[i].link <= last) << i;
	}
	while (active != 0)
		for (uint32_t left = active; left != 0; left &= left - 1)
		{
			int i = __builtin_ctz(left);
			Lane *lane = &lanes[i];
			uint32_t node = lane->link;
			uint64_t prefix = node_at(lane->page, node)->prefix;

			if (prefix == lane->search.prefix)
				prefetch_later_nodes(tree, lane->page, node);
			lane->link = leaf_step(lane->page, node, -(uint32_t) (prefix < lane->search.prefix));
			prefetch_node(lane->page, lane->link & (tree->page_size - 1));
			active &= ~((uint32_t) ((prefix == lane->search.prefix) | (lane->link <= node) |
									(lane->link > last))
						<< i);
		}
}

PoolStatus
paths_find_for_inserts(const Tree *tree, const B3Place *places, uint32_t count, Path *paths)
{
	Lane lanes[B3_INSERTS_TOGETHER];
	Link link;
	Page *root = root_page(tree, &link);
	int root_level;

	CORE_ASSERT(count <= B3_INSERTS_TOGETHER);
	if (root == NULL)
		return pool_failure(tree->pool);
	root_level = root->level < B3_MAX_LEVELS ? root->level : 0;
	for (uint32_t i = 0; i < count; i++)
		lanes[i] = (Lane){.search = search_for(tree, &places[i]), .page = root, .to_page = link};
	for (int level = root_level; level > 0; level--)
	{
		POOL_TRY(lanes_enter_pages(tree, lanes, count, level));
		POOL_TRY(cross_inner_pages(tree, lanes, count));
		for (uint32_t i = 0; i < count; i++)
			POOL_TRY(lane_leave_page(tree, &lanes[i], &paths[i].steps[level]));
	}
	POOL_TRY(lanes_enter_pages(tree, lanes, count, 0));
	for (uint32_t i = 0; i < count; i++)
	{
		paths[i].root_level = root_level;
		paths[i].steps[0] = (PathStep){.page = lanes[i].page, .link = lanes[i].to_page};
	}
	warm_leaves(tree, lanes, count);
	return POOL_OK;
}
