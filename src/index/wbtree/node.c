/*
 * Reads and writes nodes, and says which are full; see node.h.
 */
#include "index/wbtree/node.h"

#include <inttypes.h>

static const WbNode *
node_at(Pool *pool, uint32_t unit, uint32_t least_level, uint32_t most_level)
{
	const WbNode *node = pool_at_unchanging(pool, wb_offset(unit), sizeof(WbNode));

	if (node == NULL)
		return NULL;
	if (LIKELY(node->level >= least_level && node->level <= most_level &&
			   node->list_count <= WB_MAX_LISTS &&
			   node->child_count <= (node->level > 0 ? WB_MAX_CHILDREN : 0)))
		return node;
	pool_record_fault(pool, POOL_DAMAGED, "node %" PRIu64 " is malformed", wb_offset(unit));
	return NULL;
}

const WbNode *
wb_top_node(Pool *pool, uint32_t *unit)
{
	*unit = (uint32_t) pool_root(pool, WB_ROOT_TOP);
	return node_at(pool, *unit, 1, WB_MAX_LEVEL);
}

const WbNode *
wb_child_node(Pool *pool, const WbNode *parent, uint32_t slot)
{
	CORE_ASSERT(slot < parent->child_count);
	return node_at(pool, parent->children[slot].unit, parent->level - 1U, parent->level - 1U);
}

uint64_t
wb_node_keys(const WbNode *node)
{
	uint64_t keys = 0;

	for (uint32_t i = 0; i < node->list_count; i++)
		keys += node->lists[i].count;
	return keys;
}

uint32_t
wb_neediest_slot(const WbNode *node)
{
	uint32_t slot = 0;

	for (uint32_t i = 1; i < node->child_count; i++)
		if (node->children[i].need > node->children[slot].need)
			slot = i;
	return slot;
}

/*
 * Age limits the lists that a lookup must test, and also how long one small list can keep a whole
 * run from being freed.  Siblings come due together, so they get room to wait for their turns.
 */
WbNeed
wb_node_need(const WbShape *shape, const WbNode *node)
{
	uint64_t keys = wb_node_keys(node);

	if (node->list_count >= shape->fanout * 3 / 2 || keys >= 2 * (uint64_t) shape->node_keys)
		return WB_IS_OVERFULL;
	if (node->age >= shape->fanout || keys >= shape->node_keys || node->child_count > shape->fanout)
		return WB_IS_DUE;
	if (node->child_count > 0 && node->children[wb_neediest_slot(node)].need != WB_NEEDS_NOTHING)
		return WB_NEEDS_WORK_BELOW;
	return WB_NEEDS_NOTHING;
}

PoolStatus
wb_node_write(const PoolIndex *index, BlockPurpose purpose, const WbNode *node, WbChild *child)
{
	WbNode *stored = wb_take_block(index->pool, purpose, sizeof(WbNode), &child->unit);

	if (stored == NULL)
		return pool_failure(index->pool);
	wb_fill_block(stored, node, sizeof(WbNode));
	pool_flush(index->pool, stored, sizeof(WbNode));
	child->need = wb_node_need(wb_shape(index), node);
	return POOL_OK;
}

/*
 * A crash before the root's store leaves the old version whole, and one after it the new.  Either
 * way recovery frees the blocks that only the other version used.
 */
void
wb_commit_top(Pool *pool, uint32_t unit)
{
	pool_fence(pool);
	pool_commit_root(pool, WB_ROOT_TOP, unit);
}

PoolStatus
wb_path_begin(WbPath *path, Pool *pool)
{
	const WbNode *top = wb_top_node(pool, &path->units[0]);

	if (top == NULL)
		return pool_failure(pool);
	path->depth = 0;
	path->nodes[0] = *top;
	return POOL_OK;
}

PoolStatus
wb_path_descend(WbPath *path, Pool *pool, uint32_t slot)
{
	const WbNode *parent = wb_path_end(path);
	const WbNode *child = wb_child_node(pool, parent, slot);

	if (child == NULL)
		return pool_failure(pool);
	path->depth++;
	path->units[path->depth] = parent->children[slot].unit;
	path->slots[path->depth] = slot;
	path->nodes[path->depth] = *child;
	return POOL_OK;
}

WbRange
wb_path_range(const WbPath *path)
{
	WbRange range = {WB_LEAST_KEY, WB_NO_BOUND};

	for (int depth = 1; depth <= path->depth; depth++)
	{
		const WbNode *parent = &path->nodes[depth - 1];
		uint32_t slot = path->slots[depth];

		if (slot > 0)
			range.least = parent->children[slot].least;
		if (slot + 1 < parent->child_count)
			range.bound = parent->children[slot + 1].least;
	}
	return range;
}

static PoolStatus
visit_subtree(Pool *pool, WbPath *path, WbNodeVisitor visit, void *context)
{
	POOL_TRY(visit(context, path));
	for (uint32_t slot = 0; slot < wb_path_end(path)->child_count; slot++)
	{
		POOL_TRY(wb_path_descend(path, pool, slot));
		POOL_TRY(visit_subtree(pool, path, visit, context));
		path->depth--;
	}
	return POOL_OK;
}

PoolStatus
wb_visit_nodes(Pool *pool, WbNodeVisitor visit, void *context)
{
	WbPath path;

	POOL_TRY(wb_path_begin(&path, pool));
	return visit_subtree(pool, &path, visit, context);
}
