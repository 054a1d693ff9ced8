/*
 * Holds the search to the counts that decide its speed on a GPU: the blocks of a launch, the bytes
 * that kernels load, the bytes that come back, and how often the host waits.  The shim does the
 * counting, so this runs only there.  Prints TAP.
 */
#include <stdio.h>

#include "gpu/check/check.h"
#include "gpu/cuda/mirror.h"
#include "gpu/cuda/plan.h"
#include "simt.h"

using simt::counts;

constexpr int H100_PROCESSORS = 132;
constexpr uint32_t NEIGHBORS = 32;

static void
open_device(int processors)
{
	GpuDevice device = {};

	simt::processors = processors;
	expect_ok(pmaccel_gpu_library.open([] {}, &device));
}

static Vectors
draw_uniform(uint32_t count, uint32_t dimensions)
{
	Vectors vectors({GPU_EUCLIDEAN, dimensions, sizeof(float), false});

	while (vectors.count() < count)
		vectors.append(uniform());
	return vectors;
}

static Vectors
draw_clustered(const Clusters &clusters, uint32_t count, uint32_t dimensions)
{
	Vectors vectors({GPU_EUCLIDEAN, dimensions, sizeof(float), false});

	while (vectors.count() < count)
		clusters.draw(vectors);
	return vectors;
}

/* Runs all the queries in one call, with the counts cleared, and checks their answers. */
static void
run_counted(Searches &searches, const Vectors &data, const Vectors &queries)
{
	counts = {};
	searches.tally = {};
	searches.run(0, queries.count());
	for (size_t i = 0; i < queries.count(); i++)
		expect(verify_answer(searches.queries[i], exact_distances(data, queries, i)) >=
				   searches.queries[i].wanted * 3 / 4,
			   "an answer settles too few neighbours");
}

/* The merge has a block for each query. */
static unsigned
search_blocks(const Vectors &queries)
{
	return counts.blocks - queries.count();
}

/* Its queries are too long to be staged whole, and its slices have several leaves. */
static void
a_batch_shares_each_tile()
{
	constexpr uint32_t DIMENSIONS = 134;
	constexpr uint32_t VECTORS = 16 * DEGREE;
	constexpr size_t MIRROR_BYTES = size_t{VECTORS} * DIMENSIONS * sizeof(float);

	open_device(1);

	Vectors data = draw_uniform(VECTORS, DIMENSIONS);
	Mirrors mirrors(data, 1, DEGREE);

	for (auto [query_count, passes] : {std::pair{1, 1}, {16, 1}, {17, 2}})
	{
		Vectors queries = draw_uniform(query_count, DIMENSIONS);
		Searches searches(mirrors, queries, 4, GPU_FASTER_KERNEL);

		run_counted(searches, data, queries);
		printf("# %d queries: %.2f times the mirror loaded\n", query_count,
			   static_cast<double>(counts.bytes_loaded) / MIRROR_BYTES);
		expect(searches.tally.psb == 0, "PSB was chosen for data that does not prune");
		expect(searches.tally.bytes_read == passes * MIRROR_BYTES, "the tally is not the passes'");
		/* A block also loads the description of its work, and its queries for each leaf. */
		expect(counts.bytes_loaded >= passes * MIRROR_BYTES &&
				   counts.bytes_loaded < passes * MIRROR_BYTES * 3 / 2,
			   "the kernels loaded more or less than the passes need");
	}
}

/* It has more lists than the merge has threads, and its nearest vector is in the last of them. */
static void
one_query_fills_the_device_and_gets_one_list_back()
{
	constexpr int PROCESSORS = 22;

	open_device(PROCESSORS);

	Vectors data = draw_uniform(540 * DEGREE, 1);
	Mirrors mirrors(data, 1, DEGREE);
	Vectors queries(data.shape);

	queries.append(data.coordinate(mirrors.mirrors[0]->tags.back(), 0));

	Searches searches(mirrors, queries, NEIGHBORS, GPU_BRUTE_FORCE);

	run_counted(searches, data, queries);
	run_counted(searches, data, queries);
	expect(search_blocks(queries) == PROCESSORS * unsigned(simt::resident_blocks(0)),
		   "the launch does not fill the device exactly");
	expect(counts.bytes_downloaded == (NEIGHBORS + 2) * sizeof(Key),
		   "more came back than the candidates, their limit and the bytes read");
	expect(counts.launches == 2 && counts.pinned_copies == 2 && counts.waits == 1,
		   "a search is not one copy each way, two launches and one wait");
	expect(counts.allocations == 0, "a second search allocated memory");
}

static void
psb_spreads_a_query_over_blocks()
{
	constexpr uint32_t DIMENSIONS = 12;

	open_device(4);

	Clusters clusters(3, DIMENSIONS);
	Vectors data = draw_clustered(clusters, 100 * DEGREE, DIMENSIONS);
	Vectors queries = draw_clustered(clusters, 1, DIMENSIONS);
	Vectors batch = draw_clustered(clusters, MAX_PASS_TASKS, DIMENSIONS);
	Mirrors mirrors(data, 1, DEGREE);
	Searches alone(mirrors, queries, NEIGHBORS, GPU_FASTER_KERNEL);
	Searches together(mirrors, batch, NEIGHBORS, GPU_FASTER_KERNEL);

	run_counted(alone, data, queries);
	printf("# %u blocks read %.0f nodes, where one typically reads %.0f\n", search_blocks(queries),
		   static_cast<double>(alone.tally.bytes_read) /
			   static_cast<double>(tile_bytes(DIMENSIONS)),
		   mirrors.mirrors[0]->nodes_read);
	expect(alone.tally.psb == 1, "a lone query did not choose PSB");
	expect(search_blocks(queries) >= 3, "PSB has too few blocks");
	expect(alone.tally.bytes_read < 80 * tile_bytes(DIMENSIONS), "the slices do not prune");

	GpuTally tally = {};

	plan_batches(together.queries.data(), batch.count(), tally);
	expect(tally.psb == 0, "a batch chose to read a third of the leaves for each query");
}

/* These sizes are too much to emulate, so they are only planned, for a mirror with no memory. */
struct Shape
{
	const char *name;
	uint32_t dimensions;
	uint32_t mirrors; /* that 1,000,000 vectors are divided among */
	uint32_t queries;
	uint32_t wanted;
	double read_share;
	uint32_t passes; /* over each mirror */
};

const Shape SHAPES[] = {
	{"240 queries on 1,000,000 x 768 fill an H100", 768, 1, 240, NEIGHBORS, 1, 15},
	{"so they do on 12 mirrors", 768, 12, 240, NEIGHBORS, 1, 15},
	{"so they do with the most candidates", 768, 1, 240, GPU_MAX_CANDIDATES, 1, 30},
	{"so does one query", 768, 1, 1, NEIGHBORS, 1, 1},
	{"so do 240 queries by PSB on 1,000,000 x 64", 64, 1, 240, NEIGHBORS, 0.02, 240},
};

static void
check_plan(const Shape &shape)
{
	std::vector<GpuMirror> mirrors;
	std::vector<GpuMirror *> pointers;
	GpuTally tally = {};
	size_t passes = 0;

	open_device(H100_PROCESSORS);
	mirrors.reserve(shape.mirrors);
	while (mirrors.size() < shape.mirrors)
	{
		GpuMirror &mirror =
			mirrors.emplace_back(GpuShape{GPU_COSINE, shape.dimensions, sizeof(float), true}, 0);

		mirror.tree.vectors.count = 1000000 / shape.mirrors;
		mirror.nodes_read = shape.read_share * mirror.leaf_count();
		pointers.push_back(&mirror);
	}

	std::vector<GpuQuery> queries(shape.queries, {pointers.data(), shape.mirrors, GPU_FASTER_KERNEL,
												  nullptr, 0, shape.wanted, nullptr, 0, 0});

	for (const Batch &batch : plan_batches(queries.data(), queries.size(), tally))
	{
		const LaunchPlan &launch = shape.read_share < 1 ? batch.psb : batch.brute_force;
		uint32_t room = H100_PROCESSORS * simt::resident_blocks(launch.shared_bytes);

		printf("# %u queries in %zu passes: %u blocks, of %u that fit\n", batch.count,
			   launch.passes.size(), launch.blocks, room);
		expect(launch.shared_bytes <= simt::MAX_SHARED_BYTES, "a block's memory is too large");
		expect(launch.blocks <= room && launch.blocks >= room * 9 / 10,
			   "a launch is not one full wave of blocks");
		passes += launch.passes.size();
	}
	expect(passes == size_t{shape.passes} * shape.mirrors, "the queries take other passes");
}

int
main()
{
	int failures = 0;

	/* The counts depend on the data, so the seed is never chosen anew. */
	failures += !passes("a batch shares each tile", a_batch_shares_each_tile);
	failures += !passes("one query fills the device, and gets one list back",
						one_query_fills_the_device_and_gets_one_list_back);
	failures += !passes("PSB spreads a query over blocks", psb_spreads_a_query_over_blocks);
	for (const Shape &shape : SHAPES)
		failures += !passes(shape.name, [&] { check_plan(shape); });
	return failures > 0;
}
