/*
 * The questions that a search answers.
 */
#include "index/sstree/query.h"

#include "index/sstree/patience.h"

/* Enough to tell data that prunes from data that does not. */
#define PROBES 4
#define PROBE_NEIGHBORS 10

/* Ranking a record, however short, takes as long as streaming so many more bytes. */
#define RANKING_BYTES 128

PoolStatus
sstree_search(PoolIndex *index, SstreeScan *scan, uint32_t wanted, SstreeNeighbor *found,
			  uint32_t *found_count)
{
	Forest forest = {0};
	Search search = ss_search_make(index, &forest, scan);

	*found_count = 0;
	search.found = (RankHeap){found, 0, wanted};
	POOL_TRY(ss_forest_read(index->pool, &forest));
	POOL_TRY(ss_search_execute(&search));
	*found_count = ss_search_conclude(&search, scan);
	return POOL_OK;
}

PoolStatus
sstree_visit(PoolIndex *index, SstreeScan *scan, uint64_t last_rank, EntryVisitor visit,
			 void *context)
{
	Forest forest = {0};
	Search search = ss_search_make(index, &forest, scan);

	if (scan->round_rank != 0 && scan->round_rank < last_rank)
		last_rank = scan->round_rank;
	search.visit = visit;
	search.context = context;
	ss_search_lower_reach(&search, last_rank);
	POOL_TRY(ss_forest_read(index->pool, &forest));
	POOL_TRY(ss_search_execute(&search));
	ss_scan_move_past(scan, last_rank);
	return POOL_OK;
}

/* Steps by the golden ratio spread any number of probes evenly. */
Search
ss_probing_search(Probing *probing, SstreeMetric metric)
{
	const SstreeShape *shape = shape_of(probing->index);
	const Pack *pack = probing->forest.packs;
	const void *query =
		probing->members[(++probing->drawn * GOLDEN_WORD >> 32) * pack->count >> 32]->body;

	if (holds_halves(shape))
		query = halves_from_floats(query, pack->dimensions, probing->halves);
	probing->scan = (SstreeScan){.query = query,
								 .query_size = sstree_vector_size(shape, pack->dimensions),
								 .metric = metric};
	return ss_search_make(probing->index, &probing->forest, &probing->scan);
}

static PoolStatus
measure_reads(Probing *probing, Pack *pack)
{
	SstreeMetric metric = __builtin_ctz(sstree_served_metrics(shape_of(probing->index)));
	SstreeNeighbor found[PROBE_NEIGHBORS];
	uint64_t bytes = 0;

	for (int probe = 0; probe < PROBES; probe++)
	{
		Search search = ss_probing_search(probing, metric);

		search.found = (RankHeap){found, 0, PROBE_NEIGHBORS};
		POOL_TRY(ss_search_execute(&search));
		bytes += search.read_bytes;
	}
	pack->probed_bytes = bytes / PROBES;
	return POOL_OK;
}

PoolStatus
ss_probe_tree(PoolIndex *index, Pack *pack, const BasisView *basis, const Member *members)
{
	const PoolHost *host = index->pool->host;
	Probing probing = {.index = index,
					   .forest = {pack, 1, *basis, chain_cursor(index->pool, 0)},
					   .members = members,
					   .halves = host->allocate(pack->dimensions * sizeof(uint16_t))};
	PoolStatus status = measure_reads(&probing, pack);

	if (status == POOL_OK)
		status = ss_calibrate_tree(&probing, pack);
	host->release(probing.halves);
	return status;
}

PoolStatus
sstree_dimensions(PoolIndex *index, uint32_t *dimensions)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	return ss_manifest_dimensions(index, &manifest, dimensions);
}

PoolStatus
sstree_estimate(PoolIndex *index, SstreeWork *work)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read(index->pool, &manifest));
	POOL_TRY(ss_chain_measure(buffer_cursor(index->pool, &manifest), &work->record_bytes));
	work->first_round_bytes = work->record_bytes;
	for (uint32_t i = 0; i < manifest.pack_count; i++)
	{
		const Pack *pack = &manifest.stored->packs[i];

		work->first_round_bytes += pack->probed_bytes;
		if (pack->kind == PACK_LOOSE)
			work->first_round_bytes += pack->bytes + pack->count * RANKING_BYTES;
		work->record_bytes += pack->bytes;
	}
	return POOL_OK;
}
