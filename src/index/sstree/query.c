/*
 * The questions that a search answers.
 */
#include "index/sstree/query.h"

#include "index/sstree/search.h"

/* Enough to tell data that prunes from data that does not. */
#define PROBES 4
#define PROBE_NEIGHBORS 10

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

PoolStatus
ss_probe_tree(PoolIndex *index, Pack *pack, const BasisView *basis, const Member *members)
{
	Forest forest = {pack, 1, *basis, chain_cursor(index->pool, 0)};
	SstreeNeighbor found[PROBE_NEIGHBORS];
	uint64_t bytes = 0;

	for (uint64_t probe = 0; probe < PROBES; probe++)
	{
		SstreeScan scan = {.query = members[pack->count * (2 * probe + 1) / 2 / PROBES]->body,
						   .query_size = pack->dimensions * shape_of(index)->coordinate_size};
		Search search = ss_search_make(index, &forest, &scan);

		search.found = (RankHeap){found, 0, PROBE_NEIGHBORS};
		POOL_TRY(ss_search_execute(&search));
		bytes += search.read_bytes;
	}
	pack->probed_bytes = bytes / PROBES;
	return POOL_OK;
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

		work->first_round_bytes += pack->kind == PACK_LOOSE ? pack->bytes : pack->probed_bytes;
		work->record_bytes += pack->bytes;
	}
	return POOL_OK;
}
