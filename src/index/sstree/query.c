/*
 * The questions that a search answers.
 */
#include "index/sstree/query.h"

#include "index/sstree/search.h"

/* Enough to tell data that prunes from data that does not. */
#define PROBES 4
#define PROBE_NEIGHBORS 10

static PoolStatus
search_index(Search *search)
{
	ManifestView manifest;

	POOL_TRY(ss_manifest_read(search->pool, &manifest));
	return ss_search_run(search, manifest.stored->runs, manifest.run_count,
						 buffer_cursor(search->pool, &manifest));
}

static void
move_past_rank(SstreeScan *scan, uint64_t rank)
{
	scan->position = (SstreeNeighbor){rank, UINT64_MAX};
	scan->finished = rank >= SSTREE_RANK_NULL || (scan->last_rank != 0 && rank >= scan->last_rank);
}

PoolStatus
sstree_search(PoolIndex *index, SstreeScan *scan, uint32_t wanted, SstreeNeighbor *found,
			  uint32_t *found_count)
{
	Search search = ss_search_make(index, scan);

	*found_count = 0;
	search.found = (RankHeap){found, 0, wanted};
	POOL_TRY(search_index(&search));

	/* What was found before the reach fell below it may have nearer entries that were skipped. */
	while (search.found.count > 0 && found[0].rank > search.reach_rank)
		rank_heap_pop(&search.found);
	*found_count = search.found.count;
	while (search.found.count > 0)
	{
		SstreeNeighbor farthest = rank_heap_pop(&search.found);

		found[search.found.count] = farthest;
	}
	if (*found_count == wanted)
		scan->position = found[wanted - 1];
	else
		move_past_rank(scan, search.reach_rank);
	return POOL_OK;
}

PoolStatus
sstree_search_batch(PoolIndex *index, SstreeScan *scans, uint32_t scan_count, uint32_t wanted,
					SstreeNeighbor *found, uint32_t *found_counts)
{
	for (size_t i = 0; i < scan_count; i++)
	{
		found_counts[i] = 0;
		if (!scans[i].finished)
			POOL_TRY(sstree_search(index, &scans[i], wanted, found + i * wanted, &found_counts[i]));
	}
	return POOL_OK;
}

static PoolStatus
visit_up_to(Search *search, uint64_t last_rank, EntryVisitor visit, void *context)
{
	search->visit = visit;
	search->context = context;
	ss_search_lower_reach(search, last_rank);
	return search_index(search);
}

PoolStatus
sstree_visit(PoolIndex *index, SstreeScan *scan, uint64_t last_rank, EntryVisitor visit,
			 void *context)
{
	Search search = ss_search_make(index, scan);

	POOL_TRY(visit_up_to(&search, last_rank, visit, context));
	move_past_rank(scan, last_rank);
	return POOL_OK;
}

typedef struct Lookup
{
	const IndexEntry *entry;
	bool found;
} Lookup;

static void
compare_bodies(void *context, const IndexEntry *entry)
{
	Lookup *lookup = context;

	lookup->found |=
		entry->size == lookup->entry->size &&
		(entry->size == 0 || memcmp(entry->body, lookup->entry->body, entry->size) == 0);
}

PoolStatus
ss_contains(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	SstreeScan scan = {.query = entry->body, .query_size = entry->size};
	Search search = ss_search_make(index, &scan);
	uint64_t own_rank = sstree_rank(search.shape, entry, entry->body, entry->size);
	Lookup lookup = {.entry = entry};

	search.only_row = entry->row;
	POOL_TRY(visit_up_to(&search, own_rank, compare_bodies, &lookup));
	*found = lookup.found;
	return POOL_OK;
}

PoolStatus
ss_probe_tree(PoolIndex *index, Run *run, const Member *members)
{
	SstreeNeighbor found[PROBE_NEIGHBORS];
	uint64_t bytes = 0;

	for (uint64_t probe = 0; probe < PROBES; probe++)
	{
		SstreeScan scan = {.query = members[run->count * (2 * probe + 1) / 2 / PROBES]->body,
						   .query_size = run->dimensions * shape_of(index)->coordinate_size};
		Search search = ss_search_make(index, &scan);

		search.found = (RankHeap){found, 0, PROBE_NEIGHBORS};
		POOL_TRY(ss_search_run(&search, run, 1, chain_cursor(index->pool, 0)));
		bytes += search.node_bytes;
	}
	run->probed_bytes = bytes / PROBES;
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
	for (uint32_t i = 0; i < manifest.run_count; i++)
	{
		const Run *run = &manifest.stored->runs[i];

		work->first_round_bytes += run->kind == RUN_LOOSE ? run->bytes : run->probed_bytes;
		work->record_bytes += run->bytes;
	}
	return POOL_OK;
}
