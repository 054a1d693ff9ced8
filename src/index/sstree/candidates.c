/*
 * The records that a round reads, and what their distances do to its reach.
 */
#include <stdlib.h>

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
	neighbor->row = record->entry.row;
	if (record->removed || (search->only_row != 0 && neighbor->row != search->only_row))
		return false;
	search->read_bytes += record->entry.size;
	neighbor->rank = search_rank(search, &record->entry);
	return neighbor->rank <= search->reach_rank && comes_before(search->scan->position, *neighbor);
}

static void
take(Search *search, const Record *record, SstreeNeighbor neighbor)
{
	if (search->visit != NULL)
		search->visit(search->context, &record->entry);
	else if (rank_heap_keep_least(&search->found, neighbor))
		ss_search_lower_reach(search, search->found.items[0].rank);
}

static void
offer(Search *search, const Record *record)
{
	SstreeNeighbor neighbor;

	if (is_wanted(search, record, &neighbor))
		take(search, record, neighbor);
}

/* Can the round do without this place in the order, and so without all later ones? */
static bool
is_too_late(const Search *search, SstreeNeighbor place)
{
	const RankHeap *found = &search->found;

	return place.rank > search->reach_rank ||
		   (search->only_row != 0 && place.row > search->only_row) ||
		   (found->count > 0 && found->count == found->capacity &&
			!comes_before(place, found->items[0]));
}

static bool
is_too_early(const Search *search, SstreeNeighbor place)
{
	return !comes_before(search->scan->position, place) || place.row < search->only_row;
}

/* Offers a record whose rank is known.  Returns false if it comes too late. */
static bool
offer_tie(Search *search, const Record *record, uint64_t rank)
{
	SstreeNeighbor place = {rank, record->entry.row};

	search->read_bytes += CACHE_LINE;
	if (is_too_late(search, place))
		return false;
	if (!record->removed && !is_too_early(search, place))
		take(search, record, place);
	return true;
}

static PoolStatus
offer_copies(Search *search, PoolOffset listed)
{
	uint32_t first = 0;
	CopyView copies;
	Record record;
	uint64_t rank;

	POOL_TRY(ss_copy_list_read(search->pool, listed, &copies));
	POOL_TRY(record_read(search->pool, copies.records[0], &record));
	rank = search_rank(search, &record.entry);
	search->read_bytes += record.entry.size;

	/* Finds the first copy that is not too early. */
	for (uint32_t end =
			 is_too_early(search, (SstreeNeighbor){rank, record.entry.row}) ? copies.count : 0;
		 first < end;)
	{
		uint32_t middle = (first + end) / 2;

		POOL_TRY(record_read(search->pool, copies.records[middle], &record));
		if (is_too_early(search, (SstreeNeighbor){rank, record.entry.row}))
			first = middle + 1;
		else
			end = middle;
	}
	search->pool->host->check_interrupts();
	for (uint32_t i = first; i < copies.count; i++)
	{
		POOL_TRY(record_read(search->pool, copies.records[i], &record));
		if (!offer_tie(search, &record, rank))
			break;
	}
	return POOL_OK;
}

PoolStatus
ss_search_scan_ties(Search *search, ChainCursor cursor)
{
	uint64_t rank = 0;
	Record record;

	for (uint64_t i = 1; chain_next_record(&cursor, &record); i++)
	{
		uint64_t least_row = cursor_page(&cursor)->least_row;

		if (rank == 0)
			rank = search_rank(search, &record.entry);
		if (rank > search->reach_rank || rank < search->scan->position.rank)
			break;
		if (!offer_tie(search, &record, rank) &&
			((least_row & ROWS_UNSORTED) == 0 ||
			 is_too_late(search, (SstreeNeighbor){rank, least_row - ROWS_UNSORTED})))
			cursor.position = cursor.end;
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			search->pool->host->check_interrupts();
	}
	return cursor.status;
}

PoolStatus
ss_search_sound(Search *search, PoolOffset offset)
{
	SstreeNeighbor neighbor;
	Record record;

	POOL_TRY(first_copy(search->pool, &offset));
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

static PoolStatus
offer_listed(Search *search, PoolOffset listed)
{
	Record record;

	if (UNLIKELY(listed & LEADS_TO_COPIES))
		return offer_copies(search, listed);
	POOL_TRY(record_read(search->pool, listed, &record));
	offer(search, &record);
	return POOL_OK;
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
		if (i % RECORDS_BETWEEN_PAUSES == 0)
			search->pool->host->check_interrupts();
		for (; asked < count && asked <= i + ahead; asked++)
			if (!(candidates[asked].least > search->reach))
				search_prefetch(search, *candidates[asked].record, size);
		if (candidates[i].least > search->reach)
			continue;
		POOL_TRY(offer_listed(search, *candidates[i].record));
	}
	return POOL_OK;
}

static int
compare_candidates(const void *left, const void *right)
{
	uint64_t a = sstree_distance_rank(((const Candidate *) left)->least);
	uint64_t b = sstree_distance_rank(((const Candidate *) right)->least);

	return (a > b) - (a < b);
}

/* If the nearest are read first, the reach falls at once and spares most of the others. */
PoolStatus
ss_search_resolve_all(Search *search)
{
	uint32_t count = drop_distant(search, search->candidates, search->candidate_count);

	if (search->projected != NULL && search->visit == NULL)
		qsort(search->candidates, count, sizeof(Candidate), compare_candidates);
	search->candidate_count = 0;
	return ss_search_resolve(search, search->candidates, count);
}

PoolStatus
ss_search_add_candidate(Search *search, Candidate candidate)
{
	if (search->candidate_count == search->candidate_capacity)
	{
		search->candidate_count = drop_distant(search, search->candidates, search->candidate_count);
		if (search->candidate_count > search->candidate_capacity / 4 * 3)
			POOL_TRY(ss_search_resolve_all(search));
	}
	__builtin_prefetch(candidate.record);
	search->candidates[search->candidate_count++] = candidate;
	return POOL_OK;
}

PoolStatus
ss_search_consider(Search *search, double least, double most, const PoolOffset *record)
{
	if (search_can_skip(search, least, most))
		return POOL_OK;
	search->gains += (least + most) / 2 <= search->reach;
	if (least > search->passed && most >= least)
		ss_search_note_ceiling(search, sstree_distance_rank(most));
	return ss_search_add_candidate(search, (Candidate){least, record});
}
