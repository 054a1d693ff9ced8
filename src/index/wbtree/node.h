/*
 * The nodes of the tree, and a path down through them.
 *
 * A node never changes once a root leads to it.  Every spill or split writes new copies of the
 * nodes that it alters, up to a new top node, and commits that with one store (change.h).  So the
 * top node that a reader has loaded stands for one whole version of the tree.
 */
#ifndef PMACCEL_WBTREE_NODE_H
#define PMACCEL_WBTREE_NODE_H

#include "index/wbtree/run.h"

#define WB_MAX_LISTS (WB_MAX_FANOUT * 3 / 2)

/* One more than the fan-out: a node splits after one of its children has. */
#define WB_MAX_CHILDREN (WB_MAX_FANOUT + 1)

/* Even the least fan-out needs no more. */
#define WB_MAX_LEVEL 24

/* What a subtree needs of tidy().  Stored in pools, and ordered by urgency. */
typedef enum WbNeed
{
	WB_NEEDS_NOTHING,
	WB_NEEDS_WORK_BELOW,
	WB_IS_DUE,     /* the node itself should spill or split */
	WB_IS_OVERFULL /* and must, before its parent spills again */
} WbNeed;

typedef struct WbChild
{
	WbKey
		least; /* that the subtree may hold; ignored in the first child, which has no such bound */
	uint32_t unit;
	uint32_t need; /* wb_node_need() of the child */
} WbChild;

/* Facts about a whole version of the tree. */
typedef struct WbTotals
{
	uint64_t spilled; /* the number of the last root buffer whose entries are in the lists */
	uint64_t entries; /* in all lists, dead ones included */
	uint64_t summary_bytes;
	uint64_t steps; /* spills and splits since a root buffer was spilled */
} WbTotals;

/*
 * A leaf has level zero.  An inner node may have lost all its children to a sweep; its next spill
 * then makes one.  The top node is an inner node without lists.
 */
typedef struct WbNode
{
	PoolBlock block;
	uint8_t level;
	uint8_t list_count;
	uint8_t child_count;
	uint8_t age; /* the parent's spills since it first gave this node one of its present lists */
	uint32_t unused;
	WbTotals totals; /* only in the top node */
	WbChild children[WB_MAX_CHILDREN];
	WbList lists[WB_MAX_LISTS]; /* the oldest first */
} WbNode;

STORED_SIZE(WbNode, 840);

/* These fail as pool_at() does. */
extern const WbNode *wb_top_node(Pool *pool, uint32_t *unit);
extern const WbNode *wb_child_node(Pool *pool, const WbNode *parent, uint32_t slot);

/* The child whose range holds the key.  The node must have children. */
static inline uint32_t
wb_slot_of(const WbNode *node, WbKey key)
{
	uint32_t slot = 0;

	for (uint32_t i = 1; i < node->child_count; i++)
		slot += node->children[i].least.hash <= key.hash;
	while (slot > 0 && wb_precedes(key, node->children[slot].least))
		slot--;
	return slot;
}

/* The entries in the node's own lists. */
extern uint64_t wb_node_keys(const WbNode *node);

/* How far a build or a slow split fills a leaf. */
static inline uint32_t
wb_filled_leaf_keys(const WbShape *shape)
{
	return shape->node_keys / 4 * 3;
}

extern WbNeed wb_node_need(const WbShape *shape, const WbNode *node);

/* The first of the children whose need is greatest.  The node must have children. */
extern uint32_t wb_neediest_slot(const WbNode *node);

/* Writes a private node to a new block, and fills in all of "child" but its key.  It does not
 * fence. */
extern PoolStatus wb_node_write(const PoolIndex *index, BlockPurpose purpose, const WbNode *node,
								WbChild *child);

/* Fences, and makes a node the top with one store. */
extern void wb_commit_top(Pool *pool, uint32_t unit);

/* Private copies of the nodes from the top, at depth zero, down to one at "depth". */
typedef struct WbPath
{
	int depth;
	uint32_t units[WB_MAX_LEVEL + 1];
	uint32_t slots[WB_MAX_LEVEL + 1]; /* of each node in its parent */
	WbNode nodes[WB_MAX_LEVEL + 1];
} WbPath;

extern PoolStatus wb_path_begin(WbPath *path, Pool *pool);
extern PoolStatus wb_path_descend(WbPath *path, Pool *pool, uint32_t slot);

static inline WbNode *
wb_path_end(WbPath *path)
{
	return &path->nodes[path->depth];
}

/* The keys that the last node of a path may hold: from "least" up to, but without, "bound". */
typedef struct WbRange
{
	WbKey least;
	WbKey bound;
} WbRange;

/* Follows every key. */
#define WB_NO_BOUND ((WbKey){UINT64_MAX, WB_LAST_TAIL + 1})

extern WbRange wb_path_range(const WbPath *path);

/* Calls the function with the path ending at each node in turn, parents first.  It may pause. */
typedef PoolStatus (*WbNodeVisitor)(void *context, WbPath *path);
extern PoolStatus wb_visit_nodes(Pool *pool, WbNodeVisitor visit, void *context);

#endif
