/*
 * A binary heap of (rank, row) pairs, the greatest on top.
 */
#ifndef PMACCEL_SSTREE_HEAP_H
#define PMACCEL_SSTREE_HEAP_H

#include "index/sstree/sstree.h"

typedef struct RankHeap
{
	SstreeNeighbor *items;
	uint32_t count;
	uint32_t capacity;
} RankHeap;

static inline bool
comes_before(SstreeNeighbor a, SstreeNeighbor b)
{
	return (a.rank < b.rank) | ((a.rank == b.rank) & (a.row < b.row));
}

/* Puts an item in the hole, or as far above it as it belongs. */
static inline void
rank_heap_lift(RankHeap *heap, uint32_t hole, SstreeNeighbor item)
{
	for (; hole > 0 && comes_before(heap->items[(hole - 1) / 2], item); hole = (hole - 1) / 2)
		heap->items[hole] = heap->items[(hole - 1) / 2];
	heap->items[hole] = item;
}

/* There must be room. */
static inline void
rank_heap_push(RankHeap *heap, SstreeNeighbor item)
{
	rank_heap_lift(heap, heap->count++, item);
}

/* Sinks the hole all the way first, which takes no branch that depends on the items. */
static inline void
rank_heap_replace_top(RankHeap *heap, SstreeNeighbor item)
{
	uint32_t hole = 0;

	for (uint32_t child = 1; child < heap->count; child = 2 * hole + 1)
	{
		if (child + 1 < heap->count)
			child += comes_before(heap->items[child], heap->items[child + 1]);
		heap->items[hole] = heap->items[child];
		hole = child;
	}
	rank_heap_lift(heap, hole, item);
}

static inline SstreeNeighbor
rank_heap_pop(RankHeap *heap)
{
	SstreeNeighbor top = heap->items[0];

	heap->count--;
	rank_heap_replace_top(heap, heap->items[heap->count]);
	return top;
}

/* Keeps the least items that it has been shown.  Returns whether it is full. */
static inline bool
rank_heap_keep_least(RankHeap *heap, SstreeNeighbor item)
{
	if (heap->count < heap->capacity)
		rank_heap_push(heap, item);
	else if (comes_before(item, heap->items[0]))
		rank_heap_replace_top(heap, item);
	return heap->count == heap->capacity;
}

#endif
