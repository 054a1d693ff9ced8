#include "gpu/cuda/plan.h"

#include <algorithm>
#include <unordered_map>

#include "gpu/cuda/mirror.h"

/* A batch ends at either limit: one keeps the buffers small, and the other the kernels short. */
constexpr size_t BATCH_BUFFER_BYTES = size_t{8} << 20;
constexpr double BATCH_READ_BYTES = 16e9;

/*
 * A slice of brute force has this many leaves, or else this many bytes.  A shorter one spends more
 * on keeping its candidates than on reading its leaves.
 */
constexpr size_t LEAST_SLICE_LEAVES = 4;
constexpr size_t LEAST_SLICE_BYTES = size_t{64} << 10;

/*
 * Every slice of PSB descends the tree for itself, which takes about six nodes of a tree of two
 * levels.  So a slice gets at least this many of the nodes that a whole search reads.
 */
constexpr double LEAST_SLICE_NODES = 8;

/*
 * How many times cheaper we take a leaf to be for each query of a full pass than for a query alone.
 * It is less than MAX_PASS_TASKS, since the queries share the reading but not the arithmetic.
 */
constexpr uint32_t MOST_SHARING_GAIN = 8;

namespace
{

/* For each mirror, the number of the call's queries that search it. */
using Demand = std::unordered_map<const GpuMirror *, uint32_t>;

double
typical_bytes(const GpuMirror &mirror, bool by_psb)
{
	/* A mirror that is being probed has no figure for PSB yet. */
	double nodes = by_psb ? std::max(mirror.nodes_read, 1.0) : mirror.leaf_count();

	return nodes * static_cast<double>(mirror.leaf_bytes());
}

uint32_t
most_slices(const GpuMirror &mirror, bool by_psb)
{
	size_t least_leaves =
		std::clamp<size_t>(LEAST_SLICE_BYTES / mirror.leaf_bytes(), 1, LEAST_SLICE_LEAVES);
	size_t slices = by_psb ? static_cast<size_t>(mirror.nodes_read / LEAST_SLICE_NODES)
						   : mirror.leaf_count() / least_leaves;

	return std::clamp<size_t>(slices, 1, std::max(mirror.leaf_count(), 1U));
}

/* In bytes for each query.  A kernel pays for the processors that it has too few blocks for. */
double
kernel_cost(const GpuMirror &mirror, bool by_psb, uint32_t queries)
{
	uint32_t passes = by_psb ? queries : (queries + MAX_PASS_TASKS - 1) / MAX_PASS_TASKS;
	double blocks = static_cast<double>(passes) * most_slices(mirror, by_psb);
	double sharing = by_psb ? 1 : std::min(queries, MOST_SHARING_GAIN);

	return typical_bytes(mirror, by_psb) / sharing * std::max(device_processors() / blocks, 1.0);
}

/*
 * Cuts the passes into as many slices as the device can run at once, in proportion to their work.
 * Rounding down leaves no few blocks over for a second wave.  It also cuts all passes over one
 * mirror at the same leaves, so that they read a tile at about the same time, and may find it in
 * the cache.
 */
void
cut_slices(LaunchPlan &launch, bool by_psb)
{
	double total_bytes = 0;
	int per_processor = 0;

	if (launch.passes.empty())
		return;
	for (const PassPlan &pass : launch.passes)
	{
		size_t shared_bytes = launch.kernel.shared_bytes(pass.mirror->shape.dimensions,
														 pass.queries.size(), pass.most_wanted);

		launch.shared_bytes = std::max(launch.shared_bytes, shared_bytes);
		total_bytes += typical_bytes(*pass.mirror, by_psb);
	}
	check(launch.kernel.occupancy(launch.shared_bytes, &per_processor), "size a launch");
	for (PassPlan &pass : launch.passes)
	{
		double share =
			typical_bytes(*pass.mirror, by_psb) * per_processor * device_processors() / total_bytes;

		pass.slices =
			std::clamp(static_cast<uint32_t>(share), 1U, most_slices(*pass.mirror, by_psb));
		launch.blocks += pass.slices;
	}
}

/* Gathers one batch. */
class Planner
{
  public:
	Planner(GpuQuery *first, const Demand &demand)
		: demand(demand), batch{
							  first, 0, {psb_kernel(), {}, 0, 0}, {brute_force_kernel(), {}, 0, 0}}
	{
	}

	/* Adds the next query of the call, unless the batch has no room for it. */
	bool add_next(GpuTally &tally);

	Batch finish()
	{
		cut_slices(batch.psb, true);
		cut_slices(batch.brute_force, false);
		return std::move(batch);
	}

  private:
	bool chooses_psb(const GpuQuery &query, const GpuMirror &mirror) const;
	PassPlan *pass_to_join(const GpuQuery &query, const GpuMirror &mirror, bool by_psb);
	PassPlan *begin_pass(const GpuMirror &mirror, bool by_psb);
	double added_read_bytes(const GpuQuery &query);

	const Demand &demand;
	Batch batch;
	std::unordered_map<const GpuMirror *, size_t> last_passes; /* by brute force */
	size_t buffer_bytes = 0;                                   /* with one slice to a pass */
	double read_bytes = 0;
};

bool
Planner::chooses_psb(const GpuQuery &query, const GpuMirror &mirror) const
{
	if (query.kernel != GPU_FASTER_KERNEL)
		return query.kernel == GPU_PSB;

	uint32_t queries = demand.at(&mirror);

	return kernel_cost(mirror, true, queries) < kernel_cost(mirror, false, queries);
}

/* Null if the query needs a new pass. */
PassPlan *
Planner::pass_to_join(const GpuQuery &query, const GpuMirror &mirror, bool by_psb)
{
	auto last = last_passes.find(&mirror);

	if (by_psb || last == last_passes.end())
		return nullptr;

	PassPlan &pass = batch.brute_force.passes[last->second];
	size_t tasks = pass.queries.size() + 1;
	size_t keys = tasks * std::max(pass.most_wanted, query.wanted);

	return tasks <= MAX_PASS_TASKS && keys <= MAX_PASS_KEYS ? &pass : nullptr;
}

PassPlan *
Planner::begin_pass(const GpuMirror &mirror, bool by_psb)
{
	std::vector<PassPlan> &passes = (by_psb ? batch.psb : batch.brute_force).passes;

	if (!by_psb)
		last_passes[&mirror] = passes.size();
	passes.push_back({&mirror, {}, 0, 0});
	return &passes.back();
}

double
Planner::added_read_bytes(const GpuQuery &query)
{
	double bytes = 0;

	for (uint32_t i = 0; i < query.mirror_count; i++)
	{
		const GpuMirror &mirror = *query.mirrors[i];
		bool by_psb = chooses_psb(query, mirror);

		if (pass_to_join(query, mirror, by_psb) == nullptr)
			bytes += typical_bytes(mirror, by_psb);
	}
	return bytes;
}

bool
Planner::add_next(GpuTally &tally)
{
	const GpuQuery &query = batch.queries[batch.count];
	double added = added_read_bytes(query);

	/* A query that only joins passes costs no reading, however much those read. */
	if (batch.count > 0 &&
		(buffer_bytes > BATCH_BUFFER_BYTES || (added > 0 && read_bytes + added > BATCH_READ_BYTES)))
		return false;
	read_bytes += added;
	buffer_bytes += query.mirrors[0]->shape.dimensions * sizeof(float) + sizeof(Merge) +
					query.wanted * sizeof(Key);
	for (uint32_t i = 0; i < query.mirror_count; i++)
	{
		const GpuMirror &mirror = *query.mirrors[i];
		bool by_psb = chooses_psb(query, mirror);
		PassPlan *pass = pass_to_join(query, mirror, by_psb);

		(by_psb ? tally.psb : tally.brute_force)++;
		if (mirror.leaf_count() == 0)
			continue;
		if (pass == nullptr)
			pass = begin_pass(mirror, by_psb);
		pass->queries.push_back(batch.count);
		pass->most_wanted = std::max(pass->most_wanted, query.wanted);
		buffer_bytes += sizeof(Pass) + sizeof(Task) + query.wanted * sizeof(Key);
	}
	batch.count++;
	return true;
}

} // namespace

std::vector<Batch>
plan_batches(GpuQuery *queries, uint32_t count, GpuTally &tally)
{
	std::vector<Batch> batches;
	Demand demand;

	for (const GpuQuery *query = queries; query < queries + count; query++)
		for (uint32_t i = 0; i < query->mirror_count; i++)
			demand[query->mirrors[i]]++;
	for (uint32_t done = 0; done < count;)
	{
		Planner planner(queries + done, demand);

		while (done < count && planner.add_next(tally))
			done++;
		batches.push_back(planner.finish());
	}
	return batches;
}
