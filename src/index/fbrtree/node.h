/*
 * The format of a node, and of the three trees in a pool.  Private to this folder.
 *
 * A node is a state word and an array of items.  An item is some doubles and one word after them:
 * in a leaf a key and its row, and in an inner node a box and a Child.
 */
#ifndef PMACCEL_FBRTREE_NODE_H
#define PMACCEL_FBRTREE_NODE_H

#include "index/fbrtree/fbrtree.h"

/*
 * The state word.  The version counts the slots that have been filled, so it also names the next
 * one.  No slot is filled twice: a node that runs out of them is replaced.
 */
#define MAX_SLOTS 55
#define STATE_BITMAP ((UINT64_C(1) << MAX_SLOTS) - 1)
#define STATE_LEAF (UINT64_C(1) << MAX_SLOTS)
#define STATE_VERSION_SHIFT 56
#define STATE_VERSION_STEP (UINT64_C(1) << STATE_VERSION_SHIFT)
#define STATE_VERSION_MASK 0x7f
#define STATE_RETIRED (UINT64_C(1) << 63) /* set once the node's unlinking is durable */

/* Sets of slots, or of other consecutive items, are masks of so many bits. */
#define MASK_BITS 64

#define MAX_LEVELS 32
#define MAX_STRIDE (FBR_MAX_KEY_LENGTH + 1)

/* The first three roots of the pool.  Each holds a link, and above that the level of its node. */
typedef enum TreeKind
{
	TREE_FINITE,
	TREE_UNBOUNDED, /* keys with an infinity, and those kept apart, whose box is all of space */
	TREE_NULLS,     /* one dimension, in which the row is its own key */
	TREE_KINDS
} TreeKind;

#define ROOT_FUTURES TREE_KINDS

/* The uses of PoolLive.words. */
enum
{
	LIVE_COMMITTING, /* a link may be visible and not yet durable */
	LIVE_EMPTY_LISTS /* a bit for each list that is known to be empty */
};

/* A block's offset in units.  Never zero. */
typedef uint32_t Link;

typedef struct Node
{
	PoolBlock block;
	_Atomic uint64_t state;
	double items[];
} Node;

STORED_SIZE(Node, 16);

typedef struct Child
{
	Link link;
	uint32_t swept; /* the number of the last sweep to finish all that is below; never flushed */
} Child;

STORED_SIZE(Child, 8);

typedef struct Format
{
	int length; /* the doubles of an item */
	int stride; /* the same, and its word */
	int slots;
	uint32_t size;
} Format;

typedef struct Tree
{
	Pool *pool;
	TreeKind kind;
	int dimensions;
	Format leaf;
	Format inner;
} Tree;

/* A node as one load of its state showed it. */
typedef struct View
{
	Node *node;
	uint64_t live; /* the bitmap */
	int used;      /* the version */
	int stride;
} View;

#define FOR_EACH_SLOT(slot, mask)                                                                  \
	for (uint64_t slot##_left = (mask), (slot);                                                    \
		 slot##_left != 0 && ((slot) = __builtin_ctzll(slot##_left), true);                        \
		 slot##_left &= slot##_left - 1)

static inline uint64_t
slot_bit(uint64_t slot)
{
	return UINT64_C(1) << slot % MASK_BITS;
}

/* The largest whole number of units that the bitmap can fill. */
static inline Format
format_of(int length, int slots)
{
	uint32_t item = (uint32_t) (length + 1) * sizeof(double);
	uint32_t size = sizeof(Node) + (uint32_t) (slots != 0 ? slots : MAX_SLOTS) * item;

	if (slots == 0 && size > POOL_UNIT)
	{
		size -= size % POOL_UNIT;
		slots = (int) ((size - (uint32_t) sizeof(Node)) / item);
	}
	return (Format){length, length + 1, slots != 0 ? slots : MAX_SLOTS, size};
}

static inline Tree
fbr_tree_of(const PoolIndex *index, TreeKind kind)
{
	const FbrShape *shape = index->shape;
	int dimensions = kind == TREE_NULLS ? 1 : shape->dimensions;

	return (Tree){index->pool, kind, dimensions,
				  format_of(kind == TREE_NULLS ? 1 : fbr_key_length(shape), shape->node_slots),
				  format_of(2 * dimensions, shape->node_slots)};
}

static inline const Format *
format_at(const Tree *tree, int level)
{
	return level == 0 ? &tree->leaf : &tree->inner;
}

static inline PoolOffset
link_offset(Link link)
{
	return (PoolOffset) link * POOL_UNIT;
}

static inline double *
view_item(const View *view, uint64_t slot)
{
	return view->node->items + slot * (uint64_t) view->stride;
}

static inline RowId
item_row(const double *item, int length)
{
	return *(const RowId *) (item + length);
}

static inline Child *
item_child(const Tree *tree, const double *item)
{
	return (Child *) (item + tree->inner.length);
}

/* The link in the lowest of some slots. */
static inline Link
first_child(const Tree *tree, const View *view, uint64_t slots)
{
	return item_child(tree, view_item(view, __builtin_ctzll(slots)))->link;
}

static inline uint64_t
node_state(const Node *node)
{
	return atomic_load_explicit(&node->state, memory_order_acquire);
}

/* Loads the state afresh.  The node must be of that level. */
static inline PoolStatus
view_node(const Tree *tree, Node *node, int level, View *view)
{
	const Format *format = format_at(tree, level);
	uint64_t state = node_state(node);

	*view = (View){node, state & STATE_BITMAP,
				   (int) (state >> STATE_VERSION_SHIFT & STATE_VERSION_MASK), format->stride};
	if (LIKELY(view->used <= format->slots && view->live >> view->used == 0 &&
			   (level == 0 ? (state & STATE_LEAF) != 0 : !(state & STATE_LEAF) && view->live != 0)))
		return POOL_OK;
	return pool_fail(tree->pool, POOL_DAMAGED, "a node of level %d has an impossible state", level);
}

static inline PoolStatus
view_link(const Tree *tree, Link link, int level, View *view)
{
	Node *node = pool_at(tree->pool, link_offset(link), format_at(tree, level)->size);

	*view = (View){0};
	return node == NULL ? pool_failure(tree->pool) : view_node(tree, node, level, view);
}

/* Asks for a whole node at once, so that its cache misses overlap.  Any link will do. */
static ALWAYS_INLINE void
node_prefetch(const Tree *tree, Link link, int level)
{
	uintptr_t start = (uintptr_t) tree->pool->base + link_offset(link);
	uint32_t size = format_at(tree, level)->size;

	for (uint32_t line = 0; line < size; line += CACHE_LINE)
		__builtin_prefetch((const void *) (start + line));
}

typedef struct Root
{
	Link link; /* zero in an empty tree */
	int level;
} Root;

static inline Root
tree_root(const Tree *tree)
{
	uint64_t word = pool_root(tree->pool, (int) tree->kind);

	return (Root){(Link) word, (int) ((word >> 32) % MAX_LEVELS)};
}

static inline void
tree_commit_root(const Tree *tree, Root root)
{
	pool_commit_root(tree->pool, (int) tree->kind,
					 root.link == 0 ? 0 : (uint64_t) root.level * (UINT64_C(1) << 32) | root.link);
}

/* Counts a visit of a walk within one epoch.  Only damage leads to a node twice. */
static inline PoolStatus
count_visit(const Tree *tree, uint64_t *visits)
{
	const uint64_t visits_between_checks = 1024;

	pool_watch_folios(tree->pool);
	if (UNLIKELY(++*visits % visits_between_checks == 0))
	{
		if (*visits > tree->pool->mapped / POOL_UNIT)
			return pool_fail(tree->pool, POOL_DAMAGED, "a node is linked more than once");
		tree->pool->host->check_interrupts();
	}
	return POOL_OK;
}

/* Turns an entry into an item of the tree that it belongs in, or refuses it. */
extern PoolStatus fbr_item_of(const PoolIndex *index, const IndexEntry *entry, double *item,
							  TreeKind *kind);

/* The entry that an item of a leaf stands for.  Its body is the item. */
extern IndexEntry fbr_entry_of(const Tree *tree, const double *item);

/* Writes and flushes a new node, with no fence, and gives the item that would lead to it. */
extern PoolStatus fbr_node_write(const Tree *tree, BlockPurpose purpose, int level,
								 const double *const *items, int count, double *parent_item);

/* The least box around a node's live items.  That of none is inside out. */
extern void fbr_node_box(const Tree *tree, const View *view, int level, double *box);

/*
 * Copies words to where others may be reading.  Each is stored whole, and after all earlier stores.
 * The caller must have a reason why a reader can do with any mixture of old and new.
 */
extern void fbr_store_under_readers(double *to, const void *from, int count);

#endif
