/*
 * The records that a round reads, and what their distances do to its reach.
 */
#include "index/sstree/search.h"

/* So much is on its way while one record is read: whole short ones, or the start of long ones. */
#define BYTES_TO_PREFETCH 8192
#define MOST_RECORDS_TO_PREFETCH 16
#define MOST_BYTES_OF_A_RECORD 4096

void
ss_search_lower_reach(Search *search, uint64_t rank)
{
	if (rank >= search->reach_rank)
		return;
	search->reach_rank = rank;
	search->reach = rank_bound(rank);
}

void
ss_search_note_ceiling(Search *search, uint64_t rank)
{
	if (rank < search->reach_rank && search->visit == NULL &&
		rank_heap_keep_least(&search->ceilings, (SstreeNeighbor){.rank = rank}))
		ss_search_lower_reach(search, search->ceilings.items[0].rank);
}

/* Ranks a record, if the round is to return it. */
static bool
is_wanted(Search *search, const Record *record, SstreeNeighbor *neighbor)
{
	const SstreeScan *scan = search->scan;

	neighbor->row = record->entry.row;
	if (record->removed || (search->only_row != 0 && neighbor->row != search->only_row))
		return false;
	search->read_bytes += record->entry.size;
	neighbor->rank = sstree_rank_by(search->shape, search->metric, &record->entry, scan->query,
									scan->query_size);
	return neighbor->rank <= search->reach_rank && comes_before(scan->position, *neighbor);
}

static void
offer(Search *search, const Record *record)
{
	SstreeNeighbor neighbor;

	if (!is_wanted(search, record, &neighbor))
		return;
	if (search->visit != NULL)
		search->visit(search->context, &record->entry);
	else if (rank_heap_keep_least(&search->found, neighbor))
		ss_search_lower_reach(search, search->found.items[0].rank);
}

PoolStatus
ss_search_sound(Search *search, PoolOffset offset)
{
	SstreeNeighbor neighbor;
	Record record;

	POOL_TRY(record_read(search->pool, offset, &record));
	if (is_wanted(search, &record, &neighbor))
		ss_search_note_ceiling(search, neighbor.rank);
	return POOL_OK;
}

PoolStatus
ss_search_scan_chain(Search *search, ChainCursor cursor)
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

static uint32_t
drop_distant(const Search *search, Candidate *candidates, uint32_t count)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		candidates[kept] = candidates[i];
		kept += !(candidates[i].least > search->reach);
	}
	return kept;
}

PoolStatus
ss_search_resolve(Search *search, Candidate *candidates, uint32_t count)
{
	uint64_t size = record_size(search->scan->query_size) + CACHE_LINE - sizeof(uint64_t);
	uint32_t asked = 0;
	uint32_t ahead;

	size = size < MOST_BYTES_OF_A_RECORD ? size : MOST_BYTES_OF_A_RECORD;
	ahead = BYTES_TO_PREFETCH / size;
	ahead = ahead < MOST_RECORDS_TO_PREFETCH ? ahead : MOST_RECORDS_TO_PREFETCH;
	count = drop_distant(search, candidates, count);
	for (uint32_t i = 0; i < count; i++)
	{
		Record record;

		if (i % RECORDS_BETWEEN_PAUSES == 0)
			search->pool->host->check_interrupts();
		for (; asked < count && asked <= i + ahead; asked++)
			if (!(candidates[asked].least > search->reach))
				search_prefetch(search, *candidates[asked].record, size);
		if (candidates[i].least > search->reach)
			continue;
		POOL_TRY(record_read(search->pool, *candidates[i].record, &record));
		offer(search, &record);
	}
	return POOL_OK;
}

PoolStatus
ss_search_add_candidate(Search *search, Candidate candidate)
{
	if (search->candidate_count == search->candidate_capacity)
	{
		search->candidate_count = drop_distant(search, search->candidates, search->candidate_count);
		if (search->candidate_count > search->candidate_capacity / 4 * 3)
		{
			POOL_TRY(ss_search_resolve(search, search->candidates, search->candidate_count));
			search->candidate_count = 0;
		}
	}
	__builtin_prefetch(candidate.record);
	search->candidates[search->candidate_count++] = candidate;
	return POOL_OK;
}
