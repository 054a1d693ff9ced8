/*
 * The SIMT shim: as much of CUDA as the device library uses, on one host thread.  It is for tests
 * only, and stricter than a GPU: see the README in src/gpu for what it refuses.
 */
#ifndef PMACCEL_SHIM_CUDA_RUNTIME_H
#define PMACCEL_SHIM_CUDA_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): CUDA chose the names */

enum cudaError_t
{
	cudaSuccess,
	cudaErrorMemoryAllocation,
	cudaErrorInvalidConfiguration,
	cudaErrorNoDevice,
	cudaErrorLaunchFailure
};

enum cudaMemcpyKind
{
	cudaMemcpyHostToDevice,
	cudaMemcpyDeviceToHost
};

enum cudaDeviceAttr
{
	cudaDevAttrMemoryClockRate,
	cudaDevAttrGlobalMemoryBusWidth
};

struct cudaDeviceProp
{
	char name[256];
	int multiProcessorCount;
};

struct dim3
{
	explicit dim3(unsigned x) : x(x)
	{
	}

	unsigned x;
};

struct alignas(16) float4
{
	float x, y, z, w;
};

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes);
cudaError_t cudaMalloc(void **memory, size_t size);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMallocHost(void **memory, size_t size);
cudaError_t cudaFreeHost(void *memory);
cudaError_t cudaMemcpy(void *target, const void *source, size_t size, cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t size, cudaMemcpyKind kind,
							void *stream);
cudaError_t cudaDeviceSynchronize();
const char *cudaGetErrorString(cudaError_t error);

namespace simt
{

struct Site
{
	const char *file;
	int line;
};

struct Launch
{
	void (*run_thread)(const Launch &launch);
	void (*kernel)();
	unsigned blocks;
	unsigned threads;
	size_t shared_bytes;
	alignas(16) char parameter[256];
};

cudaError_t launch(const Launch &launch);
int resident_blocks(size_t shared_bytes);

/* These never change within a thread. */
__attribute__((const)) unsigned thread_index();
__attribute__((const)) unsigned block_index();

int barrier(bool vote, Site site);
unsigned long long shuffle(unsigned mask, unsigned long long value, unsigned lane_mask, Site site);

template <typename Parameter>
__attribute__((no_sanitize_thread)) void
run_thread(const Launch &launch)
{
	reinterpret_cast<void (*)(Parameter)>(launch.kernel)(
		*reinterpret_cast<const Parameter *>(launch.parameter));
}

} // namespace simt

template <typename Parameter>
cudaError_t
cudaLaunchKernel(void (*kernel)(Parameter), dim3 grid, dim3 block, void **parameters,
				 size_t shared_bytes, void * /* stream */)
{
	simt::Launch launch = {simt::run_thread<Parameter>,
						   reinterpret_cast<void (*)()>(kernel),
						   grid.x,
						   block.x,
						   shared_bytes,
						   {}};
	constexpr size_t size = sizeof(Parameter); /* NOLINT(bugprone-sizeof-expression) */

	static_assert(size <= sizeof(launch.parameter), "the parameter must fit");
	__builtin_memcpy(launch.parameter, parameters[0], size);
	return simt::launch(launch);
}

template <typename Parameter>
cudaError_t
cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void (* /* kernel */)(Parameter),
											  int /* threads */, size_t shared_bytes)
{
	*blocks = simt::resident_blocks(shared_bytes);
	return cudaSuccess;
}

#define __align__(bytes) __attribute__((aligned(bytes)))
#define __host__
#define __device__
#define __global__
#define __launch_bounds__(threads)

/* Only "extern __shared__ unsigned long long block_memory[]" is provided for. */
#define __shared__

#define threadIdx (dim3(simt::thread_index()))
#define blockIdx (dim3(simt::block_index()))

#define __syncthreads() ((void) simt::barrier(false, {__FILE__, __LINE__}))
#define __syncthreads_count(vote) simt::barrier(vote, {__FILE__, __LINE__})
#define __shfl_xor_sync(mask, value, lanes) simt::shuffle(mask, value, lanes, {__FILE__, __LINE__})

#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)

unsigned atomicAdd(unsigned *counter, unsigned amount);
unsigned long long atomicAdd(unsigned long long *counter, unsigned long long amount);

/* NOLINTEND(bugprone-reserved-identifier) */

#endif
