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

struct Outcome
{
	uint32_t found;
	uint32_t nodes_read;
};

/*
 * One block's work: the vectors with the least lower bounds, among those that may be as far as
 * "passed".  If it finds as many as are wanted, no other such vector is nearer than the last bound.
 */
struct Task
{
	Tree tree;
	const float *query;
	bool by_inner_product; /* or else by Euclidean distance */
	float query_length;    /* rounded up */
	float passed;
	uint32_t wanted;
	uint32_t first_leaf; /* brute force reads only these */
	uint32_t end_leaf;
	Key *found; /* lower bounds and positions, in order */
	Outcome *outcome;
};

/* The shared memory that a task needs.  A launch takes the most that any of its tasks does. */
size_t task_shared_bytes(uint32_t dimensions, uint32_t wanted);

cudaError_t launch_psb(const Task *tasks, uint32_t count, size_t shared_bytes);
cudaError_t launch_brute_force(const Task *tasks, uint32_t count, size_t shared_bytes);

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
