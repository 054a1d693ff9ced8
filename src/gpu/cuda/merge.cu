/*
 * Merges the lists that the search kernels made for a query, so that the host gets only as many
 * candidates as the query wants.  A block does one query.
 *
 * Lists from different trees may have the same position, and nearest_offer() needs keys that
 * differ.  So while they are merged, keys have their own place among the lists for a position.
 */
#include "gpu/cuda/nearest.cuh"

namespace
{

__device__ Key
with_position(Key key, uint32_t position)
{
	return key >> 32 << 32 | position;
}

/*
 * Merges up to DEGREE lists.  Each step takes the next few keys of every list.  The lists are in
 * order, so after a step of which nothing is kept, no later key can be kept either.
 */
__device__ void
merge_lists(Nearest &nearest, const Merge &merge, uint32_t first_list, uint32_t count)
{
	uint32_t depth = DEGREE / count;
	uint32_t list = first_list + threadIdx.x % count;
	bool has_list = threadIdx.x < depth * count;

	for (uint32_t first_rank = 0; first_rank < merge.wanted; first_rank += depth)
	{
		uint32_t rank = first_rank + threadIdx.x / count;
		uint32_t place = list * merge.wanted + rank;
		Key key = has_list && rank < merge.wanted ? merge.lists[place] : NO_KEY;

		if (!nearest_offer(nearest, 0, key == NO_KEY ? NO_KEY : with_position(key, place)))
			return;
	}
}

__global__ void
__launch_bounds__(DEGREE) merge_query(const Merge *merges)
{
	Merge merge = merges[blockIdx.x];
	Nearest nearest = nearest_make(block_memory + WARPS, merge.wanted, 1);

	__syncthreads();
	for (uint32_t first = 0; first < merge.list_count; first += DEGREE)
		merge_lists(nearest, merge, first, lesser(merge.list_count - first, DEGREE));
	for (uint32_t i = threadIdx.x; i < merge.wanted; i += DEGREE)
	{
		Key key = nearest_list(nearest, 0)[i];
		uint32_t place = key_position(key);

		if (key != NO_KEY)
			key = Key{place / merge.wanted} << 32 | key_position(merge.lists[place]);
		merge.candidates[i] = key;
	}
	if (threadIdx.x == 0)
		*merge.last = nearest_worst(nearest, 0);
}

} // namespace

cudaError_t
launch_merge(const Merge *merges, uint32_t count, uint32_t most_wanted)
{
	return launch(merge_query, count, (WARPS + nearest_room(most_wanted, 1)) * sizeof(Key), merges);
}
