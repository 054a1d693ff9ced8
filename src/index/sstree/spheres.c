/*
 * What the spheres of an inner node say about the distances below it.
 */
#include "index/sstree/search.h"

/* Blur moves a direction by at most twice its share, and there are two directions. */
#define BLURS_OF_A_PAIR 4

static void
bound_distances(const Search *search, const NodeView *view, double blur, ChildBounds *bounds)
{
	for (uint32_t i = 0; i < view->node.count; i++)
	{
		double centre = sqrt(bounds->centre[i]);
		double least = round_down(centre) - view->inner->radii[i];
		double most = round_up(centre) + view->inner->radii[i];

		least -= blur * (2 * search->length + fabs(least));
		bounds->centre[i] = centre;
		bounds->least[i] = least - search_tolerance(search, least, 0);
		bounds->most[i] = view->node.projected || search->metric == SSTREE_TAXICAB
							  ? INFINITY
							  : most + search_tolerance(search, most, 0);
	}
}

/* From the query's product with the centre.  Negative inside the sphere, to order the children. */
static double
least_cosine_distance(const Search *search, const InnerNode *node, uint32_t child, double product,
					  double blur)
{
	/* A projected query is a little shorter or longer than the query itself. */
	double cosine = product / (search->length * node->centre_lengths[child]);
	double chord =
		sqrt(greater(2 - 2 * cosine * (1 + copysign(2 * blur, cosine)) - RELATIVE_MARGIN, 0));
	double gap = chord - node->spreads[child] - BLURS_OF_A_PAIR * blur;

	return gap * fabs(gap) / 2;
}

static void
bound_angles(const Search *search, const NodeView *view, double blur, ChildBounds *bounds)
{
	const InnerNode *node = view->inner;

	for (uint32_t i = 0; i < view->node.count; i++)
	{
		double product = bounds->centre[i];
		double longest = node->longest[i] * (1 + 2 * blur);
		double least = least_cosine_distance(search, node, i, product, blur);

		if (search->metric == SSTREE_NEGATIVE_PRODUCT)
		{
			double reach = node->radii[i] + RELATIVE_MARGIN * node->centre_lengths[i] +
						   BLURS_OF_A_PAIR * blur * (longest + node->radii[i]);

			least = greater(-product - search->length * reach,
							-search->length * longest * greater(1 - greater(least, 0), 0));
		}
		bounds->least[i] = least - search_tolerance(search, least, longest);
		bounds->centre[i] = search->metric == SSTREE_COSINE
								? 1 - product / (search->length * node->centre_lengths[i])
								: -product;
		bounds->most[i] = INFINITY;
	}
}

void
ss_search_bound_children(const Search *search, const NodeView *view, ChildBounds *bounds)
{
	bool by_distance = measures_gaps(search->metric);
	double blur = view->node.projected ? search->projected->blur : 0;

	(by_distance ? ss_kernels->centre_squares : ss_kernels->centre_products)(
		view->inner->centres, groups_of(view->node.count, CENTRE_LANES),
		search->points[view->node.projected], view->space.width, bounds->centre);
	(by_distance ? bound_distances : bound_angles)(search, view, blur, bounds);
}
