/*
 * The benchmark's workloads V1, V3 and V4, and one of the size of text embeddings: checks the
 * answers, and times PSB beside brute force.  The small sizes are for the shim, and are never
 * timed.
 */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "gpu/check/check.h"

namespace
{

struct Workload
{
	const char *name;
	uint32_t dimensions;
	bool is_clustered;
	uint32_t count;
	uint32_t small_count;
};

const Workload WORKLOADS[] = {
	{"V1", 64, true, 1000000, 4000},
	{"V3", 8, true, 1000000, 17000},
	{"V4", 128, false, 200000, 600},
	{"long vectors", 768, false, 1000000, 140},
};

/* The paper's numbers. */
constexpr uint32_t CLUSTER_COUNT = 100;
constexpr uint32_t QUERY_COUNT = 240;
constexpr uint32_t NEIGHBORS = 32;

constexpr uint32_t SMALL_CLUSTER_COUNT = 4;
constexpr uint32_t VERIFIED_QUERIES = 8;
constexpr int TIMED_PASSES = 5;

/* With few clusters, one is a large share of the leaves. */
constexpr double MOST_READ_SHARE = 0.1;
constexpr double MOST_SMALL_READ_SHARE = 0.9;

double
milliseconds()
{
	timespec now = {};

	clock_gettime(CLOCK_MONOTONIC, &now);
	return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

Vectors
draw_vectors(const Workload &workload, const Clusters &clusters, uint32_t count)
{
	Vectors vectors({GPU_EUCLIDEAN, workload.dimensions, sizeof(float), false});

	vectors.reserve(count);
	while (vectors.count() < count)
	{
		if (workload.is_clustered)
			clusters.draw(vectors);
		else
			vectors.append(uniform());
	}
	return vectors;
}

/* Prints the best of several passes over all queries, and returns its time for one query. */
double
time_searches(const char *name, Searches &searches, size_t at_once, const GpuDevice &device)
{
	double best = INFINITY;

	for (int pass = 0; pass < TIMED_PASSES; pass++)
	{
		double start = milliseconds();

		searches.tally = {};
		for (size_t first = 0; first < searches.queries.size(); first += at_once)
			searches.run(first, at_once);
		best = fmin(best, milliseconds() - start);
	}

	double bandwidth = static_cast<double>(searches.tally.bytes_read) / best * 1e3;
	double for_one = best / static_cast<double>(searches.queries.size());

	printf("#     %-20s %8.4f ms a query, reading %.0f GB/s", name, for_one, bandwidth / 1e9);
	if (device.peak_bandwidth > 0)
		printf(", %.0f%% of the peak",
			   100 * bandwidth / static_cast<double>(device.peak_bandwidth));
	printf("\n");
	return for_one;
}

void
print_times(Searches &psb, Searches &brute_force, Searches &chosen, const GpuDevice &device)
{
	for (size_t at_once : {size_t{1}, psb.queries.size()})
	{
		printf("#   %zu at once:\n", at_once);

		double by_psb = time_searches("PSB", psb, at_once, device);
		double by_brute_force = time_searches("brute force", brute_force, at_once, device);

		time_searches("the library's choice", chosen, at_once, device);
		printf("#     brute force takes %.2f times as long as PSB\n", by_brute_force / by_psb);
	}
}

void
check_workload(const Workload &workload, const GpuDevice &device, bool full)
{
	Clusters clusters(full ? CLUSTER_COUNT : SMALL_CLUSTER_COUNT, workload.dimensions);
	Vectors data = draw_vectors(workload, clusters, full ? workload.count : workload.small_count);
	Vectors queries = draw_vectors(workload, clusters, full ? QUERY_COUNT : VERIFIED_QUERIES / 2);
	double start = milliseconds();
	Mirrors mirrors(data, 1, GPU_DEGREE);
	double build_time = milliseconds() - start;
	Searches psb(mirrors, queries, NEIGHBORS, GPU_PSB);
	Searches brute_force(mirrors, queries, NEIGHBORS, GPU_BRUTE_FORCE);
	Searches chosen(mirrors, queries, NEIGHBORS, GPU_FASTER_KERNEL);

	for (Searches *searches : {&psb, &brute_force, &chosen})
		searches->run(0, queries.count());
	for (size_t i = 0; i < queries.count() && i < VERIFIED_QUERIES; i++)
	{
		std::vector<double> distances = exact_distances(data, queries, i);

		for (Searches *searches : {&psb, &brute_force, &chosen})
			expect(verify_answer(searches->queries[i], distances) >= NEIGHBORS * 3 / 4,
				   "an answer settles too few neighbours");
	}
	for (size_t i = 0; i < queries.count(); i++)
		expect(fabs(psb.queries[i].limit / brute_force.queries[i].limit - 1) < 1e-4,
			   "PSB and brute force disagree");
	printf("# %s, %zu x %u: PSB reads %.3f nodes for each leaf\n", workload.name, data.count(),
		   workload.dimensions, mirrors.facts.read_share);
	if (workload.is_clustered)
		expect(mirrors.facts.read_share < (full ? MOST_READ_SHARE : MOST_SMALL_READ_SHARE),
			   "the tree does not prune clustered data");
	/* With few clusters, one shared pass reads less than a search of a cluster for each query. */
	if (full || !workload.is_clustered)
		expect((workload.is_clustered ? chosen.tally.brute_force : chosen.tally.psb) == 0,
			   "the library chose the slower kernel");
	if (!full)
		return;
	printf("#   sent and built in %.0f ms; %u nearest:\n", build_time, NEIGHBORS);
	print_times(psb, brute_force, chosen, device);
}

} // namespace

int
check_workloads(const GpuDevice &device, bool full)
{
	int failures = 0;

	if (device.peak_bandwidth > 0)
		printf("# the memory's peak is %.0f GB/s\n",
			   static_cast<double>(device.peak_bandwidth) / 1e9);
	for (const Workload &workload : WORKLOADS)
	{
		GpuShape shape = {GPU_EUCLIDEAN, workload.dimensions, sizeof(float), false};

		if (full && pmaccel_gpu_library.peak_bytes(&shape, workload.count) > device.free_bytes)
			printf("ok %s # SKIP the device has too little memory\n", workload.name);
		else
			failures += !passes(workload.name, [&] { check_workload(workload, device, full); });
	}
	return failures;
}
