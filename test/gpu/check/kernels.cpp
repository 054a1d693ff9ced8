/*
 * Builds trees over awkward data, and holds both kernels' answers against the CPU's.
 */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "gpu/check/check.h"

namespace
{

enum class Data
{
	CLUSTERED,
	UNIFORM,
	GRID,    /* ties, duplicates and zero vectors */
	HUDDLED, /* a few rounding errors apart, far from the origin */
	EXTREME, /* of every magnitude that the type has */
	IDENTICAL
};

struct Case
{
	const char *name;
	Data data;
	uint32_t count;
	uint32_t dimensions;
	uint32_t wanted;
	uint32_t fanout;
	uint32_t mirrors;
};

const Case CASES[] = {
	{"one vector", Data::UNIFORM, 1, 3, 1, GPU_DEGREE, 1},
	{"fewer vectors than wanted", Data::UNIFORM, 20, 2, 32, GPU_DEGREE, 2},
	{"one full leaf", Data::UNIFORM, GPU_DEGREE, 5, 8, GPU_DEGREE, 1},
	{"a leaf and one more", Data::UNIFORM, GPU_DEGREE + 1, 5, 8, 2, 1},
	{"a deep tree", Data::CLUSTERED, 2200, 3, 10, 2, 1},
	{"a tree that PSB cuts into slices", Data::UNIFORM, 4000, 6, 150, 3, 1},
	{"ties in several slices", Data::GRID, 3000, 5, 40, 4, 1},
	{"several mirrors", Data::CLUSTERED, 1500, 7, 32, 3, 3},
	{"the most candidates", Data::UNIFORM, 1100, 4, GPU_MAX_CANDIDATES, 4, 1},
	{"more dimensions than threads", Data::CLUSTERED, 140, 131, 16, GPU_DEGREE, 1},
	{"dimensions for a long step and a short one", Data::CLUSTERED, 300, 21, 16, 2, 1},
	{"the most dimensions", Data::UNIFORM, 3, GPU_MAX_DIMENSIONS, GPU_MAX_CANDIDATES, 2, 1},
	{"ties and zero vectors", Data::GRID, 900, 3, 40, 3, 1},
	{"vectors a rounding error apart", Data::HUDDLED, 700, 3, 24, 2, 1},
	{"huge and tiny vectors", Data::EXTREME, 700, 2, 24, 2, 1},
	{"identical vectors", Data::IDENTICAL, 300, 2, 5, 2, 1},
};

struct Variant
{
	const char *name;
	GpuShape shape;
};

const Variant VARIANTS[] = {
	{"Euclidean", {GPU_EUCLIDEAN, 0, sizeof(float), false}},
	{"cosine", {GPU_COSINE, 0, sizeof(float), false}},
	{"inner product", {GPU_NEGATIVE_INNER_PRODUCT, 0, sizeof(float), false}},
	{"Euclidean, of doubles", {GPU_EUCLIDEAN, 0, sizeof(double), false}},
};

constexpr uint32_t CLUSTER_COUNT = 6;
constexpr int ROUNDS = 2;

double
draw_coordinate(Data data, const GpuShape &shape, int exponent)
{
	switch (data)
	{
		case Data::GRID:
			return floor(uniform() * 7) - 3;
		case Data::HUDDLED:
			return 1000 + floor(uniform() * 12) *
							  (shape.coordinate_size == sizeof(float) ? 0x1p-14 : 0x1p-16);
		case Data::EXTREME:
			return ldexp(uniform() * 2 - 1, exponent);
		case Data::IDENTICAL:
			return 0.1;
		default:
			return uniform() * 2 - 1;
	}
}

Vectors
draw_vectors(Data data, const GpuShape &shape, const Clusters &clusters, uint32_t count)
{
	int exponents = shape.coordinate_size == sizeof(float) ? FLT_MAX_EXP : 200;
	Vectors vectors(shape);

	while (vectors.count() < count)
	{
		int exponent = static_cast<int>(uniform() * (2 * exponents + 20)) - exponents - 20;

		if (data == Data::CLUSTERED)
			clusters.draw(vectors);
		else
			for (uint32_t i = 0; i < shape.dimensions; i++)
				vectors.append(draw_coordinate(data, shape, exponent));
	}
	return vectors;
}

/* A limit of minus infinity is always exact, so for tame data the answers must also be of use. */
void
expect_useful(const Case &test, const GpuQuery &query, size_t settled)
{
	if (test.data != Data::CLUSTERED && test.data != Data::UNIFORM)
		return;
	if (query.candidate_count < query.wanted)
		expect(query.limit == INFINITY, "a search that ran out of vectors has a limit");
	else if (query.wanted > 1)
		expect(settled > 0, "an answer settles no neighbour");
}

/* Each round but the first resumes at the limit of the one before. */
void
check_case(const Case &test, const GpuShape &shape, uint32_t query_count)
{
	Clusters clusters(CLUSTER_COUNT, shape.dimensions);
	Vectors data = draw_vectors(test.data, shape, clusters, test.count);
	Vectors queries = draw_vectors(test.data, shape, clusters, query_count);
	Mirrors mirrors(data, test.mirrors, test.fanout);

	for (GpuKernel kernel : {GPU_PSB, GPU_BRUTE_FORCE})
	{
		Searches searches(mirrors, queries, test.wanted, kernel);

		for (int round = 0; round < ROUNDS; round++)
		{
			searches.run(0, queries.count());
			for (size_t i = 0; i < queries.count(); i++)
			{
				GpuQuery &query = searches.queries[i];
				size_t settled = verify_answer(query, exact_distances(data, queries, i));

				if (!shape.single_precision)
					expect_useful(test, query, settled);
				if (isfinite(query.limit))
					query.passed = query.limit;
			}
		}
		expect((kernel == GPU_PSB ? searches.tally.brute_force : searches.tally.psb) == 0,
			   "the wrong kernel ran");
	}
}

/*
 * One call, as the worker makes for several sessions: its queries differ in their mirrors,
 * distance, dimensions, kernel, number of candidates and position.  There are enough to fill
 * several passes.
 */
void
check_mixed_call()
{
	constexpr uint32_t QUERIES = 24;
	constexpr uint32_t WANTED[] = {1, 7, 40, 7, 300};
	constexpr GpuKernel KERNELS[] = {GPU_BRUTE_FORCE, GPU_BRUTE_FORCE, GPU_FASTER_KERNEL, GPU_PSB};
	const GpuShape shapes[] = {{GPU_EUCLIDEAN, 3, sizeof(float), false},
							   {GPU_NEGATIVE_INNER_PRODUCT, 6, sizeof(float), false}};
	Clusters unused(1, 1);
	Vectors data[] = {draw_vectors(Data::UNIFORM, shapes[0], unused, 2200),
					  draw_vectors(Data::UNIFORM, shapes[1], unused, 2)};
	Vectors queries[] = {draw_vectors(Data::UNIFORM, shapes[0], unused, QUERIES),
						 draw_vectors(Data::UNIFORM, shapes[1], unused, QUERIES)};
	/* The first of the three mirrors is empty. */
	Mirrors mirrors[] = {{data[0], 2, 3}, {data[1], 3, 2}};
	Searches searches[] = {{mirrors[0], queries[0], GPU_MAX_CANDIDATES, GPU_PSB},
						   {mirrors[1], queries[1], GPU_MAX_CANDIDATES, GPU_PSB}};
	std::vector<GpuQuery> call;
	GpuTally tally = {};

	for (uint32_t i = 0; i < 2 * QUERIES; i++)
	{
		call.push_back(searches[i % 2].queries[i / 2]);
		call[i].wanted = WANTED[i / 2 % std::size(WANTED)];
		call[i].kernel = KERNELS[i / 2 % std::size(KERNELS)];
		call[i].passed = i % 3 == 0 ? uniform() / 2 : -INFINITY;
	}
	expect_ok(pmaccel_gpu_library.search(call.data(), call.size(), &tally));
	for (uint32_t i = 0; i < call.size(); i++)
	{
		size_t settled =
			verify_answer(call[i], exact_distances(data[i % 2], queries[i % 2], i / 2));

		expect(i % 2 == 0 ? settled >= call[i].wanted / 2
						  : call[i].wanted == 1 || call[i].limit == INFINITY,
			   "an answer settles too few neighbours");
	}
}

/* Margins for a caller in single precision matter where rounding does. */
bool
suits_single_precision(const Case &test, const GpuShape &shape)
{
	return shape.coordinate_size == sizeof(float) &&
		   (test.data == Data::HUDDLED || test.data == Data::EXTREME);
}

} // namespace

int
check_kernels(bool full)
{
	uint32_t query_count = full ? 64 : 2;
	int failures = 0;

	for (const Case &test : CASES)
		for (const Variant &variant : VARIANTS)
		{
			GpuShape shape = variant.shape;
			char name[128];

			(void) snprintf(name, sizeof(name), "%s: %s", test.name, variant.name);
			shape.dimensions = test.dimensions;
			failures += !passes(name,
								[&]
								{
									check_case(test, shape, query_count);
									shape.single_precision = true;
									if (suits_single_precision(test, shape))
										check_case(test, shape, query_count);
								});
		}
	return failures + !passes("a call with queries of every kind", check_mixed_call);
}
