/*
 * The distances by which answers are ordered.
 */
#include <math.h>

#include "index/sstree/kernels.h"

double
sstree_float_distance(const void *a, const void *b, uint32_t dimensions)
{
	return sqrt(ss_kernels->square_distance(a, b, dimensions));
}

double
sstree_float_cosine_distance(const void *a, const void *b, uint32_t dimensions)
{
	double squares = ss_kernels->product(a, a, dimensions) * ss_kernels->product(b, b, dimensions);
	double cosine = ss_kernels->product(a, b, dimensions) / sqrt(squares);

	if (isnan(cosine))
		return NAN;
	return 1 - (cosine > 1 ? 1 : cosine < -1 ? -1 : cosine);
}

/* The subtraction turns either zero into +0. */
double
sstree_float_negative_product(const void *a, const void *b, uint32_t dimensions)
{
	return 0 - ss_kernels->product(a, b, dimensions);
}

/* The counts are exact, so these are pgvector's results to the last bit. */
static uint64_t
rank_bits(SstreeMetric metric, const uint8_t *a, const uint8_t *b, uint32_t size)
{
	BitCounts counts;

	if (a[size - 1] != b[size - 1])
		return SSTREE_RANK_MISFIT;
	counts = ss_kernels->count_bits(a, b, size - 1);
	if (metric != SSTREE_JACCARD)
		return sstree_distance_rank(counts.either - counts.both);
	return sstree_distance_rank(counts.both == 0 ? 1 : 1 - (double) counts.both / counts.either);
}

static double
distance_by(const SstreeShape *shape, SstreeMetric metric, const void *a, const void *b,
			uint32_t dimensions)
{
	if (shape->rough_distance != NULL)
		return shape->rough_distance(shape, metric, a, b, dimensions);
	if (metric == SSTREE_EUCLIDEAN || !holds_floats(shape))
		return shape->distance(a, b, dimensions);
	if (metric == SSTREE_COSINE)
		return sstree_float_cosine_distance(a, b, dimensions);
	return sstree_float_negative_product(a, b, dimensions);
}

uint64_t
sstree_rank_by(const SstreeShape *shape, SstreeMetric metric, const IndexEntry *entry,
			   const void *query, uint32_t query_size)
{
	if (entry->size == 0 || query_size == 0)
		return SSTREE_RANK_NULL;
	if (entry->size != query_size)
		return SSTREE_RANK_MISFIT;
	if (holds_bits(shape))
		return rank_bits(metric, entry->body, query, query_size);
	return sstree_distance_rank(
		distance_by(shape, metric, entry->body, query, query_size / shape->coordinate_size));
}
