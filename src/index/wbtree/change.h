/*
 * A change makes the next version of the tree: one spill, one split, or one rewriting of leaves by
 * a sweep.  Only the process in tidy() or sweep() makes changes, so they need no lock.
 *
 * The caller leads the change's path to a node, and calls one of the steps below.  A step edits
 * private copies of nodes, and writes new runs and nodes where nothing leads to them.  It ends with
 * wb_change_finish(), which commits the new version or else gives all its blocks back.
 */
#ifndef PMACCEL_WBTREE_CHANGE_H
#define PMACCEL_WBTREE_CHANGE_H

#include "index/wbtree/buffer.h"

/* A node's children and its path. */
#define WB_MOST_CHANGED_NODES (WB_MAX_CHILDREN + WB_MAX_LEVEL + 1)

/* A list, and those of its blocks that no other list needs. */
typedef struct WbListBlocks
{
	WbList list;
	WbRunBlocks blocks;
} WbListBlocks;

/* Blocks that only the new version uses, or only the old. */
typedef struct WbBlockSet
{
	uint32_t node_count;
	uint32_t list_count;
	uint32_t nodes[WB_MOST_CHANGED_NODES];
	WbListBlocks lists[2 * WB_MAX_LISTS];
} WbBlockSet;

typedef struct WbChange
{
	const PoolIndex *index;
	Pool *pool;
	const WbShape *shape;
	BlockPurpose purpose;
	WbTotals totals;
	uint64_t bytes_written;
	WbBlockSet fresh;
	WbBlockSet retired;
	WbPath path;
} WbChange;

/* Leaves the path at the top node. */
extern PoolStatus wb_change_begin(WbChange *change, const PoolIndex *index, BlockPurpose purpose);

/* The steps, in spill.c and split.c.  Each is done to the node at the path's end. */
extern PoolStatus wb_spill_buffer(WbChange *change);
extern PoolStatus wb_spill_node(WbChange *change);
extern PoolStatus wb_fast_split(WbChange *change);
extern PoolStatus wb_slow_split(WbChange *change);

/* Rewrites the leaf without its dead entries, perhaps as one with its left sibling. */
extern PoolStatus wb_collapse_leaf(WbChange *change, bool takes_sibling);

/*
 * Takes all lists from some private nodes, and sorts their live entries.  If it succeeds, the
 * caller must end the merge.  It may leave by longjmp, as wb_merge_begin() may.
 */
extern PoolStatus wb_change_merge_lists(WbChange *change, WbNode *const *nodes, int node_count,
										WbMerge *merge);

extern PoolStatus wb_change_write_run(WbChange *change, uint32_t level, const WbKey *keys,
									  uint32_t count, WbList *list);

/* Writes a node for a child's slot, and retires the one that was there, if any. */
extern PoolStatus wb_change_write_child(WbChange *change, const WbNode *node, WbChild *child);

/* These shift the children of a private node.  The new child has no node yet. */
extern void wb_change_remove_child(WbChange *change, WbNode *parent, uint32_t slot);
extern WbChild *wb_insert_child(WbNode *parent, uint32_t slot, WbKey least);

/*
 * If the status of the step so far is POOL_OK, writes the nodes of the path and commits.  A node
 * that has neither lists nor children is left out, and a sibling takes over its range.
 */
extern PoolStatus wb_change_finish(WbChange *change, PoolStatus status);

#endif
