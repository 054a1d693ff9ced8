/*
 * A leaf of a plain tree, searched by taxicab distance.  The sum of a code's differences from the
 * query bounds that distance from both sides, as plain_leaf.c's scores do the others.
 */
#include "index/sstree/search.h"

/* Until there is a reach, every code is a hit, so scan only this many groups at a time. */
#define FIRST_GROUPS 4

/* Lengths here are in steps of the leaf's grid. */
typedef struct TaxicabQuery
{
	LeafArrays arrays;
	uint32_t count;
	double scale;
	double outside; /* from the query to the nearest point within the range of the codes */
	double slack;   /* what codes and rounding can do to a distance */
} TaxicabQuery;

/* Leaves that nearest point in search->rounded, biased as a code is. */
static TaxicabQuery
place_query(Search *search, const NodeView *view)
{
	const Leaf *leaf = view->leaf;
	uint32_t width = view->space.width;
	double bias = code_bias(view->node.code_bits);
	TaxicabQuery query = {.arrays = leaf_arrays(leaf, view->node, width),
						  .count = view->node.count,
						  .scale = leaf->scale};

	ss_kernels->shift(search->points[0], 1, leaf->origin, leaf->scale, wide_length(width),
					  search->shifted);
	for (uint32_t i = 0; i < width; i++)
	{
		double inside = lesser(greater(search->shifted[i], -bias), bias - 1);

		query.outside += fabs(search->shifted[i] - inside);
		search->shifted[i] = inside + bias;
	}
	ss_kernels->narrow(search->shifted, GAP_FRACTIONS, wide_length(width), search->rounded);
	query.slack = round_up(sqrt(width) * leaf->error) + HALF_STEP * width / GAP_FRACTIONS +
				  RELATIVE_MARGIN * query.outside;
	return query;
}

/* Written so that every code passes if a number is NaN. */
static int32_t
greatest_sum(const Search *search, const TaxicabQuery *query)
{
	double reach = search->reach + search_tolerance(search, search->reach, 0);
	double sum = (round_up(reach * query->scale) + query->slack - query->outside) * GAP_FRACTIONS;

	return sum < INT32_MAX - 1 ? (int32_t) greater(sum, -2) + 1 : INT32_MAX;
}

static PoolStatus
scan_groups(Search *search, const TaxicabQuery *query, uint32_t from, uint32_t to)
{
	GapHits hits;
	uint32_t count = ss_kernels->scan_gaps(&query->arrays, from, to, search->rounded,
										   greatest_sum(search, query), &hits);

	for (uint32_t i = 0; i < count && hits.positions[i] < query->count; i++)
	{
		double steps = query->outside + (double) hits.sums[i] / GAP_FRACTIONS;
		double least = (round_down(steps) - query->slack) / query->scale;
		double most = (round_up(steps) + query->slack) / query->scale;

		POOL_TRY(ss_search_consider(search, least - search_tolerance(search, least, 0),
									most + search_tolerance(search, most, 0),
									&query->arrays.records[hits.positions[i]]));
	}
	return POOL_OK;
}

PoolStatus
ss_scan_taxicab_leaf(Search *search, const NodeView *view)
{
	uint32_t groups = groups_of(view->node.count, CODE_LANES);
	uint32_t first = search->reach == INFINITY && groups > FIRST_GROUPS ? FIRST_GROUPS : 0;
	TaxicabQuery query = place_query(search, view);

	POOL_TRY(scan_groups(search, &query, 0, first));
	return scan_groups(search, &query, first, groups);
}
