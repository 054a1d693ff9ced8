/*
 * Searches all trees at once.  The next node is always the one whose centre is nearest to the
 * query. Best-first search (Hjaltason and Samet, 1999) goes by the lower bound instead; where
 * spheres overlap that starts with the largest, and the reach falls later.
 */
#include "index/sstree/patience.h"

#define FIRST_CAPACITY 256

#define HALF_BITS 32

/* Of the next node: enough for the hardware's prefetcher to take over. */
#define NODE_BYTES_TO_PREFETCH 1024

/*
 * An item's rank is the upper half of the centre's rank, and then of the lower bound's, which is
 * thus rounded down.  Its row is the node.  Both are inverted, to bring the least to the top.
 */
static SstreeNeighbor
swapped(SstreeNeighbor item)
{
	return (SstreeNeighbor){item.row, item.rank};
}

static void
enqueue(const Search *search, Frontier *frontier, double centre, double least, PoolOffset node)
{
	const PoolHost *host = search->pool->host;
	uint64_t order = sstree_distance_rank(centre) >> HALF_BITS << HALF_BITS;
	SstreeNeighbor item = {~(order | sstree_distance_rank(least) >> HALF_BITS), ~node};
	RankHeap *heap = &frontier->heap;

	if (heap->count == heap->capacity)
	{
		SstreeNeighbor *old = heap->items;

		heap->capacity *= 2;
		heap->items = host->allocate(heap->capacity * sizeof(SstreeNeighbor));
		memcpy(heap->items, old, heap->count * sizeof(SstreeNeighbor));
		host->release(old);
	}
	rank_heap_push(heap, frontier->by_place ? swapped(item) : item);
}

/* A small tree may be one leaf, which is better scanned once there is a reach. */
void
ss_frontier_begin(const Search *search, Frontier *frontier, bool may_stop)
{
	const Forest *forest = search->forest;

	*frontier =
		(Frontier){.heap = {search->pool->host->allocate(FIRST_CAPACITY * sizeof(SstreeNeighbor)),
							0, FIRST_CAPACITY}};
	for (const Pack *pack = forest->packs; pack < forest->packs + forest->pack_count; pack++)
	{
		double patience = search->scan->miss_rate > 0 ? ss_tree_patience(search, pack) : 0;

		if (!ss_search_uses_tree(search, pack) || (patience > 0) != may_stop)
			continue;
		enqueue(search, frontier, pack->count > MAX_LEAF_COUNT ? -INFINITY : INFINITY, -INFINITY,
				pack->root);
		frontier->patience += patience;
	}
}

void
ss_frontier_release(const Search *search, Frontier *frontier)
{
	search->pool->host->release(frontier->heap.items);
}

void
ss_frontier_order_by_place(Frontier *frontier)
{
	for (uint32_t i = 0; i < frontier->heap.count; i++)
		rank_heap_lift(&frontier->heap, i, swapped(frontier->heap.items[i]));
	frontier->by_place = true;
}

PoolOffset
ss_frontier_peek(const Frontier *frontier)
{
	if (frontier->heap.count == 0)
		return UINT64_MAX;
	return ~(frontier->by_place ? frontier->heap.items[0].rank : frontier->heap.items[0].row);
}

PoolStatus
ss_frontier_step(Search *search, Frontier *frontier)
{
	SstreeNeighbor item = rank_heap_pop(&frontier->heap);
	ChildBounds bounds;
	NodeView view;

	item = frontier->by_place ? swapped(item) : item;
	if (sstree_rank_distance(~item.rank << HALF_BITS) > search->reach)
		return POOL_OK;
	search_prefetch(search, ss_frontier_peek(frontier), NODE_BYTES_TO_PREFETCH);
	POOL_TRY(ss_search_read_node(search, ~item.row, &view));
	if (view.leaf != NULL)
		return search_scan_leaf(search, &view);
	ss_search_bound_children(search, &view, &bounds);
	for (uint32_t i = 0; i < view.node.count; i++)
		if (!search_can_skip(search, bounds.least[i], bounds.most[i]))
			enqueue(search, frontier, bounds.centre[i], greater(bounds.least[i], -INFINITY),
					view.inner->children[i]);
	return POOL_OK;
}

static PoolStatus
traverse(Search *search, bool may_stop)
{
	PoolStatus status = POOL_OK;
	Drought drought = ss_drought_make();
	Frontier frontier;

	ss_frontier_begin(search, &frontier, may_stop);
	while (frontier.heap.count > 0 && status == POOL_OK && drought.codes <= frontier.patience)
	{
		status = ss_frontier_step(search, &frontier);
		if (may_stop && status == POOL_OK)
			status = ss_drought_update(&drought, search);
	}
	ss_frontier_release(search, &frontier);
	return status;
}

/* The trees that have no calibration are the small ones, and are better searched with a reach. */
PoolStatus
ss_traverse_nearest_first(Search *search)
{
	if (search->scan->miss_rate > 0)
		POOL_TRY(traverse(search, true));
	return traverse(search, false);
}
