#include "gpu/cuda/device.h"

#include <stdio.h>

static void (*report_progress)();
static uint32_t processor_count;
static cudaError_t failure_to_free = cudaSuccess;

/* The memory moves the width of its bus twice in each cycle. */
static uint64_t
peak_bandwidth()
{
	int kilohertz = 0;
	int bus_bits = 0;

	if (cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0) != cudaSuccess ||
		cudaDeviceGetAttribute(&bus_bits, cudaDevAttrGlobalMemoryBusWidth, 0) != cudaSuccess)
		return 0;
	return uint64_t{2000} * kilohertz * bus_bits / 8;
}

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
	device.peak_bandwidth = peak_bandwidth();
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
await_device(const char *action)
{
	check(cudaDeviceSynchronize(), action);
	report_progress();
}

void
await_kernel(cudaError_t launch_error, const char *action)
{
	check(launch_error, action);
	await_device(action);
}

void
device_free(void *memory) noexcept
{
	cudaError_t error = memory != nullptr ? cudaFree(memory) : cudaSuccess;

	if (error != cudaSuccess)
		failure_to_free = error;
}

void
Exchange::make_room(size_t host_bytes, size_t device_bytes)
{
	if (device_bytes > memory.bytes())
	{
		memory = DeviceArray<char>();
		memory = DeviceArray<char>(device_bytes + device_bytes / 2);
	}
	if (host_bytes > pinned_bytes)
	{
		size_t size = host_bytes + host_bytes / 2;
		void *grown = nullptr;

		check(cudaMallocHost(&grown, size), "allocate pinned memory");

		char *outgrown = std::exchange(pinned, static_cast<char *>(grown));

		pinned_bytes = size;
		if (outgrown != nullptr)
			check(cudaFreeHost(outgrown), "free pinned memory");
	}
}

void
Exchange::queue_upload(size_t start, size_t end) const
{
	check(cudaMemcpyAsync(memory.data() + start, pinned + start, end - start,
						  cudaMemcpyHostToDevice, nullptr),
		  "copy to the device");
}

void
Exchange::queue_download(size_t start, size_t end) const
{
	check(cudaMemcpyAsync(pinned + start, memory.data() + start, end - start,
						  cudaMemcpyDeviceToHost, nullptr),
		  "copy from the device");
}
