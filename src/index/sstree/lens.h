/*
 * The query as one leaf sees it.  Lengths here are in steps of the leaf's grid.
 *
 * Under every metric, a vector is in reach if it is within a Euclidean radius of the query, where
 * the squared radius is a quadratic in the vector's length.  For cosine and inner product the query
 * is first scaled to the leaf's middle length, which changes no order.
 */
#ifndef PMACCEL_SSTREE_LENS_H
#define PMACCEL_SSTREE_LENS_H

#include "index/sstree/search.h"

typedef struct Lens
{
	LeafArrays arrays;
	uint32_t count;
	double scale;
	double middle;
	double half_range;
	double longest; /* of the leaf's vectors; not in steps */

	double query_length;
	double query_square; /* from the origin; plus a score, a code's squared distance */
	double noise;        /* what rounding can do to that sum */
	double slack;        /* what codes and blur can do to a distance */

	Sieve sieve;
	double reach; /* the true distance that the sieve lets through */
	double spare; /* what the sieve's limit has been raised by, for slack and noise */
} Lens;

/* The sieve is still to be aimed. */
extern void ss_lens_fit(Search *search, const NodeView *view, Lens *lens);

/* Makes the sieve stop only vectors that lie beyond the search's reach. */
extern void ss_lens_aim(const Search *search, Lens *lens);

/* Scans some groups, and gives the number of hits. */
static inline uint32_t
lens_scan(const Lens *lens, uint32_t from, uint32_t to, Hits *hits)
{
	uint32_t count = ss_kernels->scan_codes(&lens->arrays, from, to, &lens->sieve, hits);

	while (count > 0 && hits->positions[count - 1] >= lens->count)
		count--;
	return count;
}

#endif
