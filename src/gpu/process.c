#include "gpu/process.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/worker.h"

GpuProcess gpu_process;

static void quit(int status, const char *cause) __attribute__((noreturn));

static void
quit(int status, const char *cause)
{
	(void) snprintf(gpu_process.queue->fault, GPU_FAULT_SIZE, "%s", cause);
	_exit(status);
}

void
gpu_pulse(void)
{
	gpu_process.queue->pulse = gpu_clock();
}

static const GpuLibrary *
load_library(const char *path)
{
	void *file = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const GpuLibrary *library = file != NULL ? dlsym(file, GPU_LIBRARY_SYMBOL) : NULL;

	if (library == NULL)
		quit(GPU_EXIT_NO_DEVICE, dlerror());
	if (library->version != GPU_LIBRARY_VERSION)
		quit(GPU_EXIT_NO_DEVICE, "the device library was built for another version of pmaccel");
	return library;
}

void
gpu_process_start(GpuQueue *queue, const char *library_path)
{
	gpu_process.queue = queue;
	gpu_process.library = load_library(library_path);
	if (gpu_process.library->open(gpu_pulse, &gpu_process.device) != GPU_OK)
		quit(GPU_EXIT_NO_DEVICE, gpu_process.library->fault());
	memcpy(queue->device, gpu_process.device.name, GPU_NAME_SIZE);
}

bool
gpu_had_memory(GpuStatus status)
{
	if (status == GPU_FAILED)
		quit(GPU_EXIT_FAILED, gpu_process.library->fault());
	return status == GPU_OK;
}

void *
gpu_allocate(size_t size)
{
	void *memory = malloc(size);

	if (memory == NULL)
		quit(GPU_EXIT_FAILED, "the worker is out of memory");
	return memory;
}
