/*
 * One round of a scan: what becomes of the leaves that a traversal picks, and of the records that
 * no tree covers.
 *
 * The reach only falls, and nothing within it is ever skipped.  So however it was chosen, the round
 * is exact up to its final reach; upper bounds merely make it likely that enough lies within.
 */
#include "index/sstree/search.h"

#include <math.h>

/* PSB returns to a parent once for each child, and its first descent reads a path once more. */
#define MOST_READS_OF_A_NODE (FANOUT + 2)

#define SPARE_CANDIDATES 224
#define CANDIDATES_TO_PREFETCH 8

static double
rank_bound(uint64_t rank)
{
	if (rank <= -SSTREE_RANK_INFINITE)
		return -INFINITY;
	return rank < SSTREE_RANK_INFINITE ? sstree_rank_distance(rank) : INFINITY;
}

void
ss_search_lower_reach(Search *search, uint64_t rank)
{
	if (rank >= search->reach_rank)
		return;
	search->reach_rank = rank;
	search->reach = rank_bound(rank);
}

static void
note_ceiling(Search *search, uint64_t rank)
{
	if (rank < search->reach_rank && search->visit == NULL &&
		rank_heap_keep_least(&search->ceilings, (SstreeNeighbor){.rank = rank}))
		ss_search_lower_reach(search, search->ceilings.items[0].rank);
}

uint64_t
sstree_rank_by(const SstreeShape *shape, SstreeMetric metric, const IndexEntry *entry,
			   const void *query, uint32_t query_size)
{
	uint32_t dimensions = query_size / shape->coordinate_size;

	if (entry->size == 0 || query_size == 0)
		return SSTREE_RANK_NULL;
	if (entry->size != query_size)
		return SSTREE_RANK_MISFIT;
	if (shape->rough_distance != NULL)
		return sstree_distance_rank(
			shape->rough_distance(shape, metric, entry->body, query, dimensions));
	if (metric == SSTREE_EUCLIDEAN || shape->coordinate_size != sizeof(float))
		return sstree_distance_rank(shape->distance(entry->body, query, dimensions));
	if (metric == SSTREE_COSINE)
		return sstree_distance_rank(sstree_float_cosine_distance(entry->body, query, dimensions));
	return sstree_distance_rank(sstree_float_negative_product(entry->body, query, dimensions));
}

static void
offer(Search *search, const Record *record)
{
	const SstreeScan *scan = search->scan;
	SstreeNeighbor neighbor = {.row = record->entry.row};

	if (record->removed || (search->only_row != 0 && neighbor.row != search->only_row))
		return;
	neighbor.rank =
		sstree_rank_by(search->shape, scan->metric, &record->entry, scan->query, scan->query_size);
	if (neighbor.rank > search->reach_rank || !comes_before(scan->position, neighbor))
		return;
	if (search->visit != NULL)
		search->visit(search->context, &record->entry);
	else if (rank_heap_keep_least(&search->found, neighbor))
		ss_search_lower_reach(search, search->found.items[0].rank);
}

static PoolStatus
scan_chain(Search *search, ChainCursor cursor)
{
	Record record;

	for (uint64_t i = 1; chain_next_record(&cursor, &record); i++)
	{
		offer(search, &record);
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			search->pool->host->check_interrupts();
	}
	return cursor.status;
}

static void
drop_distant_candidates(Search *search)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < search->candidate_count; i++)
	{
		search->candidates[kept] = search->candidates[i];
		kept += !(search->candidates[i].least > search->reach);
	}
	search->candidate_count = kept;
}

static void
prefetch_candidate(const Search *search, uint32_t which)
{
	if (which < search->candidate_count)
		search_prefetch(search, search->candidates[which].record,
						record_size(search->scan->query_size) + CACHE_LINE - sizeof(uint64_t));
}

static PoolStatus
resolve_candidates(Search *search)
{
	for (uint32_t i = 0; i < CANDIDATES_TO_PREFETCH; i++)
		prefetch_candidate(search, i);
	for (uint32_t i = 0; i < search->candidate_count; i++)
	{
		Record record;

		if (i % RECORDS_BETWEEN_PAUSES == 0)
			search->pool->host->check_interrupts();
		prefetch_candidate(search, i + CANDIDATES_TO_PREFETCH);
		if (search->candidates[i].least > search->reach)
			continue;
		POOL_TRY(record_read(search->pool, search->candidates[i].record, &record));
		offer(search, &record);
	}
	search->candidate_count = 0;
	return POOL_OK;
}

static PoolStatus
add_candidate(Search *search, Candidate candidate)
{
	if (search->candidate_count == search->candidate_capacity)
	{
		drop_distant_candidates(search);
		if (search->candidate_count > search->candidate_capacity / 4 * 3)
			POOL_TRY(resolve_candidates(search));
	}
	search->candidates[search->candidate_count++] = candidate;
	return POOL_OK;
}

PoolStatus
ss_search_read_node(Search *search, PoolOffset offset, NodeView *view)
{
	POOL_TRY(ss_node_read(search->pool, offset, search->dimensions, view));
	search->node_bytes += view->size;
	if (search->node_bytes / MOST_READS_OF_A_NODE > search->pool->mapped)
		return pool_fail(search->pool, POOL_DAMAGED, "the links between nodes run in a circle");
	search->pool->host->check_interrupts();
	return POOL_OK;
}

void
ss_search_bound_children(const Search *search, const NodeView *view, ChildBounds *bounds)
{
	ss_kernels->centre_squares(view->inner->centres, group_count(view->node.count),
							   search->wide_query, search->dimensions, bounds->centre);
	for (uint32_t i = 0; i < view->node.count; i++)
	{
		bounds->centre[i] = sqrt(bounds->centre[i]);
		bounds->least[i] = round_down(bounds->centre[i]) - view->inner->radii[i];
		bounds->most[i] = round_up(bounds->centre[i]) + view->inner->radii[i];
	}
}

/* The query on one leaf's grid. */
typedef struct Grid
{
	double scale;
	double step;
	double query_square;
	double slack; /* in steps: what rounding to the grid can do to a distance */
} Grid;

/* A vector with a greater score lies beyond the reach. */
static int32_t
score_limit(const Search *search, const Grid *grid)
{
	double steps = round_up(round_up(search->reach) * grid->scale + grid->slack);
	double limit = steps * steps - grid->query_square + 1;

	if (!(limit < INT32_MAX))
		return INT32_MAX;
	return limit > INT32_MIN ? (int32_t) limit : INT32_MIN;
}

static PoolStatus
consider_hit(Search *search, const Grid *grid, int32_t score, const PoolOffset *record)
{
	double steps = sqrt(grid->query_square + score);
	double least = round_down((round_down(steps) - grid->slack) * grid->step);
	double most = round_up((steps + grid->slack) * grid->step);

	if (search_can_skip(search, least, most))
		return POOL_OK;
	if (least > search->passed && most >= least && most >= 0)
		note_ceiling(search, sstree_distance_rank(most));
	return add_candidate(search, (Candidate){least, *record});
}

PoolStatus
ss_search_scan_leaf(Search *search, const NodeView *view)
{
	const Leaf *leaf = view->leaf;
	uint32_t dimensions = search->dimensions;
	const PoolOffset *records = leaf_records(leaf, dimensions, view->node.count);
	Coding coding = ss_vector_encode(leaf, search->wide_query, dimensions,
									 query_code_limit(dimensions), search->query_code);
	Grid grid = {leaf->scale, 1 / leaf->scale, coding.square, leaf->error + coding.error};
	int32_t limit = score_limit(search, &grid);
	uint32_t hit_count =
		ss_kernels->scan_codes(leaf_group(leaf, dimensions, 0), group_count(view->node.count),
							   search->query_code, dimensions, limit, search->hits);

	for (uint32_t i = 0; i < hit_count; i++)
	{
		CodeHit hit = search->hits[i];

		if (hit.score > limit || hit.position >= view->node.count)
			continue;
		POOL_TRY(consider_hit(search, &grid, hit.score, &records[hit.position]));
		limit = score_limit(search, &grid);
	}
	return POOL_OK;
}

/* Must the records of this run be read one by one? */
static bool
needs_reading(const Search *search, const Run *run)
{
	if (!search_concerns(search, run) || search_uses_tree(search, run))
		return false;
	if (search->only_row != 0)
		return search->shape->rough_distance != NULL ||
			   (run->kind != RUN_TREE &&
				(run->kind == RUN_LAST) == (search->query_kind == RUN_LAST));
	if (run->kind == RUN_LOOSE || (run->kind == RUN_TREE && run->dimensions == search->dimensions))
		return true;
	return search->reach_rank >= SSTREE_RANK_INFINITE;
}

static PoolStatus
search_all(Search *search, const Run *runs, uint32_t run_count, ChainCursor buffer)
{
	for (uint32_t i = 0; i < search->scan->locator_count; i++)
		POOL_TRY(add_candidate(search, (Candidate){-INFINITY, search->scan->locators[i]}));
	POOL_TRY(resolve_candidates(search));
	if (search->scan->traversal == SSTREE_PSB)
		POOL_TRY(ss_traverse_psb(search, runs, run_count));
	else
		POOL_TRY(ss_traverse_nearest_first(search, runs, run_count));
	drop_distant_candidates(search);
	POOL_TRY(resolve_candidates(search));
	POOL_TRY(scan_chain(search, buffer));
	for (uint32_t i = 0; i < run_count; i++)
		if (needs_reading(search, &runs[i]))
			POOL_TRY(scan_chain(search, chain_cursor(search->pool, runs[i].records)));
	return POOL_OK;
}

Search
ss_search_make(PoolIndex *index, const SstreeScan *scan)
{
	const SstreeShape *shape = shape_of(index);
	Search search = {.pool = index->pool,
					 .shape = shape,
					 .scan = scan,
					 .dimensions = scan->query_size / shape->coordinate_size,
					 .query_kind = ss_vector_kind(shape, scan->query, scan->query_size),
					 .passed =
						 scan->position.row == 0 ? -INFINITY : rank_bound(scan->position.rank),
					 .reach = INFINITY,
					 .reach_rank = UINT64_MAX};

	if (search.dimensions > SSTREE_MAX_DIMENSIONS)
		search.query_kind = RUN_LOOSE;
	if (scan->last_rank != 0)
		ss_search_lower_reach(&search, scan->last_rank);
	if (scan->round_rank != 0)
		ss_search_lower_reach(&search, scan->round_rank);
	return search;
}

PoolStatus
ss_search_run(Search *search, const Run *runs, uint32_t run_count, ChainCursor buffer)
{
	const PoolHost *host = search->pool->host;
	size_t length = padded_dimensions(search->dimensions);
	uint32_t wanted = search->found.capacity;
	CodeHit hits[MAX_LEAF_COUNT];
	PoolStatus status;

	search->candidate_capacity = 2 * wanted + SPARE_CANDIDATES;
	search->candidates = host->allocate(search->candidate_capacity * sizeof(Candidate) +
										wanted * sizeof(SstreeNeighbor) +
										length * (sizeof(double) + sizeof(int16_t)));
	search->ceilings =
		(RankHeap){(SstreeNeighbor *) (search->candidates + search->candidate_capacity), 0, wanted};
	search->wide_query = (double *) (search->ceilings.items + wanted);
	search->query_code = (int16_t *) (search->wide_query + length);
	search->hits = hits;
	if (search->query_kind == RUN_TREE)
		ss_vector_widen(search->shape, search->scan->query, search->dimensions, search->wide_query);

	status = search_all(search, runs, run_count, buffer);
	search->hits = NULL;
	host->release(search->candidates);
	return status;
}
