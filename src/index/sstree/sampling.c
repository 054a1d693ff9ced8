/*
 * sstree_share_within(): how many entries lie within a radius, judged from a few that are drawn
 * from the packs.  Only a planner asks, so a wrong estimate costs only time.
 */
#include <stdlib.h>

#include "index/sstree/search.h"

#define SAMPLES 64

/* If fewer samples are within the radius, we extrapolate from this many of the nearest. */
#define TAIL_SAMPLES 6

/* A leaf by its number.  Large ones are drawn no more often than small ones. */
static PoolStatus
draw_leaf(Search *search, const Pack *pack, uint64_t random, NodeView *view)
{
	uint32_t number;

	POOL_TRY(ss_node_read(search->pool, pack->root, search->spaces, view));
	if (view->inner == NULL)
		return POOL_OK;
	number = (uint32_t) ((random >> 32) * view->inner->last_leaves[view->node.count - 1] >> 32);
	for (int depth = 0; view->inner != NULL; depth++)
	{
		uint32_t child = 0;

		if (depth == MAX_DEPTH)
			return pool_fail(search->pool, POOL_DAMAGED, "a tree is too deep");
		while (child + 1 < view->node.count && view->inner->last_leaves[child] <= number)
			child++;
		POOL_TRY(ss_node_read(search->pool, view->inner->children[child], search->spaces, view));
	}
	return POOL_OK;
}

static PoolStatus
draw_record(Search *search, const Pack *pack, uint64_t random, PoolOffset *offset)
{
	NodeView view;

	POOL_TRY(draw_leaf(search, pack, random, &view));
	*offset = leaf_arrays(view.leaf, view.node, view.space.width)
				  .records[mix_word(random) % view.node.count];
	return first_copy(search->pool, offset);
}

/* A pack without a tree gives its first records, or if it is large the first of some pages. */
static PoolStatus
draw_flat(Search *search, const Pack *pack, uint32_t count, PoolOffset *offsets)
{
	ChainCursor cursor = chain_cursor(search->pool, pack->records);
	Record record;

	for (uint32_t i = 0; i < count; i++)
	{
		if (!chain_next_record(&cursor, &record))
			break;
		offsets[i] = record.offset;
		if (pack->count > (uint64_t) count * RECORDS_BETWEEN_PAUSES)
			cursor.position = cursor.end;
	}
	return cursor.status;
}

/* Each pack gets its share of the samples.  Some may stay zero. */
static PoolStatus
draw_samples(Search *search, PoolOffset *offsets)
{
	const Forest *forest = search->forest;
	uint64_t total = 0;
	uint64_t passed = 0;
	uint32_t drawn = 0;

	for (uint32_t i = 0; i < forest->pack_count; i++)
		total += forest->packs[i].count;
	for (const Pack *pack = forest->packs; pack < forest->packs + forest->pack_count; pack++)
	{
		uint32_t end;

		passed += pack->count;
		end = (uint32_t) lesser(SAMPLES * (double) passed / greater((double) total, 1), SAMPLES);
		search->spaces[0].width = pack->dimensions;
		if (pack->kind != PACK_TREE && end > drawn)
			POOL_TRY(draw_flat(search, pack, end - drawn, offsets + drawn));
		for (; drawn < end; drawn++)
			if (pack->kind == PACK_TREE)
				POOL_TRY(draw_record(search, pack, mix_word(drawn + 1), &offsets[drawn]));
	}
	return POOL_OK;
}

static int
compare_ranks(const void *a, const void *b)
{
	return (*(const uint64_t *) a > *(const uint64_t *) b) -
		   (*(const uint64_t *) a < *(const uint64_t *) b);
}

/*
 * Near a point, the count grows as a power of the radius, which Hill's estimator finds.  An inner
 * product has no zero to count from, so its tail is taken to be exponential.
 */
static double
extrapolate(SstreeMetric metric, const uint64_t *ranks, double radius)
{
	bool by_power = metric != SSTREE_NEGATIVE_PRODUCT;
	double edge = rank_bound(ranks[TAIL_SAMPLES]);
	double spread = 0;
	int counted = 0;

	for (int i = 0; i < TAIL_SAMPLES; i++)
	{
		double distance = rank_bound(ranks[i]);

		if (by_power && distance <= 0)
			continue;
		spread += by_power ? log(edge / distance) : edge - distance;
		counted++;
	}
	if (!(spread > 0) || (by_power && !(radius > 0)))
		return 0;
	return TAIL_SAMPLES * exp((by_power ? log(radius / edge) : radius - edge) * counted / spread);
}

/* The count leaves out a sample that serves as the query. */
static PoolStatus
rank_samples(PoolIndex *index, SstreeScan scan, const PoolOffset *offsets, uint64_t *ranks,
			 uint32_t *count)
{
	for (uint32_t i = 0; i < SAMPLES; i++)
	{
		Record record;

		if (offsets[i] == 0)
			continue;
		POOL_TRY(record_read(index->pool, offsets[i], &record));
		if (scan.query_size != 0)
			ranks[(*count)++] = sstree_rank_by(shape_of(index), scan.metric, &record.entry,
											   scan.query, scan.query_size);
		else
		{
			scan.query = record.entry.body;
			scan.query_size = record.entry.size;
		}
	}
	return POOL_OK;
}

PoolStatus
sstree_share_within(PoolIndex *index, const SstreeScan *scan, double *share)
{
	PoolOffset offsets[SAMPLES] = {0};
	uint64_t ranks[SAMPLES];
	Forest forest = {0};
	Search search = {.pool = index->pool, .forest = &forest};
	uint32_t count = 0;
	uint32_t within = 0;

	POOL_TRY(ss_forest_read(index->pool, &forest));
	search.spaces[1] = forest.basis.space;
	POOL_TRY(draw_samples(&search, offsets));
	POOL_TRY(rank_samples(index, *scan, offsets, ranks, &count));
	if (count <= TAIL_SAMPLES)
		return POOL_OK;
	qsort(ranks, count, sizeof(uint64_t), compare_ranks);
	while (within < count && ranks[within] <= scan->last_rank)
		within++;
	*share = (double) within / count;
	if (within < TAIL_SAMPLES && ranks[TAIL_SAMPLES] < SSTREE_RANK_INFINITE)
		*share = extrapolate(scan->metric, ranks, rank_bound(scan->last_rank)) / count;
	return POOL_OK;
}
