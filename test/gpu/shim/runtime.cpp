/*
 * The shim's CUDA runtime.  Kernels and asynchronous copies are queued, and run in order only when
 * the host waits.  As on a GPU, a kernel's failure shows in a later call and in all after that.
 *
 * A test makes the device misbehave by creating files in the directory that SIMT_TROUBLE names:
 *   absent   there is no device
 *   full     its memory has room for SMALL_MEMORY_BYTES only, whatever it claims
 *   fail     the next kernel fails
 *   hang     the next kernel runs until the file is removed, and makes "hanging" as it starts
 *   crash    the next kernel kills the process, as a fault in the driver would
 */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "simt.h"

constexpr size_t MEMORY_BYTES = size_t{2} << 30;
constexpr size_t SMALL_MEMORY_BYTES = size_t{1} << 20;

/* What one processor can hold at once. */
constexpr size_t PROCESSOR_BLOCKS = 6;
constexpr size_t PROCESSOR_SHARED_BYTES = size_t{100} << 10;

/* Few, so that small tests reach both kernels. */
int simt::processors = 4;
simt::Counts simt::counts;

static std::vector<std::function<void()>> queued;
static cudaError_t sticky_error;

void
simt::fault(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	(void) fputs("SIMT fault: ", stderr);
	(void) vfprintf(stderr, format, arguments);
	(void) fputc('\n', stderr);
	va_end(arguments);
	abort();
}

static const char *
trouble_path(const char *name)
{
	static char path[PATH_MAX];
	const char *directory = getenv("SIMT_TROUBLE");

	if (directory == nullptr)
		return "";
	(void) snprintf(path, sizeof(path), "%s/%s", directory, name);
	return path;
}

static bool
has_trouble(const char *name)
{
	const char *path = trouble_path(name);

	return *path != '\0' && access(path, F_OK) == 0;
}

static void
make_trouble()
{
	const rlimit no_core = {0, 0};

	if (has_trouble("hang"))
		close(creat(trouble_path("hanging"), 0644));
	while (has_trouble("hang"))
		usleep(1000);
	if (has_trouble("crash") && setrlimit(RLIMIT_CORE, &no_core) == 0)
		(void) raise(SIGSEGV);
	if (has_trouble("fail"))
		sticky_error = cudaErrorLaunchFailure;
}

static void
run_queued()
{
	for (const auto &work : queued)
		work();
	queued.clear();
}

cudaError_t
cudaDeviceSynchronize()
{
	simt::counts.waits += !queued.empty();
	run_queued();
	return sticky_error;
}

cudaError_t
simt::launch(const Launch &launch)
{
	if (sticky_error != cudaSuccess)
		return sticky_error;
	if (launch.blocks == 0 || launch.blocks > INT_MAX || launch.threads == 0 ||
		launch.threads > MAX_THREADS || launch.shared_bytes > MAX_SHARED_BYTES)
		return cudaErrorInvalidConfiguration;
	counts.launches++;
	counts.blocks += launch.blocks;
	queued.emplace_back(
		[launch]
		{
			make_trouble();
			if (sticky_error == cudaSuccess)
				run_grid(launch);
		});
	return cudaSuccess;
}

int
simt::resident_blocks(size_t shared_bytes)
{
	return std::min(PROCESSOR_BLOCKS, PROCESSOR_SHARED_BYTES / (shared_bytes + 1));
}

cudaError_t
cudaSetDevice(int device)
{
	return device != 0 || has_trouble("absent") ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t
cudaGetDeviceProperties(cudaDeviceProp *properties, int device)
{
	*properties = {"SIMT emulator", simt::processors};
	return cudaSetDevice(device);
}

/* Its memory has no clock and no bus. */
cudaError_t
cudaDeviceGetAttribute(int *value, cudaDeviceAttr /* attribute */, int device)
{
	*value = 0;
	return cudaSetDevice(device);
}

cudaError_t
cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
	*free_bytes = MEMORY_BYTES - simt::allocated_bytes();
	*total_bytes = MEMORY_BYTES;
	return sticky_error;
}

cudaError_t
cudaMalloc(void **memory, size_t size)
{
	if (sticky_error != cudaSuccess)
		return sticky_error;
	if (simt::allocated_bytes() + size > (has_trouble("full") ? SMALL_MEMORY_BYTES : MEMORY_BYTES))
		return cudaErrorMemoryAllocation;
	*memory = simt::allocate(size);
	simt::counts.allocations++;
	return cudaSuccess;
}

cudaError_t
cudaFree(void *memory)
{
	cudaError_t error = cudaDeviceSynchronize();

	simt::release(memory);
	return error;
}

cudaError_t
cudaMallocHost(void **memory, size_t size)
{
	if (sticky_error != cudaSuccess)
		return sticky_error;
	*memory = simt::allocate_pinned(size);
	simt::counts.allocations++;
	return cudaSuccess;
}

cudaError_t
cudaFreeHost(void *memory)
{
	cudaError_t error = cudaDeviceSynchronize();

	simt::release_pinned(memory);
	return error;
}

cudaError_t
cudaMemcpy(void *target, const void *source, size_t size, cudaMemcpyKind kind)
{
	simt::counts.waits++;
	run_queued();
	if (sticky_error == cudaSuccess)
		simt::copy(target, source, size, kind);
	return sticky_error;
}

/* CUDA takes pageable memory too, but may then make the host wait. */
cudaError_t
cudaMemcpyAsync(void *target, const void *source, size_t size, cudaMemcpyKind kind,
				void * /* stream */)
{
	const void *on_host = kind == cudaMemcpyHostToDevice ? source : target;

	if (!simt::is_pinned(on_host, size))
		simt::fault("cudaMemcpyAsync of host memory that is not pinned");
	if (sticky_error != cudaSuccess)
		return sticky_error;
	simt::counts.pinned_copies++;
	simt::set_accessible(on_host, size, false);
	queued.emplace_back(
		[=]
		{
			simt::set_accessible(on_host, size, true);
			if (sticky_error == cudaSuccess)
				simt::copy(target, source, size, kind);
		});
	return cudaSuccess;
}

const char *
cudaGetErrorString(cudaError_t error)
{
	static const char *const strings[] = {"no error", "out of memory", "invalid configuration",
										  "no device", "launch failure"};

	return strings[error];
}
