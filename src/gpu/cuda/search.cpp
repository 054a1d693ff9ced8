#include "gpu/cuda/search.h"

#include <string.h>

#include <algorithm>

#include "gpu/cuda/mirror.h"
#include "gpu/cuda/plan.h"

namespace
{

/* Hands out the offsets of arrays in the exchange. */
struct Layout
{
	size_t end = 0;

	template <typename Item> size_t take(size_t count)
	{
		size_t start = (end + alignof(Item) - 1) / alignof(Item) * alignof(Item);

		end = start + count * sizeof(Item);
		return start;
	}
};

/* The lists of one task, among those of its query. */
struct Source
{
	uint32_t first_list;
	const GpuMirror *mirror;
};

/* A query of the batch. */
struct Member
{
	GpuQuery *query = nullptr;
	uint32_t list_count = 0;
	std::vector<Source> sources;
	Task task = {}; /* but for the lists, it is the same for all mirrors */
	uint32_t lists_assigned = 0;

	/* Offsets. */
	size_t vector = 0;
	size_t candidates = 0;
	size_t last = 0;
	size_t lists = 0;
};

/* A launch of a search kernel. */
struct Launch
{
	const LaunchPlan *plan;
	const char *action;

	/* Offsets. */
	size_t passes;
	size_t tasks;
	size_t pass_of_block;
};

/*
 * One batch's trip to the device.  The exchange holds, in this order: what the kernels read; the
 * count of bytes read; the answers; and the slices' lists, which stay on the device.  So one copy
 * takes the first two there, one brings the middle two back, and the host waits once.
 */
class Trip
{
  public:
	Trip(const Batch &batch, Exchange &exchange);

	/* Answers the queries, and returns the number of bytes read. */
	uint64_t run();

  private:
	void lay_out();
	Margins write_query(Member &member, Merge &merge) const;
	void write_passes(const Launch &launch);
	void queue_kernels() const;
	void answer(const Member &member, const Margins &margins) const;

	Exchange &exchange;
	std::vector<Member> members;
	Launch launches[2];
	uint32_t most_wanted = 0;

	/* Offsets. */
	size_t merges = 0;
	size_t bytes_read = 0;
	size_t upload_end = 0;
	size_t download_end = 0;
};

Trip::Trip(const Batch &batch, Exchange &exchange)
	: exchange(exchange),
	  members(batch.count), launches{{&batch.psb, "search by PSB", 0, 0, 0},
									 {&batch.brute_force, "search by brute force", 0, 0, 0}}
{
	for (uint32_t i = 0; i < batch.count; i++)
	{
		members[i].query = &batch.queries[i];
		most_wanted = std::max(most_wanted, batch.queries[i].wanted);
	}
	for (const Launch &launch : launches)
		for (const PassPlan &pass : launch.plan->passes)
			for (uint32_t query : pass.queries)
				members[query].list_count += pass.slices;
}

void
Trip::lay_out()
{
	Layout layout;

	for (Launch &launch : launches)
	{
		size_t task_count = 0;

		for (const PassPlan &pass : launch.plan->passes)
			task_count += pass.queries.size();
		launch.passes = layout.take<Pass>(launch.plan->passes.size());
		launch.tasks = layout.take<Task>(task_count);
		launch.pass_of_block = layout.take<uint32_t>(launch.plan->blocks);
	}
	merges = layout.take<Merge>(members.size());
	for (Member &member : members)
		member.vector = layout.take<float>(member.query->mirrors[0]->shape.dimensions);
	bytes_read = layout.take<unsigned long long>(1);
	upload_end = layout.end;
	for (Member &member : members)
	{
		member.candidates = layout.take<Key>(member.query->wanted);
		member.last = layout.take<Key>(1);
	}
	download_end = layout.end;
	for (Member &member : members)
		member.lists = layout.take<Key>(size_t{member.list_count} * member.query->wanted);
	exchange.make_room(download_end, layout.end);
}

Margins
Trip::write_query(Member &member, Merge &merge) const
{
	const GpuQuery &query = *member.query;
	const GpuShape &shape = query.mirrors[0]->shape;
	double length = convert_vector(shape, query.vector, exchange.on_host<float>(member.vector), 1);
	Key *lists = exchange.on_device<Key>(member.lists);
	LengthRange lengths;

	for (uint32_t i = 0; i < query.mirror_count; i++)
		lengths.include(query.mirrors[i]->lengths);

	Margins margins(shape, length, lengths);

	member.task = {exchange.on_device<float>(member.vector), -float_below(-length),
				   margins.passed_for_device(query.passed), query.wanted, lists};
	merge = {lists, member.list_count, query.wanted, exchange.on_device<Key>(member.candidates),
			 exchange.on_device<Key>(member.last)};
	return margins;
}

/* The query's task in this pass, with the next of the query's lists. */
Task
assign_lists(Member &member, const PassPlan &pass)
{
	Task task = member.task;

	task.lists += size_t{member.lists_assigned} * task.wanted;
	member.sources.push_back({member.lists_assigned, pass.mirror});
	member.lists_assigned += pass.slices;
	return task;
}

void
Trip::write_passes(const Launch &launch)
{
	const std::vector<PassPlan> &plans = launch.plan->passes;
	uint32_t block = 0;
	size_t task = 0;

	for (uint32_t i = 0; i < plans.size(); i++)
	{
		const PassPlan &plan = plans[i];

		exchange.on_host<Pass>(launch.passes)[i] = {plan.mirror->tree,
													plan.mirror->shape.metric ==
														GPU_NEGATIVE_INNER_PRODUCT,
													exchange.on_device<Task>(launch.tasks) + task,
													static_cast<uint32_t>(plan.queries.size()),
													plan.most_wanted,
													block,
													plan.slices};
		std::fill_n(exchange.on_host<uint32_t>(launch.pass_of_block) + block, plan.slices, i);
		block += plan.slices;
		for (uint32_t query : plan.queries)
			exchange.on_host<Task>(launch.tasks)[task++] = assign_lists(members[query], plan);
	}
}

void
Trip::queue_kernels() const
{
	for (const Launch &launch : launches)
	{
		const LaunchPlan &plan = *launch.plan;
		Grid grid = {exchange.on_device<Pass>(launch.passes),
					 exchange.on_device<uint32_t>(launch.pass_of_block),
					 exchange.on_device<unsigned long long>(bytes_read)};

		if (plan.blocks > 0)
			check(plan.kernel.launch(grid, plan.blocks, plan.shared_bytes), launch.action);
	}
	check(launch_merge(exchange.on_device<Merge>(merges), members.size(), most_wanted),
		  "merge candidates");
}

float
float_from_ordered(uint32_t ordered)
{
	uint32_t bits = bits_from_ordered(ordered);
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

uint64_t
tag_of(const std::vector<Source> &sources, Key candidate)
{
	auto after = std::upper_bound(sources.begin(), sources.end(), candidate >> 32,
								  [](Key list, const Source &s) { return list < s.first_list; });

	return sources.at(after - sources.begin() - 1)
		.mirror->tags.at(static_cast<uint32_t>(candidate));
}

/* Fewer candidates than were wanted mean that no block left any out. */
void
Trip::answer(const Member &member, const Margins &margins) const
{
	GpuQuery &query = *member.query;
	const Key *candidates = exchange.on_host<Key>(member.candidates);
	Key last = *exchange.on_host<Key>(member.last);

	query.candidate_count = std::find(candidates, candidates + query.wanted, NO_KEY) - candidates;
	for (uint32_t i = 0; i < query.candidate_count; i++)
		query.candidates[i] = tag_of(member.sources, candidates[i]);
	query.limit = margins.limit_for_caller(
		last == NO_KEY ? INFINITY : float_from_ordered(static_cast<uint32_t>(last >> 32)));
}

uint64_t
Trip::run()
{
	std::vector<Margins> margins;

	lay_out();
	margins.reserve(members.size());
	for (size_t i = 0; i < members.size(); i++)
		margins.push_back(write_query(members[i], exchange.on_host<Merge>(merges)[i]));
	for (const Launch &launch : launches)
		write_passes(launch);
	*exchange.on_host<unsigned long long>(bytes_read) = 0;

	exchange.queue_upload(0, upload_end);
	queue_kernels();
	exchange.queue_download(bytes_read, download_end);
	await_device("search");

	for (size_t i = 0; i < members.size(); i++)
		answer(members[i], margins[i]);
	return *exchange.on_host<unsigned long long>(bytes_read);
}

} // namespace

void
search_mirrors(GpuQuery *queries, uint32_t count, GpuTally &tally)
{
	/*
	 * Kept from call to call, as allocating takes longer than a search.  It is never destroyed,
	 * because at exit the CUDA runtime may be gone first.
	 */
	static Exchange &exchange = *new Exchange;

	for (const Batch &batch : plan_batches(queries, count, tally))
		tally.bytes_read += Trip(batch, exchange).run();
}

double
probe_mirror(GpuMirror *mirror, const std::vector<std::vector<char>> &vectors, uint32_t wanted)
{
	std::vector<uint64_t> unused(wanted);
	std::vector<GpuQuery> queries;
	GpuTally tally = {};

	queries.reserve(vectors.size());
	for (const std::vector<char> &vector : vectors)
		queries.push_back(
			{&mirror, 1, GPU_PSB, vector.data(), -INFINITY, wanted, unused.data(), 0, 0});
	search_mirrors(queries.data(), queries.size(), tally);
	return static_cast<double>(tally.bytes_read) /
		   static_cast<double>(mirror->leaf_bytes() * queries.size());
}
