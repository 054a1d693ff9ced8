/*
 * Best-first search (Hjaltason and Samet, 1999) over all trees at once: the next node is always
 * the one whose sphere comes nearest to the query.
 */
#include "index/sstree/search.h"

#include <math.h>

#define FIRST_QUEUE_CAPACITY 256

/* An item's row is the offset of a node.  Ranks are inverted, to bring the nearest to the top. */
static void
enqueue(const Search *search, RankHeap *queue, double least, PoolOffset node)
{
	const PoolHost *host = search->pool->host;

	if (queue->count == queue->capacity)
	{
		SstreeNeighbor *old = queue->items;

		queue->capacity *= 2;
		queue->items = host->allocate(queue->capacity * sizeof(SstreeNeighbor));
		memcpy(queue->items, old, queue->count * sizeof(SstreeNeighbor));
		host->release(old);
	}
	rank_heap_push(queue, (SstreeNeighbor){~sstree_distance_rank(least), node});
}

static PoolStatus
visit(Search *search, RankHeap *queue, PoolOffset node)
{
	ChildBounds bounds;
	NodeView view;

	POOL_TRY(ss_search_read_node(search, node, &view));
	if (view.leaf != NULL)
		return ss_search_scan_leaf(search, &view);
	ss_search_bound_children(search, &view, &bounds);
	for (uint32_t i = 0; i < view.node.count; i++)
		if (!search_can_skip(search, bounds.least[i], bounds.most[i]))
			enqueue(search, queue, bounds.least[i], view.inner->children[i]);
	return POOL_OK;
}

PoolStatus
ss_traverse_nearest_first(Search *search, const Run *runs, uint32_t run_count)
{
	const PoolHost *host = search->pool->host;
	RankHeap queue = {host->allocate(FIRST_QUEUE_CAPACITY * sizeof(SstreeNeighbor)), 0,
					  FIRST_QUEUE_CAPACITY};
	PoolStatus status = POOL_OK;

	for (uint32_t i = 0; i < run_count; i++)
		if (search_uses_tree(search, &runs[i]))
			enqueue(search, &queue, -INFINITY, runs[i].root);
	while (queue.count > 0 && status == POOL_OK)
	{
		SstreeNeighbor nearest = rank_heap_pop(&queue);

		if (sstree_rank_distance(~nearest.rank) > search->reach)
			break;
		if (queue.count > 0)
			search_prefetch(search, queue.items[0].row, PREFETCH_BYTES);
		status = visit(search, &queue, nearest.row);
	}
	host->release(queue.items);
	return status;
}
