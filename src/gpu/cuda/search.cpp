#include "gpu/cuda/search.h"

#include <string.h>

#include <algorithm>

#include "gpu/cuda/mirror.h"

/* Blocks for each multiprocessor, to hide the latency of memory. */
constexpr uint32_t BLOCKS_PER_PROCESSOR = 8;

/* A shorter slice spends more on keeping its candidates than on reading its leaves. */
constexpr uint32_t LEAST_SLICE_LEAVES = 4;

/* A batch ends at either limit: one keeps the buffers small, and the other the kernels short. */
constexpr size_t BATCH_BUFFER_BYTES = size_t{8} << 20;
constexpr double BATCH_READ_BYTES = 16e9;

namespace
{

/* Kept from batch to batch, as allocating on the device takes longer than a search. */
struct Buffers
{
	DeviceArray<float> queries;
	DeviceArray<Task> tasks;
	DeviceArray<Key> found;
	DeviceArray<Outcome> outcomes;
};

/* A task, until the buffers have their addresses. */
struct Job
{
	Task task;
	const GpuMirror *mirror;
	bool by_psb;
	size_t query_offset;
	size_t found_offset;
};

struct Candidate
{
	uint32_t least; /* ordered */
	uint64_t tag;
};

/* Queries that are answered by one launch of each kernel. */
class Batch
{
  public:
	explicit Batch(uint32_t company) : company(company)
	{
	}

	void add(GpuQuery &query, GpuTally &tally);

	bool is_full() const
	{
		return found_count * sizeof(Key) + coordinates.size() * sizeof(float) >
				   BATCH_BUFFER_BYTES ||
			   read_bytes > BATCH_READ_BYTES;
	}

	/* Answers the queries, and returns the number of nodes read. */
	uint64_t run();

  private:
	struct Member
	{
		GpuQuery *query;
		Margins margins;
		size_t first_job;
		size_t end_job;
	};

	bool prefers_psb(const GpuMirror &mirror) const;
	void add_slices(Job job, uint64_t leaves_of_query);
	void launch(Buffers &buffers) const;
	void answer(const Member &member, const std::vector<Key> &found,
				const std::vector<Outcome> &outcomes) const;

	uint32_t company; /* the number of queries in the whole call */
	std::vector<Member> members;
	std::vector<Job> jobs;
	std::vector<float> coordinates;
	size_t found_count = 0;
	size_t shared_bytes = 0;
	double read_bytes = 0;
};

/* PSB gives a query one block, so few queries leave processors idle.  Brute force uses them all. */
bool
Batch::prefers_psb(const GpuMirror &mirror) const
{
	return mirror.nodes_read * std::max(company, device_processors()) <
		   static_cast<double>(mirror.leaf_count()) * company;
}

/* Splits a job of brute force, so that the whole batch has blocks enough to fill the device. */
void
Batch::add_slices(Job job, uint64_t leaves_of_query)
{
	uint32_t leaves = job.mirror->leaf_count();
	uint64_t share = leaves_of_query * company / (device_processors() * BLOCKS_PER_PROCESSOR);
	uint32_t length =
		job.by_psb ? leaves
				   : std::clamp<uint64_t>(share, std::min(LEAST_SLICE_LEAVES, leaves), leaves);

	for (uint32_t first = 0; first < leaves; first += length)
	{
		job.task.first_leaf = first;
		job.task.end_leaf = std::min(first + length, leaves);
		job.found_offset = found_count;
		found_count += job.task.wanted;
		jobs.push_back(job);
	}
}

void
Batch::add(GpuQuery &query, GpuTally &tally)
{
	const GpuShape &shape = query.mirrors[0]->shape;
	size_t first_job = jobs.size();
	uint64_t leaves = 0;
	LengthRange lengths;
	Job job = {};

	for (uint32_t i = 0; i < query.mirror_count; i++)
	{
		lengths.include(query.mirrors[i]->lengths);
		leaves += query.mirrors[i]->leaf_count();
	}
	job.query_offset = coordinates.size();
	coordinates.resize(coordinates.size() + shape.dimensions);

	double length = convert_vector(shape, query.vector, &coordinates[job.query_offset], 1);
	Margins margins(shape, length, lengths);

	job.task.by_inner_product = shape.metric == GPU_NEGATIVE_INNER_PRODUCT;
	job.task.query_length = -float_below(-length);
	job.task.passed = margins.passed_for_device(query.passed);
	job.task.wanted = query.wanted;
	for (uint32_t i = 0; i < query.mirror_count; i++)
	{
		const GpuMirror &mirror = *query.mirrors[i];

		job.mirror = &mirror;
		job.task.tree = mirror.tree;
		job.by_psb =
			query.kernel == GPU_FASTER_KERNEL ? prefers_psb(mirror) : query.kernel == GPU_PSB;
		add_slices(job, leaves);
		(job.by_psb ? tally.psb : tally.brute_force)++;
		read_bytes += (job.by_psb ? mirror.nodes_read : mirror.leaf_count()) * DEGREE *
					  shape.dimensions * sizeof(float);
	}
	shared_bytes = std::max(shared_bytes, task_shared_bytes(shape.dimensions, query.wanted));
	members.push_back({&query, margins, first_job, jobs.size()});
}

void
Batch::launch(Buffers &buffers) const
{
	std::vector<Task> tasks;
	std::vector<Task> slices;

	for (size_t i = 0; i < jobs.size(); i++)
	{
		Task task = jobs[i].task;

		task.query = buffers.queries.data() + jobs[i].query_offset;
		task.found = buffers.found.data() + jobs[i].found_offset;
		task.outcome = buffers.outcomes.data() + i;
		(jobs[i].by_psb ? tasks : slices).push_back(task);
	}

	size_t psb_count = tasks.size();

	tasks.insert(tasks.end(), slices.begin(), slices.end());
	buffers.tasks.upload(tasks);
	buffers.queries.upload(coordinates);
	if (psb_count > 0)
		await_kernel(launch_psb(buffers.tasks.data(), psb_count, shared_bytes), "search by PSB");
	if (!slices.empty())
		await_kernel(
			launch_brute_force(buffers.tasks.data() + psb_count, slices.size(), shared_bytes),
			"search by brute force");
}

float
float_from_ordered(uint32_t ordered)
{
	uint32_t bits = bits_from_ordered(ordered);
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Fewer candidates than were wanted mean that no job left any out. */
void
Batch::answer(const Member &member, const std::vector<Key> &found,
			  const std::vector<Outcome> &outcomes) const
{
	GpuQuery &query = *member.query;
	std::vector<Candidate> candidates;
	float least_left_out = INFINITY;

	for (size_t job = member.first_job; job < member.end_job; job++)
		for (uint32_t i = 0; i < outcomes[job].found; i++)
		{
			Key key = found.at(jobs[job].found_offset + i);

			candidates.push_back({static_cast<uint32_t>(key >> 32),
								  jobs[job].mirror->tags.at(static_cast<uint32_t>(key))});
		}
	if (candidates.size() >= query.wanted)
	{
		auto last = candidates.begin() + (query.wanted - 1);

		std::nth_element(candidates.begin(), last, candidates.end(),
						 [](const Candidate &a, const Candidate &b) { return a.least < b.least; });
		least_left_out = float_from_ordered(last->least);
	}
	query.candidate_count = std::min<size_t>(candidates.size(), query.wanted);
	for (uint32_t i = 0; i < query.candidate_count; i++)
		query.candidates[i] = candidates[i].tag;
	query.limit = member.margins.limit_for_caller(least_left_out);
}

uint64_t
Batch::run()
{
	/* Never destroyed: at exit the CUDA runtime may be gone first. */
	static Buffers &buffers = *new Buffers;
	uint64_t nodes_read = 0;

	buffers.queries.make_room(coordinates.size());
	buffers.tasks.make_room(jobs.size());
	buffers.found.make_room(found_count);
	buffers.outcomes.make_room(jobs.size());
	launch(buffers);

	std::vector<Key> found = buffers.found.download(found_count);
	std::vector<Outcome> outcomes = buffers.outcomes.download(jobs.size());

	for (const Member &member : members)
		answer(member, found, outcomes);
	for (const Outcome &outcome : outcomes)
		nodes_read += outcome.nodes_read;
	return nodes_read;
}

} // namespace

uint64_t
search_mirrors(GpuQuery *queries, uint32_t count, GpuTally &tally)
{
	uint64_t nodes_read = 0;

	for (uint32_t done = 0; done < count;)
	{
		Batch batch(count);

		while (done < count && !batch.is_full())
			batch.add(queries[done++], tally);
		nodes_read += batch.run();
	}
	return nodes_read;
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
	return static_cast<double>(search_mirrors(queries.data(), queries.size(), tally)) /
		   static_cast<double>(queries.size());
}
