/*
 * A leaf of a projected tree.  Its codes bound a distance from below only: they assume that what
 * the points leave out of the vector and of the query is parallel.  Each stage of details replaces
 * a part of that assumption by the facts.
 */
#include "index/sstree/lens.h"

/* To get a first reach, a leaf's best scores are ranked: this many for each neighbour wanted. */
#define SOUNDINGS_PER_NEIGHBOR 1.5
#define MOST_SOUNDINGS 256
#define SOUNDING_BYTES_TO_PREFETCH 512

/* Suspects that are likely to lower the reach are ranked at once, so many together. */
#define MOST_LIKELY 64

static PoolStatus
take_soundings(Search *search, Lens *lens, Hits *hits)
{
	double wanted = SOUNDINGS_PER_NEIGHBOR * search->found.capacity;
	SstreeNeighbor best[MOST_SOUNDINGS] = {0};
	RankHeap heap = {best, 0, (uint32_t) lesser(wanted, MOST_SOUNDINGS)};
	uint32_t count;

	if (heap.capacity == 0 || wanted > lesser(lens->count, MOST_SOUNDINGS))
		return POOL_OK;
	count = lens_scan(lens, 0, groups_of(lens->count, CODE_LANES), hits);
	for (uint32_t i = 0; i < count; i++)
	{
		float value = hits->scores[i] - sieve_bend(&lens->sieve, hits->positions[i]);

		rank_heap_keep_least(&heap,
							 (SstreeNeighbor){sstree_distance_rank(value), hits->positions[i]});
	}
	for (uint32_t i = 0; i < heap.count; i++)
		search_prefetch(search, lens->arrays.records[best[i].row], SOUNDING_BYTES_TO_PREFETCH);
	for (uint32_t i = 0; i < heap.count; i++)
		POOL_TRY(ss_search_sound(search, lens->arrays.records[best[i].row]));
	ss_lens_aim(search, lens);
	return POOL_OK;
}

/* The surplus is by how much a suspect's unread part could exceed its need. */
static double
least_distance(const Search *search, const Visit *visit, double surplus)
{
	double least;

	if (search->metric == SSTREE_EUCLIDEAN)
		least = sqrt(
			greater(round_down(visit->reach * visit->reach) - 2 * search->length * surplus, 0));
	else if (search->metric == SSTREE_COSINE)
		least = visit->reach - surplus / visit->shortest;
	else
		least = visit->reach - search->length * surplus;
	return least - search_tolerance(search, least, visit->longest);
}

PoolStatus
ss_refine_suspects(Search *search)
{
	ProjectedQuery *query = search->projected;
	uint32_t stages = search->spaces[1].stages;
	uint32_t count = query->suspect_count;
	Candidate likely[MOST_LIKELY];
	uint32_t likely_count = 0;

	for (uint32_t stage = 0; stage < stages; stage++)
	{
		search->read_bytes += count * sizeof(Detail);
		count =
			ss_kernels->refine(query->suspects, count, &query->stages[stage], stage + 1 == stages);
	}
	query->suspect_count = query->visit_count = 0;
	for (const Suspect *suspect = query->suspects; suspect < query->suspects + count; suspect++)
	{
		const Visit *visit = &query->visits[suspect->visit];
		double surplus = suspect->detail->rest * query->stages[stages - 1].rest - suspect->need;
		Candidate candidate = {least_distance(search, visit, surplus),
							   &visit->records[suspect->position]};

		/* Unread parts are mostly at right angles, and add nothing. */
		if (suspect->need > 0)
			POOL_TRY(ss_search_add_candidate(search, candidate));
		else
			likely[likely_count++] = candidate;
		if (likely_count == MOST_LIKELY)
			POOL_TRY(ss_search_resolve(search, likely, likely_count));
		likely_count %= MOST_LIKELY;
	}
	return likely_count > 0 ? ss_search_resolve(search, likely, likely_count) : POOL_OK;
}

/*
 * A hit's score leaves some room below the limit.  It needs the product of the two rests, which the
 * score assumed, less that room.
 */
static void
add_suspects(Search *search, const Leaf *leaf, const Lens *lens, const Hits *hits, uint32_t count)
{
	ProjectedQuery *query = search->projected;
	uint32_t last = lens->arrays.width - 1;
	double query_rest = query->point[last] / search->length;
	double per_step = query_rest / lens->scale;
	double per_room = 1 / (2 * lens->query_length * lens->scale);
	double base = query_rest * (leaf->origin[last] - FLOAT_MARGIN * lens->longest) -
				  per_step * HALF_STEP - per_room * lens->sieve.limit;
	LeafArrays arrays = lens->arrays;
	Suspect *suspects = query->suspects + query->suspect_count;
	uint32_t visit = query->visit_count++;

	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t position = hits->positions[i];
		int rest = code_at(&arrays, FINE_BITS, position, last);
		float value = hits->scores[i] - sieve_bend(&lens->sieve, position);

		__builtin_prefetch(arrays.details + position);
		suspects[i] =
			(Suspect){arrays.details + position, base + per_step * rest + per_room * value,
					  lens->count, position, visit};
	}
	query->suspect_count += count;
	query->visits[visit] = (Visit){lens->arrays.records, lens->reach,
								   greater(leaf->middle - leaf->half_range, 0), lens->longest};
}

PoolStatus
ss_scan_projected_leaf(Search *search, const NodeView *view)
{
	uint32_t count;
	Hits hits;
	Lens lens;

	ss_lens_fit(search, view, &lens);
	ss_lens_aim(search, &lens);
	if (search->reach == INFINITY)
		POOL_TRY(take_soundings(search, &lens, &hits));
	count = lens_scan(&lens, 0, groups_of(lens.count, CODE_LANES), &hits);
	if (count > 0)
		add_suspects(search, view->leaf, &lens, &hits, count);
	if (search->projected->suspect_count >= SUSPECTS_WORTH_REFINING || search->reach == INFINITY)
		return ss_refine_suspects(search);
	return POOL_OK;
}
