/*
 * Vectors and distances for sstree's tests.
 */
#include "sstree_vectors.h"

#include <math.h>

#include "index/sstree/halves.h"

#define CLUSTERS 12
#define NULL_ODDS 23
#define SEARCH_ROUND 64
#define LARGEST_HALF 65504

#define FLOAT_SHAPE(width)                                                                         \
	{                                                                                              \
		sizeof(float), sstree_float_distance, memory_limit, NULL, width, false, 0                  \
	}

size_t vector_memory_limit = 1U << 20;

static size_t
memory_limit(void)
{
	return vector_memory_limit;
}

static uint64_t
noise(uint64_t first, uint64_t second)
{
	return mix_word(mix_word(first ^ test_seed) + second);
}

/* From -1 to 1. */
static double
fraction(uint64_t first, uint64_t second)
{
	return (double) (noise(first, second) >> 11) * 0x1p-52 - 1;
}

static double
clustered(RowId row, uint32_t which)
{
	return 5000 * fraction(~(row % CLUSTERS), which) + 200 * fraction(row, which);
}

static double
lattice(RowId row, uint32_t which)
{
	return 0.1 * (double) (noise(row, which) % 7);
}

static double
extreme(RowId row, uint32_t which)
{
	static const int exponents[] = {-200, -149, -145, -126, -70, -41, -40, -39, -20, 0,
									0,    1,    20,   58,   59,  60,  64,  126, 127};

	return ldexp(fraction(row, which), exponents[noise(row, UINT32_MAX) % LENGTH(exponents)]);
}

static double
corner(RowId row, uint32_t which)
{
	return (row % 3 == 0 ? 1e4 : 0) + (fraction(row, which) < (row % 2 ? 0.99 : -0.99) ? 1 : -1);
}

static double
parallel(RowId row, uint32_t which)
{
	return (row % 2 ? 1 : -1) * (1e6 + 1e5 * which + 0.0625 * (double) (noise(row, which) % 9));
}

/* Some vectors are zero, some are copies, and some are multiples of others. */
static double
thin(RowId row, uint32_t which)
{
	RowId like = row % 10 == 0 ? row / 10 % 50 : row;
	double sum = 0.02 * fraction(like, which);

	for (uint32_t factor = 1; factor <= 4; factor++)
		sum += fraction(like, ~(uint64_t) factor) * (double) ((which * factor + which / 7) % 5) /
			   factor;
	return row % 10 == 0 ? sum * (double) (row / 10 % 3) : sum;
}

static double
any_double(RowId row, uint32_t which)
{
	static const int exponents[] = {-1070, -1022, -540, -500, 0, 0, 0, 499, 500, 501, 1020};
	uint64_t choice = noise(row, UINT32_MAX);

	if (noise(row, which) % 100 == 0)
		return choice % 2 ? INFINITY : NAN;
	return ldexp(fraction(row, which), exponents[choice % LENGTH(exponents)]);
}

static double
point_distance(const void *a, const void *b, uint32_t dimensions)
{
	const double *p = a;
	const double *q = b;

	return hypot(p[0] - q[0], p[1] - q[1]);
}

/* Decodes a half by the definition, so as not to share a fault with halves.h. */
static float
float_at(const SstreeShape *shape, const void *vector, uint32_t which)
{
	int half;
	int exponent;

	if (shape->coordinate_size != SSTREE_HALVES)
		return ((const float *) vector)[which];
	half = ((const uint16_t *) vector)[which];
	exponent = half >> 10 & 31;
	return (half >> 15 ? -0x1p-25F : 0x1p-25F) *
		   (float) ((half & 1023) + (exponent > 0 ? 1024 : 0)) *
		   (float) (1U << (exponent > 0 ? exponent : 1));
}

static double
rough_distance(const SstreeShape *shape, SstreeMetric metric, const void *left, const void *right,
			   uint32_t dimensions)
{
	float sums[5] = {0};

	for (uint32_t i = 0; i < dimensions; i++)
	{
		float a = float_at(shape, left, i);
		float b = float_at(shape, right, i);

		sums[0] += (a - b) * (a - b);
		sums[1] += a * b;
		sums[2] += a * a;
		sums[3] += b * b;
		sums[4] += fabsf(a - b);
	}
	if (metric == SSTREE_TAXICAB)
		return sums[4];
	if (metric == SSTREE_COSINE)
		return 1 - sums[1] / sqrt((double) sums[2] * sums[3]);
	return metric == SSTREE_EUCLIDEAN ? sqrt((double) sums[0]) : -sums[1];
}

const VectorForm clustered_form = {FLOAT_SHAPE(0), 29, clustered};
const VectorForm lattice_form = {FLOAT_SHAPE(0), 3, lattice};
const VectorForm extreme_form = {FLOAT_SHAPE(0), 2, extreme};
const VectorForm long_form = {FLOAT_SHAPE(0), 1023, corner};
const VectorForm parallel_form = {FLOAT_SHAPE(0), 5, parallel};
const VectorForm thin_form = {FLOAT_SHAPE(0), 131, thin};
const VectorForm short_projected_form = {FLOAT_SHAPE(4), 21, thin};
const VectorForm coarse_form = {
	{sizeof(float), sstree_float_distance, memory_limit, NULL, 0, true, 0}, 29, clustered};
const VectorForm point_form = {
	{.coordinate_size = sizeof(double), .distance = point_distance, .memory_limit = memory_limit},
	2,
	any_double};

VectorForm
projected_form(const VectorForm *form, uint32_t width)
{
	VectorForm changed = *form;

	changed.shape.forced_width = width;
	return changed;
}

VectorForm
rough_form(const VectorForm *form)
{
	VectorForm changed = *form;

	changed.shape.rough_distance = rough_distance;
	return changed;
}

VectorForm
halved_form(const VectorForm *form)
{
	VectorForm changed = rough_form(form);

	changed.shape.coordinate_size = SSTREE_HALVES;
	return changed;
}

VectorForm
signs_form(const VectorForm *form)
{
	VectorForm changed = *form;

	changed.shape.coordinate_size = SSTREE_BITS;
	return changed;
}

IndexEntry
vector_entry(const void *form, RowId row, uint64_t *body)
{
	const VectorForm *vectors = form;
	uint32_t width = vectors->shape.coordinate_size;
	uint32_t size = sstree_vector_size(&vectors->shape, vectors->dimensions);

	if (noise(row, UINT64_MAX) % NULL_ODDS == 0)
		return (IndexEntry){.row = row};
	if (width == SSTREE_BITS)
		((uint8_t *) memset(body, 0, size))[size - 1] = (size - 1) * 8 - vectors->dimensions;
	for (uint32_t i = 0; i < vectors->dimensions; i++)
	{
		double wide = vectors->coordinate(row, i);

		if (width == sizeof(double))
			((double *) body)[i] = wide;
		else if (width == SSTREE_HALVES)
			((uint16_t *) body)[i] =
				half_from_float((float) fmax(fmin(wide, LARGEST_HALF), -LARGEST_HALF));
		else if (width == SSTREE_BITS)
			((uint8_t *) body)[i / 8] |= (wide > 0) << i % 8;
		else
			((float *) body)[i] = (float) wide;
	}
	return (IndexEntry){.row = row, .size = size, .body = body};
}

PoolStatus
vector_build(PoolIndex *index, IndexEntry *entries, size_t count)
{
	SstreeBuilder *builder = sstree_build_begin(index, 0);

	for (size_t i = 0; i < count; i++)
		sstree_build_add(builder, &entries[i], true);
	return sstree_build_finish(builder);
}

PoolStatus
vector_search(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	SstreeMetric metric = entry->row / 2 % (SSTREE_NEGATIVE_PRODUCT + 1);
	uint64_t own_rank = sstree_rank_by(index->shape, metric, entry, entry->body, entry->size);
	SstreeScan scan = {.query = entry->body,
					   .query_size = entry->size,
					   .metric = metric,
					   .last_rank = entry->row % 5 == 0 ? 0 : own_rank,
					   .traversal = entry->row % 2 ? SSTREE_PSB : SSTREE_NEAREST_FIRST};
	SstreeNeighbor neighbors[SEARCH_ROUND];

	*found = false;
	for (uint32_t wanted = 1; !scan.finished && scan.position.rank <= own_rank;
		 wanted = SEARCH_ROUND)
	{
		uint32_t count;

		POOL_TRY(entry->row % 7 == 0
					 ? sstree_search_batch(index, &scan, 1, wanted, neighbors, &count)
					 : sstree_search(index, &scan, wanted, neighbors, &count));
		for (uint32_t i = 0; i < count; i++)
			*found |= neighbors[i].row == entry->row;
	}
	return POOL_OK;
}
