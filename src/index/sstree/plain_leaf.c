/*
 * A leaf of a plain tree.  Its codes bound a distance from both sides, so a round reads no vector
 * until it has seen all leaves.
 */
#include "index/sstree/lens.h"

/* Until there is a reach, every code is a hit, so scan only this many groups at a time. */
#define FIRST_GROUPS 4

typedef struct Interval
{
	double least;
	double most;
} Interval;

/* With q as long as the middle m, and x of length m + u:  |x - q|^2 = u^2 + 2 m (m + u) D. */
static Interval
bound_cosine(const Lens *lens, Interval square, double u)
{
	double wobble = FLOAT_MARGIN * lens->half_range + RELATIVE_MARGIN * lens->middle;
	double shortest = lens->middle + u - wobble;

	return (Interval){
		greater(square.least - u * u, 0) / (2 * lens->middle * (lens->middle + u + wobble)),
		shortest > 0 ? (square.most - u * u) / (2 * lens->middle * shortest) : INFINITY};
}

/* Likewise |x - q|^2 = (m + u)^2 + m^2 - 2 x.q */
static Interval
bound_product(const Search *search, const Lens *lens, Interval square, double u)
{
	double lengths = (lens->middle + u) * (lens->middle + u) + lens->middle * lens->middle;
	double margin = FLOAT_MARGIN * lens->half_range * lens->middle;
	double factor = search->length / (2 * lens->middle * lens->scale);

	return (Interval){(square.least - lengths - margin) * factor,
					  (square.most - lengths + margin) * factor};
}

/* The true distance of the vector that has this score. */
static Interval
bound_hit(const Search *search, const Lens *lens, uint32_t position, float score)
{
	double square = lens->query_square + score;
	Interval steps = {greater(round_down(sqrt(greater(square - lens->noise, 0))) - lens->slack, 0),
					  round_up(sqrt(square + lens->noise) + lens->slack)};
	double margin;

	if (search->metric == SSTREE_EUCLIDEAN)
		return (Interval){steps.least / lens->scale, steps.most / lens->scale};
	margin = FLOAT_MARGIN * lens->half_range * lens->half_range +
			 RELATIVE_MARGIN * lens->middle * lens->middle;
	steps = (Interval){steps.least * steps.least - margin, steps.most * steps.most + margin};
	if (search->metric == SSTREE_COSINE)
		return bound_cosine(lens, steps, lens->arrays.lengths[position]);
	return bound_product(search, lens, steps, lens->arrays.lengths[position]);
}

static PoolStatus
consider_hit(Search *search, const Lens *lens, uint32_t position, float score)
{
	Interval distance = bound_hit(search, lens, position, score);
	double least = distance.least - search_tolerance(search, distance.least, lens->longest);
	double most = distance.most + search_tolerance(search, distance.most, lens->longest);

	return ss_search_consider(search, least, most, &lens->arrays.records[position]);
}

static PoolStatus
scan_groups(Search *search, Lens *lens, uint32_t from, uint32_t to)
{
	Hits hits;
	uint32_t count = lens_scan(lens, from, to, &hits);

	for (uint32_t i = 0; i < count; i++)
	{
		double reach = search->reach;

		if (hits.scores[i] - sieve_bend(&lens->sieve, hits.positions[i]) > lens->sieve.limit)
			continue;
		POOL_TRY(consider_hit(search, lens, hits.positions[i], hits.scores[i]));
		if (search->reach != reach)
			ss_lens_aim(search, lens);
	}
	return POOL_OK;
}

PoolStatus
ss_scan_plain_leaf(Search *search, const NodeView *view)
{
	uint32_t groups = groups_of(view->node.count, CODE_LANES);
	uint32_t first = search->reach == INFINITY && groups > FIRST_GROUPS ? FIRST_GROUPS : 0;
	Lens lens;

	ss_lens_fit(search, view, &lens);
	ss_lens_aim(search, &lens);
	if (first > 0)
		POOL_TRY(scan_groups(search, &lens, 0, first));
	return scan_groups(search, &lens, first, groups);
}
