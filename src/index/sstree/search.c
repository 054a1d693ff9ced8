/*
 * One round of a scan, from its query to its answer.
 *
 * The reach only falls, and nothing within it is ever skipped.  So however it was chosen, the round
 * is exact up to its final reach; upper bounds merely make it likely that enough lies within.
 */
#include "index/sstree/search.h"

/* PSB returns to a parent once for each child, and its first descent reads a path once more. */
#define MOST_READS_OF_A_NODE (FANOUT + 2)

#define SPARE_CANDIDATES 224

#define MEMORY_PAGE 4096

/* A rough distance may be off by this for each dimension and a few more, and for underflow. */
#define ROUGH_TOLERANCE 0x1p-22
#define ROUGH_EXTRA_DIMENSIONS 8
#define ROUGH_LEAST_TOLERANCE 0x1p-58

PoolStatus
ss_forest_read(Pool *pool, Forest *forest)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read(pool, &manifest));
	forest->packs = manifest.stored->packs;
	forest->pack_count = manifest.pack_count;
	forest->buffer = buffer_cursor(pool, &manifest);
	return ss_basis_read(pool, manifest.stored->basis, &forest->basis);
}

static bool
concerns(const Search *search, const Pack *pack)
{
	for (uint32_t i = 0; i < search->scan->skipped_count; i++)
		if (search->scan->skipped_parts[i] == pack->id)
			return false;
	return search->only_row == 0 || pack_spans_row(pack, search->only_row);
}

/* Do the proofs hold for this query and this pack?  All its distances are then finite. */
static bool
is_bounded(const Search *search, const Pack *pack)
{
	return pack->kind == PACK_TREE && search->uses_trees &&
		   pack->dimensions == search->dimensions &&
		   !(pack->projected && search->metric == SSTREE_TAXICAB);
}

bool
ss_search_uses_tree(const Search *search, const Pack *pack)
{
	return is_bounded(search, pack) && search->passed < INFINITY && concerns(search, pack);
}

PoolStatus
ss_search_read_node(Search *search, PoolOffset offset, NodeView *view)
{
	size_t streamed;

	POOL_TRY(ss_node_read(search->pool, offset, search->spaces, view));
	search->node_bytes += view->size;
	if (search->node_bytes / MOST_READS_OF_A_NODE > search->pool->mapped)
		return pool_fail(search->pool, POOL_DAMAGED, "the links between nodes form a circle");
	streamed = streamed_size(view->space, view->node);
	search->read_bytes += streamed;

	/* Starts the translation of all its addresses at once. */
	for (size_t at = MEMORY_PAGE; at < streamed; at += MEMORY_PAGE)
		search_prefetch(search, offset + at, 1);
	search->pool->host->check_interrupts();
	return POOL_OK;
}

static void
describe_query(Search *search)
{
	const SstreeScan *scan = search->scan;

	search->query_kind = search->dimensions > SSTREE_MAX_DIMENSIONS
							 ? PACK_LOOSE
							 : ss_vector_kind(search->shape, scan->query, scan->query_size);
	search->uses_trees = search->query_kind == PACK_TREE ||
						 (search->query_kind == PACK_ZERO && measures_gaps(search->metric));
	if (holds_floats(search->shape))
		search->length = ss_vector_length(search->shape, scan->query, search->dimensions);
	if (search->shape->rough_distance != NULL)
	{
		search->tolerance += ROUGH_TOLERANCE * (search->dimensions + ROUGH_EXTRA_DIMENSIONS);
		search->least_tolerance = ROUGH_LEAST_TOLERANCE;
	}
}

Search
ss_search_make(PoolIndex *index, const Forest *forest, const SstreeScan *scan)
{
	const SstreeShape *shape = shape_of(index);
	Search search = {
		.pool = index->pool,
		.shape = shape,
		.scan = scan,
		.forest = forest,
		.metric = shape->coordinate_size != sizeof(double) ? scan->metric : SSTREE_EUCLIDEAN,
		.dimensions = sstree_vector_dimensions(shape, scan->query, scan->query_size),
		.tolerance = RELATIVE_MARGIN,
		.least_tolerance = ABSOLUTE_MARGIN,
		.passed = scan->position.row == 0 ? -INFINITY : rank_bound(scan->position.rank),
		.reach = INFINITY,
		.reach_rank = UINT64_MAX};

	describe_query(&search);
	if (scan->last_rank != 0)
		ss_search_lower_reach(&search, scan->last_rank);
	if (scan->round_rank != 0)
		ss_search_lower_reach(&search, scan->round_rank);
	search.first_reach_rank = search.reach_rank;
	return search;
}

static bool
uses_basis(const Search *search)
{
	const Forest *forest = search->forest;

	if (forest->basis.dimensions != search->dimensions || !holds_floats(search->shape))
		return false;
	for (uint32_t i = 0; i < forest->pack_count; i++)
		if (forest->packs[i].projected && ss_search_uses_tree(search, &forest->packs[i]))
			return true;
	return false;
}

static void
project_query(Search *search, const void *query)
{
	const BasisView *basis = &search->forest->basis;
	ProjectedQuery *projected = search->pool->host->allocate(
		sizeof(ProjectedQuery) + wide_length(basis->space.width) * sizeof(double));
	Projection projection;

	ss_project(basis, &query, 1, search->shifted, search->rounded, &projection);
	ss_sketch_query(&projection, basis->space, projected->point, projected->stages);
	projected->blur = direction_blur(search->dimensions);
	projected->suspect_count = projected->visit_count = 0;
	search->projected = projected;
	search->spaces[1] = basis->space;
	search->points[1] = projected->point;
	search->read_bytes += matrix_size(basis->dimensions, basis->components);
}

PoolStatus
ss_search_begin(Search *search)
{
	const SstreeScan *scan = search->scan;
	size_t length = search->uses_trees ? wide_length(search->dimensions) : 0;
	uint32_t wanted = search->found.capacity;
	SstreeShape shape = shape_in_trees(search->shape);
	const void *query = scan->query;
	double *wide;

	search->candidate_capacity = 2 * wanted + SPARE_CANDIDATES;
	search->candidates = search->pool->host->allocate(
		search->candidate_capacity * sizeof(Candidate) + wanted * sizeof(SstreeNeighbor) +
		length * (2 * sizeof(double) + sizeof(int16_t) + sizeof(float)));
	search->ceilings =
		(RankHeap){(SstreeNeighbor *) (search->candidates + search->candidate_capacity), 0, wanted};
	wide = (double *) (search->ceilings.items + wanted);
	search->shifted = wide + length;
	search->rounded = (int16_t *) (search->shifted + length);
	if (search->uses_trees)
	{
		if (holds_halves(search->shape))
			query =
				halves_to_floats(query, search->dimensions, (float *) (search->rounded + length));
		ss_vector_widen(&shape, query, search->dimensions, wide);
		search->spaces[0].width = search->dimensions;
		search->points[0] = wide;
	}
	if (uses_basis(search))
		project_query(search, query);
	for (uint32_t i = 0; i < scan->locator_count; i++)
		POOL_TRY(ss_search_add_candidate(search, (Candidate){-INFINITY, &scan->locators[i]}));
	return POOL_OK;
}

/* Must the records of this pack be read one by one? */
static bool
needs_reading(const Search *search, const Pack *pack)
{
	if (search->only_row != 0 || !concerns(search, pack) || is_bounded(search, pack))
		return false;
	if (pack->kind == PACK_LOOSE || pack->kind == PACK_ZERO ||
		(pack->kind == PACK_TREE && pack->dimensions == search->dimensions))
		return true;
	return search->reach_rank >= SSTREE_RANK_INFINITE;
}

/* One zero vector speaks for all, and so does one NULL.  Only points come last beside NULLs. */
static bool
has_one_rank(const Search *search, const Pack *pack)
{
	return pack->kind == PACK_ZERO ||
		   (pack->kind == PACK_LAST && search->shape->coordinate_size != sizeof(double));
}

PoolStatus
ss_search_settle(Search *search)
{
	if (search->projected != NULL)
		POOL_TRY(ss_refine_suspects(search));
	return ss_search_resolve_all(search);
}

PoolStatus
ss_search_finish(Search *search)
{
	const Forest *forest = search->forest;

	POOL_TRY(ss_search_settle(search));
	POOL_TRY(ss_search_scan_chain(search, forest->buffer));
	for (const Pack *pack = forest->packs; pack < forest->packs + forest->pack_count; pack++)
	{
		ChainCursor cursor = chain_cursor(search->pool, pack->records);

		if (needs_reading(search, pack))
			POOL_TRY(has_one_rank(search, pack) ? ss_search_scan_ties(search, cursor)
												: ss_search_scan_chain(search, cursor));
	}
	return POOL_OK;
}

void
ss_search_release(Search *search)
{
	if (search->projected != NULL)
		search->pool->host->release(search->projected);
	search->pool->host->release(search->candidates);
}

PoolStatus
ss_search_execute(Search *search)
{
	PoolStatus status = ss_search_begin(search);

	if (status == POOL_OK)
		status = search->scan->traversal == SSTREE_PSB && search->scan->miss_rate == 0
					 ? ss_traverse_psb(search)
					 : ss_traverse_nearest_first(search);
	if (status == POOL_OK)
		status = ss_search_finish(search);
	ss_search_release(search);
	return status;
}

void
ss_scan_move_past(SstreeScan *scan, uint64_t rank)
{
	scan->position = (SstreeNeighbor){rank, UINT64_MAX};
	scan->finished = rank >= SSTREE_RANK_NULL || (scan->last_rank != 0 && rank >= scan->last_rank);
}

uint32_t
ss_search_conclude(Search *search, SstreeScan *scan)
{
	RankHeap *found = &search->found;
	uint32_t count;

	/* What was found before the reach fell below it may have nearer entries that were skipped. */
	while (found->count > 0 && found->items[0].rank > search->reach_rank)
		rank_heap_pop(found);
	count = found->count;
	while (found->count > 0)
	{
		SstreeNeighbor farthest = rank_heap_pop(found);

		found->items[found->count] = farthest;
	}
	if (count == found->capacity)
		scan->position = found->items[count - 1];
	else if (search->reach_rank >= scan->position.rank)
		ss_scan_move_past(scan, search->reach_rank);
	else
		scan->finished = scan->last_rank != 0 && scan->position.rank > scan->last_rank;
	return count;
}
