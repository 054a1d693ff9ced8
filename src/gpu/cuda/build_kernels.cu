/*
 * The bottom-up build: the steps of k-means, and Ritter's bounding spheres (Algorithm 6 of the
 * paper).  Only the radii must be right.  All else decides how well the tree prunes.
 */
#include "gpu/cuda/block.cuh"
#include "gpu/cuda/bounds.cuh"

namespace
{

/* In many dimensions Ritter's loop goes on for long, to little effect. */
constexpr uint32_t MAX_GROWTH_STEPS = 8;

/* Keeps a centre finite, whatever overflowed on the way to it. */
__device__ float
clamp_finite(float value)
{
	return fminf(fmaxf(value, -FLT_MAX), FLT_MAX);
}

__device__ uint32_t
thread_number()
{
	return blockIdx.x * DEGREE + threadIdx.x;
}

__device__ void
add_squares(float *sums, float coordinate, float4 centres)
{
	sums[0] += (coordinate - centres.x) * (coordinate - centres.x);
	sums[1] += (coordinate - centres.y) * (coordinate - centres.y);
	sums[2] += (coordinate - centres.z) * (coordinate - centres.z);
	sums[3] += (coordinate - centres.w) * (coordinate - centres.w);
}

/* The nearest in the group of centres that starts at "first". */
__device__ Key
nearest_in_group(const float *point, const Points &centres, uint32_t first)
{
	static_assert(CENTRE_GROUP == 8 && DEGREE % CENTRE_GROUP == 0, "two float4 in one tile");
	const float *group = centres.at(first);
	float sums[CENTRE_GROUP] = {};
	Key nearest = NO_KEY;

	for (uint32_t i = 0; i < centres.dimensions; i++)
	{
		const auto *row = reinterpret_cast<const float4 *>(group + i * DEGREE);
		float coordinate = point[i * DEGREE];

		add_squares(sums, coordinate, row[0]);
		add_squares(sums + 4, coordinate, row[1]);
	}
#pragma unroll
	for (uint32_t i = 0; i < CENTRE_GROUP; i++)
		nearest = lesser(nearest, make_key(sums[i], first + i));
	return nearest;
}

__global__ void
__launch_bounds__(DEGREE) assign(Partition partition)
{
	uint32_t point = thread_number();
	Key nearest = NO_KEY;

	if (point >= partition.points.count)
		return;
	for (uint32_t first = 0; first < partition.centres.count; first += CENTRE_GROUP)
		nearest =
			lesser(nearest, nearest_in_group(partition.points.at(point), partition.centres, first));
	partition.clusters[point] = key_position(nearest);
	partition.places[point] = atomicAdd(&partition.sizes[key_position(nearest)], 1U);
}

__global__ void
__launch_bounds__(DEGREE) place(Partition partition)
{
	uint32_t point = thread_number();

	if (point < partition.points.count)
		partition.order[partition.starts[partition.clusters[point]] + partition.places[point]] =
			point;
}

/* A block for each centre, and a thread for each coordinate. */
__global__ void
__launch_bounds__(DEGREE) average(Partition partition)
{
	const uint32_t *members = partition.order + partition.starts[blockIdx.x];
	uint32_t size = partition.sizes[blockIdx.x];

	for (uint32_t i = threadIdx.x; size > 0 && i < partition.points.dimensions; i += DEGREE)
	{
		float sum = 0;

		for (uint32_t member = 0; member < size; member++)
			sum += partition.points.at(members[member])[i * DEGREE];
		partition.centres.at(blockIdx.x)[i * DEGREE] = clamp_finite(sum / static_cast<float>(size));
	}
}

struct Gathering
{
	Points source;
	const uint32_t *order;
	Points target;
};

__global__ void
__launch_bounds__(DEGREE) gather(Gathering gathering)
{
	uint32_t point = thread_number();

	if (point >= gathering.target.count)
		return;

	const float *from = gathering.source.at(gathering.order[point]);
	float *to = gathering.target.at(point);

	for (uint32_t i = 0; i < gathering.target.dimensions; i++)
		to[i * DEGREE] = from[i * DEGREE];
}

/* What one sphere must hold: the vectors of a leaf, or the spheres in an inner node. */
struct Members
{
	const float *tile;
	const float *radii; /* null for vectors */
	uint32_t count;
	uint32_t dimensions;
};

struct Farthest
{
	uint32_t member;
	float reach; /* at least the distance to its far side */
};

__device__ Farthest
find_farthest(const Members &members, const float *centre)
{
	Key key = NO_KEY;

	if (threadIdx.x < members.count)
	{
		float reach = euclidean_bounds(centre, members.tile + threadIdx.x, members.dimensions).most;

		if (members.radii != nullptr)
			reach += members.radii[threadIdx.x];
		key = make_key(-reach, threadIdx.x);
	}
	key = block_min(key);
	return {key_position(key), -key_value(key)};
}

/* Moves the centre a share of the way to a member.  No thread may still be reading the centre. */
__device__ void
move_centre(float *centre, const Members &members, uint32_t member, float share)
{
	for (uint32_t i = threadIdx.x; i < members.dimensions; i += DEGREE)
	{
		float rest = share < 1 ? centre[i] * (1 - share) : 0;

		centre[i] = clamp_finite(rest + members.tile[i * DEGREE + member] * share);
	}
	__syncthreads();
}

/* Sets the centre, and returns a radius that was measured from there. */
__device__ float
ritter_sphere(const Members &members, float *centre)
{
	move_centre(centre, members, 0, 1);
	move_centre(centre, members, find_farthest(members, centre).member, 1);

	Farthest farthest = find_farthest(members, centre);
	float radius = farthest.reach / 2;

	move_centre(centre, members, farthest.member, 0.5F);
	farthest = find_farthest(members, centre);
	for (uint32_t step = 0;
		 step < MAX_GROWTH_STEPS && radius < farthest.reach && farthest.reach <= FLT_MAX; step++)
	{
		radius = radius / 2 + farthest.reach / 2;
		move_centre(centre, members, farthest.member, 1 - radius / farthest.reach);
		farthest = find_farthest(members, centre);
	}
	return farthest.reach * (1 + relative_margin(members.dimensions));
}

__device__ Members
members_of_child(const Tree &tree, const InnerNode &node, uint32_t child)
{
	uint32_t number = node.first_child + child;
	uint32_t first = number * DEGREE;
	uint32_t dimensions = tree.vectors.dimensions;

	if (node.span == 1)
		return {tree.vectors.at(first), nullptr, lesser(tree.vectors.count - first, DEGREE),
				dimensions};
	return {tree.centres.at(first), tree.radii + first, tree.nodes[number].child_count, dimensions};
}

struct Level
{
	Tree tree;
	uint32_t first_node;
};

/* A block for each child. */
__global__ void
__launch_bounds__(DEGREE) enclose(Level level)
{
	const Tree &tree = level.tree;
	uint32_t node = level.first_node + blockIdx.x / tree.fanout;
	uint32_t child = blockIdx.x % tree.fanout;
	uint32_t sphere = node * DEGREE + child;
	auto *centre = reinterpret_cast<float *>(block_memory + WARPS);
	float radius = ritter_sphere(members_of_child(tree, tree.nodes[node], child), centre);

	for (uint32_t i = threadIdx.x; i < tree.centres.dimensions; i += DEGREE)
		tree.centres.at(sphere)[i * DEGREE] = centre[i];
	if (threadIdx.x == 0)
		tree.radii[sphere] = radius;
}

} // namespace

cudaError_t
launch_assign(const Partition &partition)
{
	return launch(assign, tile_count(partition.points.count), 0, partition);
}

cudaError_t
launch_place(const Partition &partition)
{
	return launch(place, tile_count(partition.points.count), 0, partition);
}

cudaError_t
launch_average(const Partition &partition)
{
	return launch(average, partition.centres.count, 0, partition);
}

cudaError_t
launch_gather(Points source, const uint32_t *order, Points target)
{
	return launch(gather, tile_count(target.count), 0, Gathering{source, order, target});
}

cudaError_t
launch_enclose(const Tree &tree, uint32_t first_node, uint32_t child_count)
{
	return launch(enclose, child_count,
				  WARPS * sizeof(Key) + tree.vectors.dimensions * sizeof(float),
				  Level{tree, first_node});
}
