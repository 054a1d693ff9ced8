/*
 * Parallel Scan and Backtrack (Algorithm 5 of the paper), and brute force.  A block does one task.
 * Its threads take one child or one vector each, and all go from node to node together.
 */
#include "gpu/cuda/bounds.cuh"
#include "gpu/cuda/nearest.cuh"

namespace
{

struct Search
{
	Task task;
	Nearest nearest;
	const float *query; /* in shared memory */
	uint32_t nodes_read;
};

__device__ Search
begin_search(const Task &task)
{
	Key *room = block_memory + WARPS;
	auto *query = reinterpret_cast<float *>(room + nearest_room(task.wanted));
	Search search = {task, nearest_make(room, task.wanted), query, 0};

	for (uint32_t i = threadIdx.x; i < task.tree.vectors.dimensions; i += DEGREE)
		query[i] = task.query[i];
	__syncthreads();
	return search;
}

__device__ void
end_search(const Search &search)
{
	for (uint32_t i = threadIdx.x; i < search.nearest.count; i += DEGREE)
		search.task.found[i] = search.nearest.kept[i];
	if (threadIdx.x == 0)
		*search.task.outcome = {search.nearest.count, search.nodes_read};
}

/* Says whether the leaf changed the nearest. */
__device__ bool
scan_leaf(Search &search, uint32_t leaf)
{
	const Points &vectors = search.task.tree.vectors;
	uint32_t position = leaf * DEGREE + threadIdx.x;
	Key key = NO_KEY;

	if (position < vectors.count)
	{
		Bounds bounds = sphere_bounds(search.task, search.query, vectors.at(position), 0);

		if (bounds.most >= search.task.passed)
			key = make_key(bounds.least, position);
	}
	search.nodes_read++;
	return nearest_offer(search.nearest, key);
}

/* For this thread's child of the node, if it has one. */
__device__ Bounds
bound_child(Search &search, uint32_t node)
{
	const Tree &tree = search.task.tree;
	uint32_t sphere = node * DEGREE + threadIdx.x;

	search.nodes_read++;
	if (threadIdx.x >= tree.nodes[node].child_count)
		return {};
	return sphere_bounds(search.task, search.query, tree.centres.at(sphere), tree.radii[sphere]);
}

/* The leaf that the nearest centres lead to. */
__device__ uint32_t
find_nearest_leaf(Search &search)
{
	for (uint32_t at = search.task.tree.root;;)
	{
		InnerNode node = search.task.tree.nodes[at];
		Bounds bounds = bound_child(search, at);
		Key centre = make_key(bounds.least / 2 + bounds.most / 2, threadIdx.x);

		at = node.first_child +
			 key_position(block_min(threadIdx.x < node.child_count ? centre : NO_KEY));
		if (node.span == 1)
			return at;
	}
}

/* The leftmost child that has leaves from this one on and cannot be pruned, or else the count. */
__device__ uint32_t
choose_child(const Search &search, const InnerNode &node, Bounds bounds, uint32_t next_leaf)
{
	bool is_useful = threadIdx.x < node.child_count &&
					 node.first_leaf + (threadIdx.x + 1) * node.span > next_leaf &&
					 !(bounds.least > pruning_distance(search.nearest)) &&
					 bounds.most >= search.task.passed;

	return key_position(block_min(is_useful ? threadIdx.x : node.child_count));
}

/* It keeps no stack: only the node that it is at, and the first leaf that it is not done with. */
__global__ void
__launch_bounds__(DEGREE) psb(const Task *tasks)
{
	Search search = begin_search(tasks[blockIdx.x]);
	const Tree &tree = search.task.tree;
	uint32_t leaf_count = tile_count(tree.vectors.count);
	uint32_t scanned_first = find_nearest_leaf(search);
	uint32_t at = tree.root;
	uint32_t bounded = UINT32_MAX; /* a return to the same node finds its bounds in registers */
	Bounds bounds = {};

	scan_leaf(search, scanned_first);
	for (uint32_t next_leaf = 0; next_leaf < leaf_count;)
	{
		InnerNode node = tree.nodes[at];

		if (at != bounded)
			bounds = bound_child(search, at);
		bounded = at;

		uint32_t child = choose_child(search, node, bounds, next_leaf);

		next_leaf = greater(next_leaf, node.first_leaf + child * node.span);
		if (child == node.child_count)
			at = node.parent;
		else if (node.span > 1)
			at = node.first_child + child;
		else
		{
			/* Go on to the right for as long as that brings nearer neighbours. */
			while (next_leaf != scanned_first && scan_leaf(search, next_leaf) &&
				   next_leaf + 1 < leaf_count)
				next_leaf++;
			at = next_leaf++ / tree.fanout;
		}
	}
	end_search(search);
}

__global__ void
__launch_bounds__(DEGREE) brute_force(const Task *tasks)
{
	Search search = begin_search(tasks[blockIdx.x]);

	for (uint32_t leaf = search.task.first_leaf; leaf < search.task.end_leaf; leaf++)
		scan_leaf(search, leaf);
	end_search(search);
}

} // namespace

size_t
task_shared_bytes(uint32_t dimensions, uint32_t wanted)
{
	return (WARPS + nearest_room(wanted)) * sizeof(Key) + dimensions * sizeof(float);
}

cudaError_t
launch_psb(const Task *tasks, uint32_t count, size_t shared_bytes)
{
	return launch(psb, count, shared_bytes, tasks);
}

cudaError_t
launch_brute_force(const Task *tasks, uint32_t count, size_t shared_bytes)
{
	return launch(brute_force, count, shared_bytes, tasks);
}
