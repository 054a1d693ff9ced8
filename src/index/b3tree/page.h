/*
 * The layout of B³-tree pages, and bounds-checked access to them.  Private to this folder.
 *
 * A page is a header and then nodes, in the order they were added, each followed by its body.  In a
 * leaf, a packed run (run.h) comes before the nodes.
 * A node's children always lie after it, so no damage can make a search loop.
 */
#ifndef PMACCEL_B3TREE_PAGE_H
#define PMACCEL_B3TREE_PAGE_H

#include "index/b3tree/b3tree.h"

/* Enough for 2 TB of the longest keys, which give a page two or three children. */
#define B3_MAX_LEVELS 40

/* In a leaf, a link is a node's offset in units of LEAF_ALIGNMENT, or zero. */
#define LEAF_ALIGNMENT 16
#define LEAF_LINK_BITS 9
#define LEAF_LINK_MASK ((1U << LEAF_LINK_BITS) - 1)

/* A page's nodes, and one more that does not fit. */
#define B3_MAX_KEYS (B3_MAX_PAGE_SIZE / LEAF_ALIGNMENT)

/* Node.word, from the top: the key's tail, these two bits, the right link and the left link. */
#define NODE_DEAD (UINT64_C(1) << (2 * LEAF_LINK_BITS))
#define NODE_HAS_BODY (NODE_DEAD << 1)
#define NODE_TAIL_SHIFT (2 * LEAF_LINK_BITS + 2)

/* In an inner page, a link is a node's offset, which is even, or an odd number for a page. */
typedef uint32_t Link;

typedef struct Page
{
	PoolBlock block;
	_Atomic Link root;
	_Atomic uint16_t used;   /* never flushed; recovery finds it again */
	uint8_t level;           /* zero for a leaf */
	_Atomic uint8_t retired; /* a copy has replaced this page, and writers must go there */
} Page;

STORED_SIZE(Page, 16);

typedef struct Node
{
	uint64_t prefix;
	_Atomic uint64_t word;
} Node;

STORED_SIZE(Node, 16);

/* Keys before the separator go to the left, child[0].  Without a body it precedes its ties. */
typedef struct InnerNode
{
	Node separator;
	_Atomic Link child[2];
} InnerNode;

STORED_SIZE(InnerNode, 24);

/* How much deeper than a full, balanced page an inner page's search tree may grow. */
#define INNER_DEPTH_SLACK 2

/* An inner page is rebalanced before its search tree grows deeper than this. */
#define MAX_INNER_DEPTH(page_size)                                                                 \
	(32U - __builtin_clz((page_size) / sizeof(InnerNode)) + INNER_DEPTH_SLACK)

/* What every operation needs at hand. */
typedef struct Tree
{
	Pool *pool;
	const B3Shape *shape;
	uint32_t page_size;
} Tree;

/* An inner page's keys in order, pointing into it, and one more link than keys. */
typedef struct Contents
{
	uint32_t count;
	B3Key keys[B3_MAX_KEYS];
	Link links[B3_MAX_KEYS + 1];
} Contents;

static inline Tree
tree_of(const PoolIndex *index)
{
	const B3Shape *shape = index->shape;

	return (Tree){index->pool, shape, shape->page_size};
}

static inline uint32_t
page_capacity(const Tree *tree)
{
	return tree->page_size - (uint32_t) sizeof(Page);
}

static inline bool
link_is_page(Link link)
{
	return link & 1;
}

static inline Link
link_to_page(PoolOffset offset)
{
	return (Link) (offset / POOL_UNIT) << 1 | 1;
}

static inline PoolOffset
link_offset(Link link)
{
	return (PoolOffset) (link >> 1) * POOL_UNIT;
}

static inline uint32_t
leaf_child(uint64_t word, bool right)
{
	return ((uint32_t) (word >> (right * LEAF_LINK_BITS)) & LEAF_LINK_MASK) * LEAF_ALIGNMENT;
}

static inline uint32_t
node_header_size(int level)
{
	return level == 0 ? sizeof(Node) : sizeof(InnerNode);
}

static inline uint32_t
node_size(int level, const B3Key *key)
{
	uint32_t size = node_header_size(level) + b3_body_size(key->body);

	return level == 0 ? (size + LEAF_ALIGNMENT - 1) & -(uint32_t) LEAF_ALIGNMENT : size;
}

static inline Node *
node_at(const Page *page, uint32_t offset)
{
	return (Node *) ((char *) page + offset);
}

extern PoolStatus page_damaged(const Tree *tree, const Page *page, const char *what)
	__attribute__((cold));

/* Pages that readers reach by a bad link. */
#define bad_link(tree, page) (page_damaged(tree, page, "has a bad node"), POOL_DAMAGED)

/*
 * Reads the node at an offset, which must lie after "parent".  Returns false on damage.
 * "level" need only tell a leaf from an inner page.
 */
static ALWAYS_INLINE bool
node_read(const Tree *tree, const Page *page, int level, uint32_t parent, uint32_t offset,
		  B3Key *key, uint64_t *word)
{
	uint32_t body = offset + node_header_size(level);
	const Node *node = node_at(page, offset);

	if (UNLIKELY(offset <= parent || offset > tree->page_size - node_header_size(level) ||
				 offset % sizeof(uint64_t) != 0))
		return false;
	*word = atomic_load_explicit(&node->word, memory_order_acquire);
	*key = (B3Key){node->prefix, *word >> NODE_TAIL_SHIFT, NULL};
	if (*word & NODE_HAS_BODY)
	{
		uint32_t size = body < tree->page_size ? b3_body_size((const char *) page + body) : 0;

		if (UNLIKELY(size == 0 || size % sizeof(uint64_t) != 0 ||
					 size > B3_MAX_BODY(tree->page_size) || body + size > tree->page_size))
			return false;
		key->body = (const char *) page + body;
	}
	return true;
}

/* A search's place, with what each step needs in a form that can stay in registers. */
typedef struct Search
{
	uint64_t prefix;
	uint32_t page_size;
	const Tree *tree;
	const B3Place *place;
} Search;

static inline Search
search_for(const Tree *tree, const B3Place *place)
{
	return (Search){place->key.prefix, tree->page_size, tree, place};
}

/* One if the node precedes the place, zero if not, and negative on damage. */
extern int node_break_tie(const Tree *tree, const Page *page, uint32_t offset,
						  const B3Place *place);

/*
 * One step of a search, at an aligned offset.  Sets *right to all ones if the place lies to the
 * node's right, and else to zero: which way a search goes cannot be predicted, so it must not
 * branch on that.  Returns false on damage.
 */
static ALWAYS_INLINE bool
node_side(Search search, const Page *page, int level, uint32_t parent, uint32_t offset,
		  uint32_t *right)
{
	uint64_t prefix;
	int precedes;

	if (UNLIKELY(offset <= parent || offset > search.page_size - node_header_size(level)))
		return false;
	prefix = node_at(page, offset)->prefix;
	*right = -(uint32_t) (prefix < search.prefix);
	if (LIKELY(prefix != search.prefix))
		return true;
	precedes = node_break_tie(search.tree, page, offset, search.place);
	*right = -(uint32_t) precedes;
	return precedes >= 0;
}

static ALWAYS_INLINE uint32_t
choose_side(uint32_t left_link, uint32_t right_link, uint32_t right)
{
	return left_link ^ ((left_link ^ right_link) & right);
}

/* Both links are loaded beside the key, so that no load waits for the comparison. */
static ALWAYS_INLINE Link
inner_step(const Page *page, uint32_t offset, uint32_t right)
{
	const InnerNode *node = (const InnerNode *) node_at(page, offset);

	return choose_side(atomic_load_explicit(&node->child[0], memory_order_acquire),
					   atomic_load_explicit(&node->child[1], memory_order_acquire), right);
}

static ALWAYS_INLINE uint32_t
leaf_step(const Page *leaf, uint32_t offset, uint32_t right)
{
	uint64_t word = atomic_load_explicit(&node_at(leaf, offset)->word, memory_order_acquire);

	return choose_side(leaf_child(word, false), leaf_child(word, true), right);
}

/* A link that is neither this nor a page is damaged, and page_at() refuses it. */
static inline bool
link_is_node(Link link)
{
	return link % sizeof(uint64_t) == 0;
}

/* The "parent" of a page's root node. */
#define BEFORE_NODES ((uint32_t) sizeof(Page) - 1)

static inline uint32_t
leaf_root(const Page *leaf)
{
	return atomic_load_explicit(&leaf->root, memory_order_acquire) * LEAF_ALIGNMENT;
}

/* A search meets each line of a small page at random, so ask for them all at once. */
static ALWAYS_INLINE void
page_prefetch(const Page *page)
{
#pragma GCC unroll 16
	for (int offset = 0; offset < B3_MIN_PAGE_SIZE; offset += CACHE_LINE)
		__builtin_prefetch((const char *) page + offset);
}

/* A leaf's nodes mostly lie in its last third, and the first of them begin every search. */
#define NODE_LINES_AHEAD 10

static ALWAYS_INLINE void
leaf_prefetch_nodes(const Page *leaf, uint32_t from, uint32_t to)
{
	for (int line = 0; line < NODE_LINES_AHEAD && from < to; line++, from += CACHE_LINE)
		__builtin_prefetch((const char *) leaf + from);
}

/* Pages this high are few, and stay in the cache. */
#define B3_CACHED_LEVEL 2

/* The page behind a link, which must be of the given level.  NULL on failure. */
static ALWAYS_INLINE Page *
page_fetch(const Tree *tree, Link link, int level, bool wants_nodes)
{
	Page *page = pool_at(tree->pool, link_offset(link), tree->page_size);

	if (UNLIKELY(page == NULL))
		return NULL;
	if (wants_nodes)
	{
		__builtin_prefetch(page, 1);
		leaf_prefetch_nodes(page, tree->page_size / 16 * 11, tree->page_size);
	}
	else if (level < B3_CACHED_LEVEL)
		page_prefetch(page);
	if (UNLIKELY(page->level != level || !link_is_page(link)))
	{
		page_damaged(tree, page, "is at the wrong level, or badly linked");
		return NULL;
	}
	return page;
}

static ALWAYS_INLINE Page *
page_at(const Tree *tree, Link link, int level)
{
	return page_fetch(tree, link, level, false);
}

static ALWAYS_INLINE Page *
root_page(const Tree *tree, Link *link)
{
	Page *page;

	*link = link_to_page(pool_root(tree->pool, B3_ROOT));
	page = pool_at(tree->pool, link_offset(*link), tree->page_size);
	if (UNLIKELY(page != NULL && page->level >= B3_MAX_LEVELS))
	{
		page_damaged(tree, page, "is at an impossible level");
		return NULL;
	}
	return page;
}

/* Where the page's next node would go, or zero on damage. */
static inline uint32_t
page_used(const Tree *tree, const Page *page)
{
	uint32_t used = atomic_load_explicit(&page->used, memory_order_acquire);
	uint32_t alignment = page->level == 0 ? LEAF_ALIGNMENT : sizeof(uint64_t);

	return used >= sizeof(Page) && used <= tree->page_size && (used & (alignment - 1)) == 0 ? used
																							: 0;
}

/* Fills in a node without children.  It is not flushed, and nothing links to it. */
static inline Node *
node_write(Page *page, int level, uint32_t offset, const B3Key *key)
{
	Node *node = node_at(page, offset);

	node->prefix = key->prefix;
	atomic_store_explicit(&node->word,
						  key->tail << NODE_TAIL_SHIFT | (key->body != NULL ? NODE_HAS_BODY : 0),
						  memory_order_relaxed);
	if (key->body != NULL)
		memcpy((char *) node + node_header_size(level), key->body, b3_body_size(key->body));
	return node;
}

/* Sees a page's nodes in key order, dead ones too.  In an inner page, "left" is the page before. */
typedef PoolStatus (*NodeVisitor)(void *context, const B3Key *key, uint32_t offset, bool dead,
								  Link left);

/* Gives an inner page's last link too. */
extern PoolStatus page_walk(const Tree *tree, const Page *page, NodeVisitor visit, void *context,
							Link *last);

/* Appends an inner page's keys and links to the contents. */
extern PoolStatus inner_gather(const Tree *tree, const Page *page, Contents *contents);

/* The bytes that so many separators take. */
extern uint32_t inner_size(const B3Key *keys, uint32_t count);

/* Fills a newly allocated inner page with a balanced search tree.  Flushed, but not fenced. */
extern PoolStatus inner_write(const Tree *tree, PoolOffset offset, int level, const B3Key *keys,
							  const Link *links, uint32_t count);

/* The shortest separator between two neighbours in a leaf. */
static inline B3Key
separator_between(const B3Key *left, const B3Key *right)
{
	if (left->prefix == right->prefix && b3_flag(left) == b3_flag(right))
		return *right;
	return (B3Key){right->prefix, b3_tail(b3_flag(right), 0), NULL};
}

#endif
