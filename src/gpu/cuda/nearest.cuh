/*
 * Lists of the least keys that a block has met, in shared memory.  Each list is in order, and ends
 * in NO_KEY until it is full.  Each thread has its own copy of this structure, and the copies stay
 * equal.
 */
#ifndef PMACCEL_GPU_NEAREST_CUH
#define PMACCEL_GPU_NEAREST_CUH

#include "gpu/cuda/block.cuh"

struct Nearest
{
	Key *lists;
	Key *spare;
	Key *fresh;         /* the keys that one call is adding, in no order */
	uint32_t *admitted; /* counts the keys that were ever fresh... */
	uint32_t merged;    /* ...and this those of the calls before */
	uint32_t capacity;  /* of each list */
};

/* The shared memory that it takes, in keys. */
__host__ __device__ inline uint32_t
nearest_room(uint32_t capacity, uint32_t list_count)
{
	return (list_count + 1) * capacity + DEGREE + 1;
}

/* A barrier must follow. */
__device__ inline Nearest
nearest_make(Key *room, uint32_t capacity, uint32_t list_count)
{
	Key *spare = room + list_count * capacity;
	Key *fresh = spare + capacity;
	auto *admitted = reinterpret_cast<uint32_t *>(fresh + DEGREE);

	for (uint32_t i = threadIdx.x; i < list_count * capacity; i += DEGREE)
		room[i] = NO_KEY;
	if (threadIdx.x == 0)
		*admitted = 0;
	return {room, spare, fresh, admitted, 0, capacity};
}

__device__ inline Key *
nearest_list(const Nearest &nearest, uint32_t list)
{
	return nearest.lists + list * nearest.capacity;
}

/* A list keeps only keys that are less than this. */
__device__ inline Key
nearest_worst(const Nearest &nearest, uint32_t list)
{
	return nearest_list(nearest, list)[nearest.capacity - 1];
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
 * Every thread offers the list NO_KEY, or a key that it was never offered.  Says whether any was
 * kept.  As keys differ, each finds its own place in the merged list by counting the lesser ones.
 */
__device__ inline bool
nearest_offer(Nearest &nearest, uint32_t list, Key key)
{
	Key *kept = nearest_list(nearest, list);
	bool is_fresh = key < nearest_worst(nearest, list);

	if (is_fresh)
		nearest.fresh[atomicAdd(nearest.admitted, 1U) - nearest.merged] = key;

	uint32_t fresh_count = __syncthreads_count(is_fresh);

	if (fresh_count == 0)
		return false;
	if (is_fresh)
	{
		uint32_t place = count_less(nearest.fresh, fresh_count, key) +
						 count_less_in_order(kept, nearest.capacity, key);

		if (place < nearest.capacity)
			nearest.spare[place] = key;
	}
	for (uint32_t i = threadIdx.x; i < nearest.capacity; i += DEGREE)
	{
		uint32_t place = i + count_less(nearest.fresh, fresh_count, kept[i]);

		if (place < nearest.capacity)
			nearest.spare[place] = kept[i];
	}
	__syncthreads();
	for (uint32_t i = threadIdx.x; i < nearest.capacity; i += DEGREE)
		kept[i] = nearest.spare[i];
	__syncthreads();
	nearest.merged += fresh_count;
	return true;
}

#endif
