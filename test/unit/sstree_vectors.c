#include "sstree_vectors.h"

#include <math.h>

#define CLUSTERS 12
#define NULL_ODDS 23
#define SEARCH_ROUND 64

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
	static const int exponents[] = {-149, -145, -126, -70, 0, 64, 126, 127};

	return ldexp(fraction(row, which), exponents[noise(row, UINT32_MAX) % LENGTH(exponents)]);
}

static double
corner(RowId row, uint32_t which)
{
	return (row % 3 == 0 ? 1e4 : 0) + (fraction(row, which) < (row % 2 ? 0.99 : -0.99) ? 1 : -1);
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

const VectorForm clustered_form = {
	{sizeof(float), sstree_float_distance, memory_limit, NULL}, 29, clustered};
const VectorForm lattice_form = {
	{sizeof(float), sstree_float_distance, memory_limit, NULL}, 3, lattice};
const VectorForm extreme_form = {
	{sizeof(float), sstree_float_distance, memory_limit, NULL}, 2, extreme};
const VectorForm long_form = {
	{sizeof(float), sstree_float_distance, memory_limit, NULL}, 1023, corner};
const VectorForm point_form = {{sizeof(double), point_distance, memory_limit, NULL}, 2, any_double};

IndexEntry
vector_entry(const void *form, RowId row, uint64_t *body)
{
	const VectorForm *vectors = form;
	uint32_t width = vectors->shape.coordinate_size;

	if (noise(row, UINT64_MAX) % NULL_ODDS == 0)
		return (IndexEntry){.row = row};
	for (uint32_t i = 0; i < vectors->dimensions; i++)
	{
		double wide = vectors->coordinate(row, i);

		if (width == sizeof(double))
			((double *) body)[i] = wide;
		else
			((float *) body)[i] = (float) wide;
	}
	return (IndexEntry){.row = row, .size = vectors->dimensions * width, .body = body};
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
	uint64_t own_rank = sstree_rank(index->shape, entry, entry->body, entry->size);
	SstreeScan scan = {.query = entry->body,
					   .query_size = entry->size,
					   .traversal = entry->row % 2 ? SSTREE_PSB : SSTREE_NEAREST_FIRST};
	SstreeNeighbor neighbors[SEARCH_ROUND];

	*found = false;
	for (uint32_t wanted = 1; !scan.finished && scan.position.rank <= own_rank;
		 wanted = SEARCH_ROUND)
	{
		uint32_t count;

		POOL_TRY(sstree_search(index, &scan, wanted, neighbors, &count));
		for (uint32_t i = 0; i < count; i++)
			*found |= neighbors[i].row == entry->row;
	}
	return POOL_OK;
}
