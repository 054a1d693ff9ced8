/*
 * The shim's CUDA runtime.  As on a GPU, a kernel runs only after its launch has returned, and its
 * failure shows in a later call and in all after that.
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

#include "simt.h"

constexpr size_t MEMORY_BYTES = size_t{2} << 30;
constexpr size_t SMALL_MEMORY_BYTES = size_t{1} << 20;

/* Few, so that small tests reach both kernels. */
constexpr int PROCESSORS = 4;

static simt::Launch pending;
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

cudaError_t
cudaDeviceSynchronize()
{
	if (pending.blocks == 0)
		return sticky_error;
	make_trouble();
	if (sticky_error == cudaSuccess)
		simt::run_grid(pending);
	pending.blocks = 0;
	return sticky_error;
}

cudaError_t
simt::launch(const Launch &launch)
{
	if (cudaDeviceSynchronize() != cudaSuccess)
		return sticky_error;
	if (launch.blocks == 0 || launch.blocks > INT_MAX || launch.threads == 0 ||
		launch.threads > MAX_THREADS || launch.shared_bytes > MAX_SHARED_BYTES)
		return cudaErrorInvalidConfiguration;
	pending = launch;
	return cudaSuccess;
}

cudaError_t
cudaSetDevice(int device)
{
	return device != 0 || has_trouble("absent") ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t
cudaGetDeviceProperties(cudaDeviceProp *properties, int device)
{
	*properties = {"SIMT emulator", PROCESSORS};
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
cudaMemcpy(void *target, const void *source, size_t size, cudaMemcpyKind kind)
{
	if (cudaDeviceSynchronize() == cudaSuccess)
		simt::copy(target, source, size, kind);
	return sticky_error;
}

const char *
cudaGetErrorString(cudaError_t error)
{
	static const char *const strings[] = {"no error", "out of memory", "invalid configuration",
										  "no device", "launch failure"};

	return strings[error];
}
