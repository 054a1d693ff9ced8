/*
 * Sends a round to the GPU or the CPU, and chooses the size of the next; see round.h.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "am/methods/gpu/round.h"
#include "am/methods/sstree/round.h"
#include "am/repair/readiness.h"

/* Rounds grow until they fill work_mem, or reach the least of these sizes if that is more. */
#define ROUND_GROWTH 4
#define LEAST_ROUND_LIMIT 16384
#define GREATEST_ROUND_LIMIT (1 << 23)

/* Enough for the usual LIMIT.  More might leave the cache before their turn. */
#define MOST_PREFETCHED 64

int sstree_traversal = SSTREE_NEAREST_FIRST;
double sstree_recall = 1;

static PoolStatus
search_on_cpu(PoolIndex *index, SstreeScan *scans, uint32 count, uint32 wanted,
			  SstreeNeighbor *found, uint32 *found_counts)
{
	if (count == 1)
		return sstree_search(index, scans, wanted, found, found_counts);
	return sstree_search_batch(index, scans, count, wanted, found, found_counts);
}

void
search_round(IndexHandle *handle, Relation index, SstreeScan *scans, uint32 count, uint32 wanted,
			 SstreeNeighbor *found, uint32 *found_counts)
{
	if (!gpu_knn_round(handle, index, scans, count, wanted, found, found_counts))
	{
		handle_begin_read(handle, index);
		handle_end(handle, index,
				   search_on_cpu(&handle->index, scans, count, wanted, found, found_counts));
	}
	for (size_t scan = 0; scan < count; scan++)
		for (uint32 i = 0; i < found_counts[scan]; i++)
			if (unlikely(handle_check_row(handle, found[scan * wanted + i].row) != POOL_OK))
				handle_raise(handle, index, POOL_DAMAGED);
}

uint32
round_size_limit(void)
{
	uint64 fitting = (uint64) work_mem * 1024 / SSTREE_BYTES_PER_NEIGHBOR;

	return Min(Max(fitting, LEAST_ROUND_LIMIT), GREATEST_ROUND_LIMIT);
}

uint32
next_round_size(uint32 size)
{
	uint32 limit = round_size_limit();

	return size < limit / ROUND_GROWTH ? size * ROUND_GROWTH : limit;
}

void
prefetch_neighbors(HeapLookahead *lookahead, Relation heap, const SstreeNeighbor *neighbors,
				   uint64 count)
{
	for (uint64 i = 0; i < Min(count, MOST_PREFETCHED); i++)
		heap_look_ahead(lookahead, heap, neighbors[i].row);
}
