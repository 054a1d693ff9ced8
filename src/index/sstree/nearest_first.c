/*
 * Best-first search (Hjaltason and Samet, 1999) over all trees at once: the next node is always
 * the one whose sphere comes nearest to the query.
 */
#include "index/sstree/search.h"

#include <math.h>

#define FIRST_QUEUE_CAPACITY 256
#define SIGN_BIT (UINT64_C(1) << 63)

/* Its own inverse.  Of two doubles, the lesser gets the greater key and so the top of the heap. */
static uint64_t
flip_order(uint64_t bits)
{
	return (bits & SIGN_BIT) != 0 ? bits : bits ^ ~SIGN_BIT;
}

/* An item's row is the offset of a node. */
static void
enqueue(const Search *search, RankHeap *queue, double least, PoolOffset node)
{
	const PoolHost *host = search->pool->host;
	uint64_t bits;

	if (queue->count == queue->capacity)
	{
		SstreeNeighbor *old = queue->items;

		queue->capacity *= 2;
		queue->items = host->allocate(queue->capacity * sizeof(SstreeNeighbor));
		memcpy(queue->items, old, queue->count * sizeof(SstreeNeighbor));
		host->release(old);
	}
	memcpy(&bits, &least, sizeof(bits));
	rank_heap_push(queue, (SstreeNeighbor){flip_order(bits), node});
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

		if (sstree_rank_distance(flip_order(nearest.rank)) > search->reach)
			break;
		if (queue.count > 0)
			search_prefetch(search, queue.items[0].row, PREFETCH_BYTES);
		status = visit(search, &queue, nearest.row);
	}
	host->release(queue.items);
	return status;
}
