/*
 * Many scans at once.  Queries that are near each other come one after the other, and find their
 * leaves in the cache.  Those that read too much for that move through the pool side by side, so
 * that each leaf is fetched once for all of them.
 */
#include <stdlib.h>

#include "index/sstree/search.h"

/* So many queries are put in order at a time. */
#define MOST_SORTED 8192

/* A search goes on alone until it has read about what a core's own cache holds. */
#define BYTES_ALONE (2U << 20)

/* So many go side by side, or fewer if their results take more than this. */
#define MOST_ABREAST 64
#define MOST_BYTES_ABREAST (4U << 20)

typedef struct Runner
{
	Search search;
	Frontier frontier;
	uint32_t scan;
} Runner;

typedef struct Batch
{
	PoolIndex *index;
	Forest forest;
	SstreeScan *scans;
	uint32_t wanted;
	SstreeNeighbor *found;
	uint32_t *found_counts;

	uint32_t runner_count;
	uint32_t runner_limit;
	Runner runners[MOST_ABREAST];
	SstreeNeighbor order[]; /* a leaf, and a scan */
} Batch;

static void
release(Runner *runner)
{
	ss_frontier_release(&runner->search, &runner->frontier);
	ss_search_release(&runner->search);
}

/* Takes the last runner off. */
static PoolStatus
finish(Batch *batch)
{
	Runner *runner = &batch->runners[batch->runner_count - 1];

	POOL_TRY(ss_search_finish(&runner->search));
	batch->found_counts[runner->scan] =
		ss_search_conclude(&runner->search, &batch->scans[runner->scan]);
	release(runner);
	batch->runner_count--;
	return POOL_OK;
}

static PoolStatus
advance_abreast(Batch *batch)
{
	Runner *end = batch->runners + batch->runner_count;
	PoolOffset node = 0;
	bool busy = true;

	while (busy)
	{
		PoolOffset next = UINT64_MAX;

		busy = false;
		for (Runner *runner = batch->runners; runner < end; runner++)
		{
			Frontier *frontier = &runner->frontier;

			if (frontier->heap.count > 0 && ss_frontier_peek(frontier) == node)
				POOL_TRY(ss_frontier_step(&runner->search, frontier));
			busy |= frontier->heap.count > 0;
			next = ss_frontier_peek(frontier) < next ? ss_frontier_peek(frontier) : next;
		}
		node = next;
	}
	while (batch->runner_count > 0)
		POOL_TRY(finish(batch));
	return POOL_OK;
}

static PoolStatus
start(Batch *batch, uint32_t scan)
{
	Runner *runner = &batch->runners[batch->runner_count++];
	Search *search = &runner->search;
	uint64_t limit;

	runner->scan = scan;
	*search = ss_search_make(batch->index, &batch->forest, &batch->scans[scan]);
	search->found = (RankHeap){batch->found + (size_t) scan * batch->wanted, 0, batch->wanted};
	ss_frontier_begin(search, &runner->frontier, false);
	POOL_TRY(ss_search_begin(search));
	if (search->scan->miss_rate > 0)
	{
		/* To stop early, it has to take the leaves in its own order to the end. */
		POOL_TRY(ss_traverse_nearest_first(search));
		return finish(batch);
	}
	limit = search->read_bytes + BYTES_ALONE;
	while (runner->frontier.heap.count > 0 && search->read_bytes < limit)
		POOL_TRY(ss_frontier_step(search, &runner->frontier));
	if (runner->frontier.heap.count == 0)
		return finish(batch);
	ss_frontier_order_by_place(&runner->frontier);
	return batch->runner_count == batch->runner_limit ? advance_abreast(batch) : POOL_OK;
}

/* The number of the query's leaf in the largest tree, or zero. */
static PoolStatus
locate(Batch *batch, const SstreeScan *scan, uint64_t *place)
{
	SstreeScan bare = {
		.query = scan->query, .query_size = scan->query_size, .metric = scan->metric};
	Search search = ss_search_make(batch->index, &batch->forest, &bare);
	const Pack *largest = batch->forest.packs;
	NodeView view = {0};
	PoolStatus status;
	PoolOffset leaf;

	*place = 0;
	if (batch->forest.pack_count == 0 || !ss_search_uses_tree(&search, largest))
		return POOL_OK;
	status = ss_search_begin(&search);
	if (status == POOL_OK)
		status = ss_descend(&search, largest->root, &leaf, &view);
	*place = view.node.leaf_number;
	ss_search_release(&search);
	return status;
}

static int
compare_places(const void *left, const void *right)
{
	const SstreeNeighbor *a = left;
	const SstreeNeighbor *b = right;

	return (int) comes_before(*b, *a) - (int) comes_before(*a, *b);
}

static PoolStatus
search_stretch(Batch *batch, uint32_t first, uint32_t end)
{
	uint32_t count = 0;

	for (uint32_t scan = first; scan < end; scan++)
	{
		batch->found_counts[scan] = 0;
		if (batch->scans[scan].finished)
			continue;
		batch->order[count].row = scan;
		POOL_TRY(locate(batch, &batch->scans[scan], &batch->order[count++].rank));
	}
	qsort(batch->order, count, sizeof(SstreeNeighbor), compare_places);
	for (uint32_t i = 0; i < count; i++)
		POOL_TRY(start(batch, batch->order[i].row));
	return advance_abreast(batch);
}

PoolStatus
sstree_search_batch(PoolIndex *index, SstreeScan *scans, uint32_t scan_count, uint32_t wanted,
					SstreeNeighbor *found, uint32_t *found_counts)
{
	const PoolHost *host = index->pool->host;
	uint32_t stretch = scan_count < MOST_SORTED ? scan_count : MOST_SORTED;
	uint64_t abreast = MOST_BYTES_ABREAST / SSTREE_BYTES_PER_NEIGHBOR / wanted + 1;
	Batch *batch = host->allocate(sizeof(Batch) + stretch * sizeof(SstreeNeighbor));
	PoolStatus status = ss_forest_read(index->pool, &batch->forest);

	batch->index = index;
	batch->scans = scans;
	batch->wanted = wanted;
	batch->found = found;
	batch->found_counts = found_counts;
	batch->runner_count = 0;
	batch->runner_limit = abreast < MOST_ABREAST ? abreast : MOST_ABREAST;
	for (uint32_t left = scan_count; left > 0 && status == POOL_OK; left -= stretch)
	{
		stretch = left < stretch ? left : stretch;
		status = search_stretch(batch, scan_count - left, scan_count - left + stretch);
	}
	while (batch->runner_count > 0)
		release(&batch->runners[--batch->runner_count]);
	host->release(batch);
	return status;
}
