/*
 * A leaf of a projected tree.  Its codes bound a distance from below only: they assume that what
 * the points leave out of the vector and of the query is parallel.  Each stage of details replaces
 * a part of that assumption by the facts.
 *
 * Where the details leave little out, they also tell nearly how far a vector is at most.  Such
 * guesses lower the reach, so that only the vectors still within it at the end are read.  They need
 * no proof, because a round is exact up to its reach however that was chosen; a wrong one costs
 * another round.
 */
#include "index/sstree/lens.h"

/* To get a first reach, a leaf's best scores are ranked: this many for each neighbour wanted. */
#define SOUNDINGS_PER_NEIGHBOR 1.5
#define MOST_SOUNDINGS 256
#define SOUNDING_BYTES_TO_PREFETCH 512

/*
 * A first round for so few neighbours ranks only the last few of twice as many best scores.  Enough
 * lies within the farthest of those.
 */
#define MOST_ROUGHLY_SOUNDED 32
#define ROUGH_SOUNDINGS 3

/* A guess is used if it is above the lower bound by at most this share of the distance. */
#define CLOSE_GUESS_SHARE 0.15

/* Suspects that are likely to lower the reach are ranked at once, so many together. */
#define MOST_LIKELY 64

/* A removed record tells that the leaf may have too few others. */
static PoolStatus
sound_roughly(Search *search, const Lens *lens, RankHeap *best)
{
	uint64_t farthest = 0;

	for (int i = 0; i < ROUGH_SOUNDINGS && best->count > 0; i++)
	{
		PoolOffset offset = lens->arrays.records[rank_heap_pop(best).row];
		Record record;
		uint64_t rank;

		POOL_TRY(first_copy(search->pool, &offset));
		POOL_TRY(record_read(search->pool, offset, &record));
		search->read_bytes += record.entry.size;
		rank = record.removed ? UINT64_MAX : search_rank(search, &record.entry);
		farthest = rank > farthest ? rank : farthest;
	}
	if (farthest != 0)
		ss_search_lower_reach(search, farthest);
	return POOL_OK;
}

/* The guesses will count these records again, so their own distances are then forgotten. */
static PoolStatus
sound_each(Search *search, const Lens *lens, const RankHeap *best)
{
	for (uint32_t i = 0; i < best->count; i++)
		search_prefetch(search, lens->arrays.records[best->items[i].row],
						SOUNDING_BYTES_TO_PREFETCH);
	for (uint32_t i = 0; i < best->count; i++)
		POOL_TRY(ss_search_sound(search, lens->arrays.records[best->items[i].row]));
	search->ceilings.count = 0;
	return POOL_OK;
}

static PoolStatus
take_soundings(Search *search, Lens *lens, Hits *hits)
{
	uint32_t neighbors = search->found.capacity;
	bool is_rough = search->scan->position.row == 0 && neighbors <= MOST_ROUGHLY_SOUNDED;
	double wanted = is_rough ? 2 * neighbors + ROUGH_SOUNDINGS : SOUNDINGS_PER_NEIGHBOR * neighbors;
	SstreeNeighbor best[MOST_SOUNDINGS] = {0};
	RankHeap heap = {best, 0, (uint32_t) lesser(wanted, MOST_SOUNDINGS)};
	uint32_t count;

	if (neighbors == 0 || wanted > lesser(lens->count, MOST_SOUNDINGS))
		return POOL_OK;
	count = lens_scan(lens, 0, groups_of(lens->count, CODE_LANES), hits);
	for (uint32_t i = 0; i < count; i++)
	{
		float value = hits->scores[i] - sieve_bend(&lens->sieve, hits->positions[i]);

		rank_heap_keep_least(&heap,
							 (SstreeNeighbor){sstree_distance_rank(value), hits->positions[i]});
	}
	if (is_rough)
		POOL_TRY(sound_roughly(search, lens, &heap));
	if (search->reach == INFINITY)
		POOL_TRY(sound_each(search, lens, &heap));
	ss_lens_aim(search, lens);
	return POOL_OK;
}

/* The surplus is by how much a suspect's unread part could exceed its need. */
static double
distance_at(const Search *search, const Visit *visit, double surplus, double length)
{
	if (search->metric == SSTREE_EUCLIDEAN)
		return sqrt(
			greater(round_down(visit->reach * visit->reach) - 2 * search->length * surplus, 0));
	if (search->metric == SSTREE_COSINE)
		return visit->reach - surplus / length;
	return visit->reach - search->length * surplus;
}

static double
least_distance(const Search *search, const Visit *visit, double surplus)
{
	double least = distance_at(search, visit, surplus, visit->shortest);

	return least - search_tolerance(search, least, visit->longest);
}

/*
 * Notes a ceiling for a suspect that has passed all stages, if we can make a close guess.  Its
 * bound took every rounding and its unread part to be in its favour; the guess takes them to be
 * against it.
 */
static bool
guess_ceiling(Search *search, const Suspect *suspect, double surplus, double least)
{
	const ProjectedQuery *query = search->projected;
	const Visit *visit = &query->visits[suspect->visit];
	const QueryStage *stage = &query->stages[search->spaces[1].stages - 1];
	double favour = visit->spare + suspect->detail->rest * stage->rest;
	double scale = least;
	double most;

	for (const Detail *detail = suspect->detail;; detail -= suspect->stride, stage--)
	{
		favour += detail->step * stage->allowance;
		if (stage == query->stages)
			break;
	}
	surplus -= 2 * favour;
	most = distance_at(search, visit, surplus, surplus > 0 ? visit->longest : visit->shortest);
	most += search_tolerance(search, most, visit->longest);
	if (search->metric == SSTREE_NEGATIVE_PRODUCT)
		scale += search->length * visit->longest;
	if (!(least > search->passed && most >= least && most - least <= CLOSE_GUESS_SHARE * scale))
		return false;
	ss_search_note_ceiling(search, sstree_distance_rank(most));
	return true;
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
		search->gains += suspect->need <= 0;
		if (suspect->need > 0 || guess_ceiling(search, suspect, surplus, candidate.least))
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
	query->visits[visit] =
		(Visit){lens->arrays.records, lens->reach, greater(leaf->middle - leaf->half_range, 0),
				lens->longest, per_step * HALF_STEP + per_room * lens->spare};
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
