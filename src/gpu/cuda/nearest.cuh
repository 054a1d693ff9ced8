/*
 * The least keys that a block has met, in order, in shared memory.  Each thread has its own copy of
 * this structure, and the copies stay equal.
 */
#ifndef PMACCEL_GPU_NEAREST_CUH
#define PMACCEL_GPU_NEAREST_CUH

#include <math.h>

#include "gpu/cuda/block.cuh"

struct Nearest
{
	Key *kept;
	Key *spare;
	Key *fresh;         /* the keys that one call is adding, in no order */
	uint32_t *admitted; /* counts the keys that were ever fresh... */
	uint32_t merged;    /* ...and this those of the calls before */
	uint32_t capacity;
	uint32_t count;
	Key worst; /* of those kept, once there is no more room */
};

/* The shared memory that it takes, in keys. */
__host__ __device__ inline uint32_t
nearest_room(uint32_t capacity)
{
	return 2 * capacity + DEGREE + 1;
}

/* A barrier must follow. */
__device__ inline Nearest
nearest_make(Key *room, uint32_t capacity)
{
	Key *fresh = room + 2 * capacity;
	auto *admitted = reinterpret_cast<uint32_t *>(fresh + DEGREE);

	if (threadIdx.x == 0)
		*admitted = 0;
	return {room, room + capacity, fresh, admitted, 0, capacity, 0, NO_KEY};
}

__device__ inline uint32_t
count_less(const Key *keys, uint32_t count, Key key)
{
	uint32_t less = 0;

	for (uint32_t i = 0; i < count; i++)
		less += keys[i] < key;
	return less;
}

__device__ inline uint32_t
count_less_in_order(const Key *keys, uint32_t count, Key key)
{
	uint32_t less = 0;

	while (less < count)
	{
		uint32_t middle = (less + count) / 2;

		if (keys[middle] < key)
			less = middle + 1;
		else
			count = middle;
	}
	return less;
}

/*
 * Every thread offers NO_KEY, or a key that was never offered.  Says whether any was kept.
 * As keys differ, each finds its own place in the merged list by counting the lesser ones.
 */
__device__ inline bool
nearest_offer(Nearest &nearest, Key key)
{
	bool is_fresh = key < nearest.worst;

	if (is_fresh)
		nearest.fresh[atomicAdd(nearest.admitted, 1U) - nearest.merged] = key;

	uint32_t fresh_count = __syncthreads_count(is_fresh);

	if (fresh_count == 0)
		return false;
	if (is_fresh)
	{
		uint32_t place = count_less(nearest.fresh, fresh_count, key) +
						 count_less_in_order(nearest.kept, nearest.count, key);

		if (place < nearest.capacity)
			nearest.spare[place] = key;
	}
	for (uint32_t i = threadIdx.x; i < nearest.count; i += DEGREE)
	{
		uint32_t place = i + count_less(nearest.fresh, fresh_count, nearest.kept[i]);

		if (place < nearest.capacity)
			nearest.spare[place] = nearest.kept[i];
	}
	__syncthreads();

	Key *old = nearest.kept;

	nearest.kept = nearest.spare;
	nearest.spare = old;
	nearest.merged += fresh_count;
	nearest.count = lesser(nearest.count + fresh_count, nearest.capacity);
	if (nearest.count == nearest.capacity)
		nearest.worst = nearest.kept[nearest.count - 1];
	return true;
}

/* Nothing that is further than this can be kept. */
__device__ inline float
pruning_distance(const Nearest &nearest)
{
	return nearest.worst == NO_KEY ? INFINITY : key_value(nearest.worst);
}

#endif
