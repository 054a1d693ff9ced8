/*
 * What the threads of a block do together.  All of them must call these functions, and all get the
 * same result: so a branch on it keeps them together, and may hold a barrier.
 */
#ifndef PMACCEL_GPU_BLOCK_CUH
#define PMACCEL_GPU_BLOCK_CUH

#include "gpu/cuda/kernels.h"

constexpr uint32_t WARP_SIZE = 32;
constexpr uint32_t WARPS = DEGREE / WARP_SIZE;
constexpr uint32_t WHOLE_WARP = 0xffffffffU;

/* All of a block's shared memory.  It starts with one key for each warp, for block_min(). */
extern __shared__ __align__(16) Key block_memory[];

__device__ inline Key
make_key(float value, uint32_t position)
{
	return Key{ordered_from_bits(__float_as_uint(value))} << 32 | position;
}

__device__ inline float
key_value(Key key)
{
	return __uint_as_float(bits_from_ordered(static_cast<uint32_t>(key >> 32)));
}

__device__ inline uint32_t
key_position(Key key)
{
	return static_cast<uint32_t>(key);
}

template <typename Number>
__device__ inline Number
lesser(Number a, Number b)
{
	return b < a ? b : a;
}

template <typename Number>
__device__ inline Number
greater(Number a, Number b)
{
	return a < b ? b : a;
}

/* The least of the threads' keys.  It is a barrier too. */
__device__ inline Key
block_min(Key key)
{
	for (uint32_t distance = WARP_SIZE / 2; distance > 0; distance /= 2)
		key = lesser(key, __shfl_xor_sync(WHOLE_WARP, key, distance));
	if (threadIdx.x % WARP_SIZE == 0)
		block_memory[threadIdx.x / WARP_SIZE] = key;
	__syncthreads();
	for (uint32_t warp = 0; warp < WARPS; warp++)
		key = lesser(key, block_memory[warp]);
	__syncthreads();
	return key;
}

template <typename Parameter>
inline cudaError_t
launch(void (*kernel)(Parameter), uint32_t blocks, size_t shared_bytes, Parameter parameter)
{
	void *parameters[] = {&parameter};

	return cudaLaunchKernel(kernel, dim3(blocks), dim3(DEGREE), parameters, shared_bytes, nullptr);
}

template <void (*KERNEL)(Grid)>
inline SearchKernel
search_kernel(decltype(SearchKernel::shared_bytes) shared_bytes)
{
	return {shared_bytes,
			[](size_t bytes, int *blocks) {
				return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, KERNEL, DEGREE, bytes);
			},
			[](const Grid &grid, uint32_t blocks, size_t bytes)
			{ return launch(KERNEL, blocks, bytes, grid); }};
}

#endif
