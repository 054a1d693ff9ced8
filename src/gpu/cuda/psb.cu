/*
 * Parallel Scan and Backtrack (Algorithm 5 of the paper).  A block does one slice of one task.  Its
 * threads take one child or one vector each, and all go from node to node together.
 *
 * The leaves that a query needs lie side by side, so the slices take leaves in turn: of n slices,
 * each has every n-th leaf.  Every block still begins with the leaf that is nearest to the query,
 * whichever slice has it, because that gives it a distance to prune by.
 */
#include "gpu/cuda/bounds.cuh"
#include "gpu/cuda/nearest.cuh"

namespace
{

struct Search
{
	Pass pass;
	Task task;
	uint32_t slice;
	Nearest nearest;
	const float *query; /* in shared memory */
	uint32_t nodes_read;
};

__device__ Search
begin_search(const Pass &pass)
{
	Task task = *pass.tasks;
	Key *room = block_memory + WARPS;
	auto *query = reinterpret_cast<float *>(room + nearest_room(task.wanted, 1));
	Nearest nearest = nearest_make(room, task.wanted, 1);

	for (uint32_t i = threadIdx.x; i < pass.tree.vectors.dimensions; i += DEGREE)
		query[i] = task.query[i];
	__syncthreads();
	return {pass, task, blockIdx.x - pass.first_block, nearest, query, 0};
}

/* The slice's first leaf from this one on. */
__device__ uint32_t
own_leaf_from(const Search &search, uint32_t leaf)
{
	uint32_t slices = search.pass.slices;

	return leaf + (search.slice + slices - leaf % slices) % slices;
}

__device__ uint32_t
leaf_of(Key key)
{
	return key_position(key) / DEGREE;
}

__device__ uint32_t
count_of_leaf(const Key *keys, uint32_t count, uint32_t leaf)
{
	uint32_t found = 0;

	for (uint32_t i = 0; i < count; i++)
		found += leaf_of(keys[i]) == leaf;
	return found;
}

/*
 * Writes the slice's list.  If the leaf that it scanned first belongs to another slice, that leaf's
 * keys are left out, so that no vector is in two lists.
 */
__device__ void
end_search(const Search &search, uint32_t scanned_first)
{
	uint32_t wanted = search.task.wanted;
	const Key *kept = nearest_list(search.nearest, 0);
	Key *list = search.task.lists + search.slice * wanted;
	bool is_own = own_leaf_from(search, scanned_first) == scanned_first;

	for (uint32_t i = threadIdx.x; i < wanted; i += DEGREE)
	{
		uint32_t left_out = is_own ? 0 : count_of_leaf(kept, i, scanned_first);

		if (is_own || leaf_of(kept[i]) != scanned_first)
			list[i - left_out] = kept[i];
		else
			list[wanted - 1 - left_out] = NO_KEY;
	}
}

/* From the query to all within a sphere.  A vector is a sphere of no radius. */
__device__ Bounds
sphere_bounds(const Search &search, const float *centre, float radius)
{
	uint32_t dimensions = search.pass.tree.vectors.dimensions;

	if (search.pass.by_inner_product)
		return bounds_of_products(sum_terms<true>(search.query, centre, dimensions), dimensions,
								  search.task.query_length * radius);

	Bounds bounds = euclidean_bounds(search.query, centre, dimensions);

	return {bounds.least - radius, bounds.most + radius};
}

/* Says whether the leaf changed the nearest. */
__device__ bool
scan_leaf(Search &search, uint32_t leaf)
{
	const Points &vectors = search.pass.tree.vectors;
	uint32_t position = leaf * DEGREE + threadIdx.x;
	Key key = NO_KEY;

	if (position < vectors.count)
	{
		Bounds bounds = sphere_bounds(search, vectors.at(position), 0);

		if (bounds.most >= search.task.passed)
			key = make_key(bounds.least, position);
	}
	search.nodes_read++;
	return nearest_offer(search.nearest, 0, key);
}

/* For this thread's child of the node, if it has one. */
__device__ Bounds
bound_child(Search &search, uint32_t node)
{
	const Tree &tree = search.pass.tree;
	uint32_t sphere = node * DEGREE + threadIdx.x;

	search.nodes_read++;
	if (threadIdx.x >= tree.nodes[node].child_count)
		return {};
	return sphere_bounds(search, tree.centres.at(sphere), tree.radii[sphere]);
}

/* The leaf that the nearest centres lead to. */
__device__ uint32_t
find_nearest_leaf(Search &search)
{
	for (uint32_t at = search.pass.tree.root;;)
	{
		InnerNode node = search.pass.tree.nodes[at];
		Bounds bounds = bound_child(search, at);
		Key centre = make_key(bounds.least / 2 + bounds.most / 2, threadIdx.x);

		at = node.first_child +
			 key_position(block_min(threadIdx.x < node.child_count ? centre : NO_KEY));
		if (node.span == 1)
			return at;
	}
}

/* Nothing that is further than this can be kept. */
__device__ float
pruning_distance(const Search &search)
{
	Key worst = nearest_worst(search.nearest, 0);

	return worst == NO_KEY ? INFINITY : key_value(worst);
}

/*
 * The leftmost child that has a leaf of the slice from this one on and cannot be pruned, or else
 * the number of children.
 */
__device__ uint32_t
choose_child(const Search &search, const InnerNode &node, Bounds bounds, uint32_t next_leaf)
{
	uint32_t first_leaf = node.first_leaf + threadIdx.x * node.span;
	bool is_useful =
		threadIdx.x < node.child_count &&
		own_leaf_from(search, greater(next_leaf, first_leaf)) < first_leaf + node.span &&
		!(bounds.least > pruning_distance(search)) && bounds.most >= search.task.passed;

	return key_position(block_min(is_useful ? threadIdx.x : node.child_count));
}

/* It keeps no stack: only the node that it is at, and the first leaf that it is not done with. */
__global__ void
__launch_bounds__(DEGREE) psb(Grid grid)
{
	Search search = begin_search(grid.passes[grid.pass_of_block[blockIdx.x]]);
	const Tree &tree = search.pass.tree;
	uint32_t leaf_count = tile_count(tree.vectors.count);
	uint32_t step = search.pass.slices;
	uint32_t scanned_first = find_nearest_leaf(search);
	uint32_t at = tree.root;
	uint32_t bounded = UINT32_MAX; /* a return to the same node finds its bounds in registers */
	Bounds bounds = {};

	scan_leaf(search, scanned_first);
	for (uint32_t next_leaf = search.slice; next_leaf < leaf_count;)
	{
		InnerNode node = tree.nodes[at];

		if (at != bounded)
			bounds = bound_child(search, at);
		bounded = at;

		uint32_t child = choose_child(search, node, bounds, next_leaf);

		next_leaf = own_leaf_from(search, greater(next_leaf, node.first_leaf + child * node.span));
		if (child == node.child_count)
			at = node.parent;
		else if (node.span > 1)
			at = node.first_child + child;
		else
		{
			/* Go on to the right for as long as that brings nearer neighbours. */
			while (next_leaf != scanned_first && scan_leaf(search, next_leaf) &&
				   next_leaf + step < leaf_count)
				next_leaf += step;
			at = next_leaf / tree.fanout;
			next_leaf += step;
		}
	}
	end_search(search, scanned_first);
	if (threadIdx.x == 0)
		atomicAdd(grid.bytes_read, search.nodes_read * tile_bytes(tree.vectors.dimensions));
}

size_t
psb_shared_bytes(uint32_t dimensions, uint32_t /* task_count */, uint32_t most_wanted)
{
	return (WARPS + nearest_room(most_wanted, 1)) * sizeof(Key) + dimensions * sizeof(float);
}

} // namespace

SearchKernel
psb_kernel()
{
	return search_kernel<psb>(psb_shared_bytes);
}
