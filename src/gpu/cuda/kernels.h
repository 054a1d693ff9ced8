/*
 * What the kernels work on, and the functions that launch them.  Every pointer here is into device
 * memory, and every block has DEGREE threads.
 */
#ifndef PMACCEL_GPU_KERNELS_H
#define PMACCEL_GPU_KERNELS_H

#include <cuda_runtime.h>

#include "gpu/library.h"

constexpr uint32_t DEGREE = GPU_DEGREE;

/*
 * Points lie in tiles of DEGREE, coordinate by coordinate, so that the threads of a block, one for
 * each point, read neighbouring words.  A leaf is one tile; so are the centres in an inner node.
 */
struct Points
{
	float *tiles;
	uint32_t count;
	uint32_t dimensions;

	/* The point's first coordinate.  The others follow, DEGREE floats apart. */
	__host__ __device__ float *at(uint32_t point) const
	{
		return tiles + size_t{point / DEGREE} * DEGREE * dimensions + point % DEGREE;
	}
};

__host__ __device__ inline uint32_t
tile_count(uint32_t points)
{
	return (points + DEGREE - 1) / DEGREE;
}

/* Inner nodes are numbered from the bottom up, so the root is the last. */
struct InnerNode
{
	uint32_t parent;
	uint32_t first_child; /* a leaf if the span is 1, and otherwise an inner node */
	uint32_t child_count;
	uint32_t first_leaf;
	uint32_t span; /* the leaves below each child; the tree's rightmost may have fewer */
};

/* The sphere of child i of node n is number n * DEGREE + i. */
struct Tree
{
	Points vectors;
	Points centres;
	float *radii;
	const InnerNode *nodes;
	uint32_t root;
	uint32_t fanout;
};

/* Searching */

/* A float above a position, in an integer that orders as the pair does. */
using Key = unsigned long long;

constexpr uint32_t SIGN_BIT = 0x80000000U;

/* The two halves of a mapping of floats' bits to integers of the same order. */
__host__ __device__ inline uint32_t
ordered_from_bits(uint32_t bits)
{
	return (bits & SIGN_BIT) != 0 ? ~bits : bits | SIGN_BIT;
}

__host__ __device__ inline uint32_t
bits_from_ordered(uint32_t ordered)
{
	return (ordered & SIGN_BIT) != 0 ? ordered & ~SIGN_BIT : ~ordered;
}

/* Greater than every key.  It fills the end of a list that has too few. */
constexpr Key NO_KEY = ~Key{0};

__host__ __device__ inline size_t
tile_bytes(uint32_t dimensions)
{
	return size_t{DEGREE} * dimensions * sizeof(float);
}

/*
 * One query's search of one tree.  It wants the vectors with the least lower bounds, among those
 * that may be as far as "passed".
 */
struct Task
{
	const float *query;
	float query_length; /* rounded up */
	float passed;
	uint32_t wanted;

	/*
	 * A list of "wanted" keys for each slice: lower bounds and positions, in order.  Each vector
	 * that the task wants is in the list of the slice that has its leaf.
	 */
	Key *lists;
};

/*
 * Brute force measures a vector from this many queries while it has the vector in registers.  The
 * arithmetic for so many takes an H100 about as long as reading the vector, by its data sheet.
 */
constexpr uint32_t MAX_PASS_TASKS = 16;

/* The lists of a pass's tasks must fit in a block's shared memory together. */
constexpr uint32_t MAX_PASS_KEYS = 4096;

/*
 * Tasks that go over a tree together; PSB takes only one.  The tree's leaves are divided among
 * slices, and each slice gets a block.
 */
struct Pass
{
	Tree tree;
	bool by_inner_product; /* or else by Euclidean distance */
	const Task *tasks;
	uint32_t task_count;
	uint32_t most_wanted;
	uint32_t first_block;
	uint32_t slices;
};

/* The work of one launch of a search kernel. */
struct Grid
{
	const Pass *passes;
	const uint32_t *pass_of_block;
	unsigned long long *bytes_read; /* each block adds the size of the tiles that it read */
};

/* What the host needs to know of PSB, or of brute force. */
struct SearchKernel
{
	/* The shared memory that a pass needs.  A launch takes the most that any of its passes does. */
	size_t (*shared_bytes)(uint32_t dimensions, uint32_t task_count, uint32_t most_wanted);

	/* How many of its blocks a multiprocessor can run at once. */
	cudaError_t (*occupancy)(size_t shared_bytes, int *blocks);

	cudaError_t (*launch)(const Grid &grid, uint32_t blocks, size_t shared_bytes);
};

SearchKernel psb_kernel();
SearchKernel brute_force_kernel();

/* The lists of all tasks of one query, which lie one after another. */
struct Merge
{
	const Key *lists;
	uint32_t list_count;
	uint32_t wanted;

	/* For each of the least keys, in order: the number of its list, above its position. */
	Key *candidates;

	/* Has the lower bound of the last candidate, or is NO_KEY if there are fewer than wanted. */
	Key *last;
};

cudaError_t launch_merge(const Merge *merges, uint32_t count, uint32_t most_wanted);

/* Building */

/* The number of centres is a multiple of this: a thread measures so many at once. */
constexpr uint32_t CENTRE_GROUP = 8;

/* A counting sort of points by their nearest centre. */
struct Partition
{
	Points points;
	Points centres;
	uint32_t *clusters; /* of each point */
	uint32_t *places;   /* of each point within its cluster */
	uint32_t *sizes;    /* of each cluster; zero at first */
	uint32_t *starts;   /* of each cluster in the order */
	uint32_t *order;
};

/* Sets the clusters, the places and the sizes. */
cudaError_t launch_assign(const Partition &partition);

/* Given the starts too, sets the order. */
cudaError_t launch_place(const Partition &partition);

/* Given all that, moves each centre to the mean of its cluster. */
cudaError_t launch_average(const Partition &partition);

/* Makes point i of the target a copy of point order[i] of the source. */
cudaError_t launch_gather(Points source, const uint32_t *order, Points target);

/* Sets the spheres in a row of nodes of one level.  Those in the level below must be set. */
cudaError_t launch_enclose(const Tree &tree, uint32_t first_node, uint32_t child_count);

#endif
