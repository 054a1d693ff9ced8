/*
 * Data, calls of the library, and the oracle.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gpu/check/check.h"

constexpr double CLUSTER_SPACE = 10000;
constexpr double CLUSTER_SIGMA = 160;

static uint64_t seed;
static uint64_t random_state;

bool
report(const char *name, const char *mismatch)
{
	if (mismatch != nullptr)
		printf("# %s\n# PMACCEL_SEED=%" PRIu64 "\nnot ", mismatch, seed);
	printf("ok %s\n", name);
	(void) fflush(stdout);
	return mismatch == nullptr;
}

void
expect(bool condition, const char *what)
{
	if (!condition)
		throw Mismatch{what};
}

void
expect_ok(GpuStatus status)
{
	expect(status == GPU_OK, pmaccel_gpu_library.fault());
}

uint64_t
choose_seed()
{
	const char *given = getenv("PMACCEL_SEED");

	seed = given != nullptr ? strtoull(given, nullptr, 10) : time(nullptr);
	random_state = seed;
	return seed;
}

double
uniform()
{
	random_state = random_state * 6364136223846793005U + 1442695040888963407U;
	return static_cast<double>(random_state >> 11) * 0x1p-53;
}

double
gaussian()
{
	double radius = sqrt(-2 * log(1 - uniform()));

	return radius * cos(2 * M_PI * uniform());
}

void
Vectors::append(double coordinate)
{
	bytes.resize(bytes.size() + shape.coordinate_size);
	if (shape.coordinate_size == sizeof(double))
		memcpy(&bytes[bytes.size() - sizeof(double)], &coordinate, sizeof(double));
	else
	{
		auto narrow = static_cast<float>(coordinate);

		memcpy(&bytes[bytes.size() - sizeof(float)], &narrow, sizeof(float));
	}
}

double
Vectors::coordinate(size_t vector, uint32_t dimension) const
{
	if (shape.coordinate_size == sizeof(double))
		return static_cast<const double *>((*this)[vector])[dimension];
	return static_cast<const float *>((*this)[vector])[dimension];
}

Clusters::Clusters(uint32_t count, uint32_t dimensions) : centres(size_t{count} * dimensions)
{
	for (double &coordinate : centres)
		coordinate = CLUSTER_SPACE * uniform();
}

void
Clusters::draw(Vectors &vectors) const
{
	uint32_t dimensions = vectors.shape.dimensions;
	size_t cluster = static_cast<size_t>(uniform() * centres.size()) / dimensions;

	for (uint32_t i = 0; i < dimensions; i++)
		vectors.append(centres[cluster * dimensions + i] + CLUSTER_SIGMA * gaussian());
}

Mirrors::Mirrors(const Vectors &vectors, uint32_t count, uint32_t fanout) : mirrors(count)
{
	for (uint32_t i = 0; i < count; i++)
	{
		size_t first = vectors.count() * i / count;
		size_t end = vectors.count() * (i + 1) / count;

		/* With room to spare, as after VACUUM. */
		expect_ok(pmaccel_gpu_library.mirror_begin(&vectors.shape, end - first + i * GPU_DEGREE,
												   &mirrors[i]));
		for (size_t vector = first; vector < end; vector++)
			expect_ok(pmaccel_gpu_library.mirror_add(mirrors[i], vector, vectors[vector]));
		expect_ok(pmaccel_gpu_library.mirror_finish(mirrors[i], fanout, &facts));
		expect(facts.vectors == end - first, "a mirror has the wrong number of vectors");
	}
}

Mirrors::~Mirrors()
{
	for (GpuMirror *mirror : mirrors)
		pmaccel_gpu_library.mirror_drop(mirror);
}

Searches::Searches(const Mirrors &mirrors, const Vectors &vectors, uint32_t wanted,
				   GpuKernel kernel)
	: candidates(vectors.count() * wanted)
{
	for (size_t i = 0; i < vectors.count(); i++)
		queries.push_back({mirrors.mirrors.data(), static_cast<uint32_t>(mirrors.mirrors.size()),
						   kernel, vectors[i], -INFINITY, wanted, &candidates[i * wanted], 0, 0});
}

void
Searches::run(size_t first, size_t count)
{
	expect_ok(pmaccel_gpu_library.search(&queries[first], count, &tally));
}

template <typename Number>
static double
distance(const Vectors &data, size_t vector, const Vectors &queries, size_t query)
{
	Number differences = 0;
	Number product = 0;
	Number a_square = 0;
	Number b_square = 0;

	for (uint32_t i = 0; i < data.shape.dimensions; i++)
	{
		auto a = static_cast<Number>(data.coordinate(vector, i));
		auto b = static_cast<Number>(queries.coordinate(query, i));

		differences += (a - b) * (a - b);
		product += a * b;
		a_square += a * a;
		b_square += b * b;
	}
	if (data.shape.metric == GPU_EUCLIDEAN)
		return sqrt(double{differences});
	if (data.shape.metric == GPU_COSINE)
		return 1 - product / sqrt(double{a_square} * b_square);
	return -product;
}

std::vector<double>
exact_distances(const Vectors &data, const Vectors &queries, size_t query)
{
	std::vector<double> distances(data.count());

	for (size_t i = 0; i < data.count(); i++)
		distances[i] = data.shape.single_precision ? distance<float>(data, i, queries, query)
												   : distance<double>(data, i, queries, query);
	return distances;
}

size_t
verify_answer(const GpuQuery &query, const std::vector<double> &distances)
{
	std::vector<char> is_candidate(distances.size());
	size_t settled = 0;

	expect(query.candidate_count <= query.wanted, "there are too many candidates");
	expect(!isnan(query.limit), "a limit is NaN");
	for (uint32_t i = 0; i < query.candidate_count; i++)
	{
		expect(query.candidates[i] < distances.size(), "a candidate is no vector");
		expect(is_candidate[query.candidates[i]]++ == 0, "a candidate came twice");
	}
	for (size_t i = 0; i < distances.size(); i++)
		if (distances[i] >= query.passed && distances[i] < query.limit)
		{
			expect(is_candidate[i] != 0, "a neighbour within the limit was missed");
			settled++;
		}
	return settled;
}
