/*
 * What the parts of the worker have in common.
 */
#ifndef PMACCEL_GPU_PROCESS_H
#define PMACCEL_GPU_PROCESS_H

#include "gpu/queue.h"

typedef struct GpuProcess
{
	GpuQueue *queue;
	const GpuLibrary *library;
	GpuDevice device;
} GpuProcess;

extern GpuProcess gpu_process;

/* Loads the library and opens the device, or ends the process. */
extern void gpu_process_start(GpuQueue *queue, const char *library_path);

/* Shows that the worker is getting on. */
extern void gpu_pulse(void);

/* False if the device lacked memory.  Any other failure ends the process. */
extern bool gpu_had_memory(GpuStatus status);

/* Never NULL. */
extern void *gpu_allocate(size_t size);

#endif
