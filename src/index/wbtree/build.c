/*
 * The bulk build.  Each leaf gets one list, and inner nodes get none.  Nodes are written as soon as
 * they are filled, so the builder holds one leaf's entries and one node of each level.
 */
#include "index/wbtree/operations.h"

struct WbBuilder
{
	PoolIndex *index;
	WbTotals totals;
	WbKey last;
	uint32_t top_level;
	WbNode open[WB_MAX_LEVEL + 1]; /* by level */
	uint32_t count;
	WbKey keys[];
};

WbBuilder *
wbtree_build_begin(PoolIndex *index)
{
	size_t keys = wb_filled_leaf_keys(wb_shape(index));
	WbBuilder *builder = index->pool->host->allocate(sizeof(WbBuilder) + keys * sizeof(WbKey));

	*builder = (WbBuilder){.index = index, .top_level = 1};
	for (uint8_t level = 0; level <= WB_MAX_LEVEL; level++)
		builder->open[level].level = level;
	wb_ask_for_spare(index);
	return builder;
}

/* Writes the open node of a level, and adds it to the one above, which it first closes if full. */
static PoolStatus
close_node(WbBuilder *builder, uint32_t level)
{
	WbNode *node = &builder->open[level];
	WbNode *parent = node + 1;
	WbChild *child;

	CORE_ASSERT(level < WB_MAX_LEVEL);
	if (parent->child_count == wb_shape(builder->index)->fanout * 3 / 4)
		POOL_TRY(close_node(builder, level + 1));
	if (builder->top_level == level)
		builder->top_level++;
	child = wb_insert_child(parent, parent->child_count,
							level == 0 ? builder->keys[0] : node->children[0].least);
	POOL_TRY(wb_node_write(builder->index, BLOCK_ADDS, node, child));
	node->child_count = 0;
	return POOL_OK;
}

static PoolStatus
close_leaf(WbBuilder *builder)
{
	WbNode *leaf = &builder->open[0];
	WbRun run;

	leaf->list_count = 1;
	POOL_TRY(
		wb_run_write(builder->index, BLOCK_ADDS, 0, builder->keys, builder->count, leaf->lists));
	POOL_TRY(wb_run_open(builder->index->pool, leaf->lists, &run));
	builder->totals.entries += builder->count;
	builder->totals.summary_bytes += wb_run_summary_size(&run);
	builder->count = 0;
	return close_node(builder, 0);
}

PoolStatus
wbtree_build_add(WbBuilder *builder, const IndexEntry *entry)
{
	WbKey key = wb_key_of(entry);

	if (!wb_precedes(builder->last, key))
		return pool_fail(builder->index->pool, POOL_REJECTED, "a build's entries are out of order");
	builder->keys[builder->count++] = builder->last = key;
	return builder->count < wb_filled_leaf_keys(wb_shape(builder->index)) ? POOL_OK
																		  : close_leaf(builder);
}

static PoolStatus
close_all(WbBuilder *builder)
{
	WbChild top;

	if (builder->count > 0)
		POOL_TRY(close_leaf(builder));
	for (uint32_t level = 1; level < builder->top_level; level++)
		POOL_TRY(close_node(builder, level));
	builder->open[builder->top_level].totals = builder->totals;
	POOL_TRY(wb_node_write(builder->index, BLOCK_ADDS, &builder->open[builder->top_level], &top));
	wb_commit_top(builder->index->pool, top.unit);
	return POOL_OK;
}

PoolStatus
wbtree_build_finish(WbBuilder *builder)
{
	PoolStatus status = close_all(builder);

	builder->index->pool->host->release(builder);
	return status;
}
