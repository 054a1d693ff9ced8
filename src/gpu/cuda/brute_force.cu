/*
 * Brute force.  A block reads one slice of a pass, which is a run of leaves, and each thread takes
 * one vector of each leaf.  The thread loads a few of its coordinates into registers and measures
 * them against every query of the pass, so the queries share each tile that is read.
 */
#include "gpu/cuda/bounds.cuh"
#include "gpu/cuda/nearest.cuh"

namespace
{

/*
 * Whole queries may not fit in shared memory, so it holds this many coordinates of each at a time.
 * Each thread fetches one.
 */
constexpr uint32_t STAGE = DEGREE;

/* The coordinates that a thread loads at once: many, to hide the latency; fewer at the end. */
constexpr uint32_t LONG_STEP = 16;
constexpr uint32_t SHORT_STEP = 4;

static_assert(WARPS * sizeof(Key) % sizeof(float4) == 0, "the stage is read as float4");
static_assert(sizeof(Task) % sizeof(Key) == 0, "the lists follow the tasks");

struct Scan
{
	Points vectors;
	uint32_t task_count;
	float *stage;      /* in shared memory: STAGE coordinates of each query */
	const Task *tasks; /* in shared memory */
	Nearest nearest;   /* a list for each task */
};

/* Every loop over these is unrolled, so that they stay in registers. */
using TaskSums = Sums[MAX_PASS_TASKS];

__device__ Scan
begin_scan(const Pass &pass)
{
	auto *stage = reinterpret_cast<float *>(block_memory + WARPS);
	auto *tasks = reinterpret_cast<Task *>(stage + pass.task_count * STAGE);
	auto *room = reinterpret_cast<Key *>(tasks + pass.task_count);
	Nearest nearest = nearest_make(room, pass.most_wanted, pass.task_count);

	if (threadIdx.x < pass.task_count)
		tasks[threadIdx.x] = pass.tasks[threadIdx.x];
	__syncthreads();
	return {pass.tree.vectors, pass.task_count, stage, tasks, nearest};
}

/* Puts the queries' coordinates from "first" on into the stage, with zeros after their last. */
__device__ void
stage_queries(const Scan &scan, uint32_t first)
{
	uint32_t dimension = first + threadIdx.x;
	float coordinates[MAX_PASS_TASKS] = {};

#pragma unroll
	for (uint32_t task = 0; task < MAX_PASS_TASKS; task++)
		if (task < scan.task_count && dimension < scan.vectors.dimensions)
			coordinates[task] = scan.tasks[task].query[dimension];
	__syncthreads();
#pragma unroll
	for (uint32_t task = 0; task < MAX_PASS_TASKS; task++)
		if (task < scan.task_count)
			scan.stage[task * STAGE + threadIdx.x] = coordinates[task];
	__syncthreads();
}

/*
 * Adds the terms of STEP staged coordinates.  The point may have fewer left.  The rest are then
 * zero on both sides, and add nothing.
 */
template <bool BY_INNER_PRODUCT, uint32_t STEP>
__device__ inline void
add_step(TaskSums &sums, const Scan &scan, const float *staged, const float *point, uint32_t left)
{
	float coordinates[STEP];

#pragma unroll
	for (uint32_t i = 0; i < STEP; i++)
		coordinates[i] = i < left ? point[i * DEGREE] : 0;
#pragma unroll
	for (uint32_t task = 0; task < MAX_PASS_TASKS; task++)
	{
		if (task == scan.task_count)
			break;
#pragma unroll
		for (uint32_t i = 0; i < STEP; i += 4)
		{
			float4 query = *reinterpret_cast<const float4 *>(staged + task * STAGE + i);

			add_term<BY_INNER_PRODUCT>(sums[task], query.x, coordinates[i]);
			add_term<BY_INNER_PRODUCT>(sums[task], query.y, coordinates[i + 1]);
			add_term<BY_INNER_PRODUCT>(sums[task], query.z, coordinates[i + 2]);
			add_term<BY_INNER_PRODUCT>(sums[task], query.w, coordinates[i + 3]);
		}
	}
}

/* Adds the terms of all that is staged.  "point" is at the first of these coordinates. */
template <bool BY_INNER_PRODUCT>
__device__ inline void
add_stage(TaskSums &sums, const Scan &scan, const float *point, uint32_t length)
{
	uint32_t i = 0;

#pragma unroll 1
	for (; i + LONG_STEP <= length; i += LONG_STEP)
		add_step<BY_INNER_PRODUCT, LONG_STEP>(sums, scan, scan.stage + i, point + i * DEGREE,
											  LONG_STEP);
#pragma unroll 1
	for (; i < length; i += SHORT_STEP)
		add_step<BY_INNER_PRODUCT, SHORT_STEP>(sums, scan, scan.stage + i, point + i * DEGREE,
											   length - i);
}

/* As sums[task].  Registers cannot be indexed, so that would move the whole array to memory. */
__device__ inline Sums
sums_of(const TaskSums &sums, uint32_t task)
{
	Sums chosen = sums[0];

#pragma unroll
	for (uint32_t i = 1; i < MAX_PASS_TASKS; i++)
	{
		Sums other = sums[i];

		chosen.sum = i == task ? other.sum : chosen.sum;
		chosen.magnitude = i == task ? other.magnitude : chosen.magnitude;
	}
	return chosen;
}

template <bool BY_INNER_PRODUCT>
__device__ inline void
scan_leaf(Scan &scan, uint32_t leaf, bool is_first)
{
	uint32_t dimensions = scan.vectors.dimensions;
	uint32_t position = leaf * DEGREE + threadIdx.x;
	bool has_vector = position < scan.vectors.count;
	TaskSums sums = {};

	for (uint32_t first = 0; first < dimensions; first += STAGE)
	{
		if (is_first || dimensions > STAGE)
			stage_queries(scan, first);
		if (has_vector)
			add_stage<BY_INNER_PRODUCT>(sums, scan, scan.vectors.at(position) + first * DEGREE,
										lesser(dimensions - first, STAGE));
	}
#pragma unroll 1
	for (uint32_t task = 0; task < scan.task_count; task++)
	{
		Bounds bounds = BY_INNER_PRODUCT ? bounds_of_products(sums_of(sums, task), dimensions, 0)
										 : bounds_of_squares(sums_of(sums, task), dimensions);
		bool is_offered = has_vector && bounds.most >= scan.tasks[task].passed;

		nearest_offer(scan.nearest, task, is_offered ? make_key(bounds.least, position) : NO_KEY);
	}
}

__device__ void
end_scan(const Scan &scan, uint32_t slice)
{
	for (uint32_t task = 0; task < scan.task_count; task++)
	{
		uint32_t wanted = scan.tasks[task].wanted;

		for (uint32_t i = threadIdx.x; i < wanted; i += DEGREE)
			scan.tasks[task].lists[slice * wanted + i] = nearest_list(scan.nearest, task)[i];
	}
}

__global__ void
__launch_bounds__(DEGREE) brute_force(Grid grid)
{
	Pass pass = grid.passes[grid.pass_of_block[blockIdx.x]];
	Scan scan = begin_scan(pass);
	uint32_t slice = blockIdx.x - pass.first_block;
	uint64_t leaf_count = tile_count(scan.vectors.count);
	uint32_t first_leaf = leaf_count * slice / pass.slices;
	uint32_t end_leaf = leaf_count * (slice + 1) / pass.slices;

	for (uint32_t leaf = first_leaf; leaf < end_leaf; leaf++)
	{
		if (pass.by_inner_product)
			scan_leaf<true>(scan, leaf, leaf == first_leaf);
		else
			scan_leaf<false>(scan, leaf, leaf == first_leaf);
	}
	end_scan(scan, slice);
	if (threadIdx.x == 0)
		atomicAdd(grid.bytes_read, (end_leaf - first_leaf) * tile_bytes(scan.vectors.dimensions));
}

size_t
brute_force_shared_bytes(uint32_t /* dimensions */, uint32_t task_count, uint32_t most_wanted)
{
	return (WARPS + nearest_room(most_wanted, task_count)) * sizeof(Key) +
		   task_count * (STAGE * sizeof(float) + sizeof(Task));
}

} // namespace

SearchKernel
brute_force_kernel()
{
	return search_kernel<brute_force>(brute_force_shared_bytes);
}
