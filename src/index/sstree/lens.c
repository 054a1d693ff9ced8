/*
 * From a query and a reach to a sieve.  Each margin here has its paragraph in PROOFS.md.
 */
#include "index/sstree/lens.h"

/* A query that is further from a grid, squared, would overflow a float's score. */
#define FARTHEST_SQUARE 0x1p100

/* Beyond these a reach admits every vector or none, so it is clamped to keep floats finite. */
#define LEAST_COSINE_REACH (-1.0)
#define MOST_COSINE_REACH 3.0
#define MOST_PRODUCT_REACH 2.0

static void
place_query(Search *search, const NodeView *view, double factor, Lens *lens)
{
	double code_length = view->leaf->code_length;
	double square =
		ss_kernels->shift(search->points[view->node.projected], factor, view->leaf->origin,
						  lens->scale, wide_length(lens->arrays.width), search->shifted);
	double length = sqrt(greater(square, 1));

	lens->sieve.query = search->rounded;
	lens->sieve.weight = (float) (-2 * round_direction(search->shifted, lens->arrays.width, length,
													   search->rounded));
	lens->query_square = square;
	lens->noise = (FLOAT_MARGIN * code_length + 2 * direction_blur(lens->arrays.width) * length) *
					  code_length +
				  RELATIVE_MARGIN * square;
	if (square < FARTHEST_SQUARE)
		return;
	lens->sieve.weight = 0;
	lens->query_square = 0;
	lens->noise = INFINITY;
}

void
ss_lens_fit(Search *search, const NodeView *view, Lens *lens)
{
	const Leaf *leaf = view->leaf;
	bool bends = search->metric != SSTREE_EUCLIDEAN;

	lens->arrays = leaf_arrays(leaf, view->node, view->space.width);
	lens->count = view->node.count;
	lens->scale = leaf->scale;
	lens->middle = leaf->middle * leaf->scale;
	lens->half_range = leaf->half_range * leaf->scale;
	lens->longest = leaf->middle + leaf->half_range;
	lens->query_length = bends ? lens->middle : search->length * leaf->scale;
	lens->slack = leaf->error;
	if (view->node.projected)
		lens->slack +=
			search->projected->blur * (lens->middle + lens->half_range + lens->query_length);
	lens->sieve = (Sieve){.lengths = bends ? lens->arrays.lengths : NULL};
	place_query(search, view, bends ? leaf->middle / search->length : 1, lens);
}

/* The squared radius for a length of middle + u is u^2 + slope u + constant. */
typedef struct Radius
{
	double slope;
	double constant;
} Radius;

static Radius
cosine_radius(Lens *lens)
{
	/* An infinite reach gets the slope that orders the scores best. */
	double reach = lens->reach == INFINITY ? 0 : lens->reach;

	reach = lesser(greater(reach, LEAST_COSINE_REACH), MOST_COSINE_REACH);
	if (lens->reach != INFINITY)
		lens->reach = reach;
	return (Radius){2 * lens->middle * reach, 2 * lens->middle * lens->middle * reach};
}

static Radius
product_radius(const Search *search, Lens *lens)
{
	double most = MOST_PRODUCT_REACH * search->length * lens->longest;
	double reach = lesser(greater(lens->reach, -most), most);

	if (lens->reach != INFINITY)
		lens->reach = reach;
	return (Radius){2 * lens->middle,
					2 * lens->middle * (lens->middle + reach / search->length * lens->scale)};
}

void
ss_lens_aim(const Search *search, Lens *lens)
{
	double square; /* of the radius, less the bend */
	double bend = 0;
	double limit;

	lens->reach = search->reach + search_tolerance(search, search->reach, lens->longest);
	if (search->metric == SSTREE_EUCLIDEAN)
	{
		lens->reach = greater(lens->reach, 0);
		square = lens->reach * lens->scale * (lens->reach * lens->scale);
	}
	else
	{
		Radius radius =
			search->metric == SSTREE_COSINE ? cosine_radius(lens) : product_radius(search, lens);

		lens->sieve.slope = (float) radius.slope;
		bend = lens->half_range * (lens->half_range + fabs(radius.slope));
		square =
			radius.constant + FLOAT_MARGIN * bend + RELATIVE_MARGIN * lens->middle * lens->middle;
	}
	limit = square + lens->slack * (2 * sqrt(greater(square + bend, 0)) + lens->slack);
	lens->spare = limit - square + lens->noise;
	limit += RELATIVE_MARGIN * fabs(limit) + lens->noise - lens->query_square;
	lens->sieve.limit =
		lens->reach == INFINITY ? INFINITY : (float) (limit + FLOAT_MARGIN * fabs(limit));
}
