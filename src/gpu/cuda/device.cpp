#include "gpu/cuda/device.h"

#include <stdio.h>

static void (*report_progress)();
static uint32_t processor_count;
static cudaError_t failure_to_free = cudaSuccess;

GpuDevice
device_open(void (*pulse)())
{
	GpuDevice device = {};
	cudaDeviceProp properties = {};
	size_t free_bytes = 0;
	size_t total_bytes = 0;

	report_progress = pulse;
	check(cudaGetDeviceProperties(&properties, 0), "find a CUDA device");
	check(cudaSetDevice(0), "open the device");
	check(cudaMemGetInfo(&free_bytes, &total_bytes), "measure the device's memory");
	processor_count = properties.multiProcessorCount;
	(void) snprintf(device.name, sizeof(device.name), "%.*s", GPU_NAME_SIZE - 1, properties.name);
	device.free_bytes = free_bytes;
	return device;
}

uint32_t
device_processors()
{
	return processor_count;
}

void
check(cudaError_t error, const char *action)
{
	if (error != cudaSuccess)
		throw Failure{error == cudaErrorMemoryAllocation ? GPU_NO_MEMORY : GPU_FAILED, action,
					  cudaGetErrorString(error)};
	if (failure_to_free != cudaSuccess)
		throw Failure{GPU_FAILED, "free device memory", cudaGetErrorString(failure_to_free)};
}

void
await_kernel(cudaError_t launch_error, const char *action)
{
	check(launch_error, action);
	check(cudaDeviceSynchronize(), action);
	report_progress();
}

void
device_free(void *memory) noexcept
{
	cudaError_t error = memory != nullptr ? cudaFree(memory) : cudaSuccess;

	if (error != cudaSuccess)
		failure_to_free = error;
}
