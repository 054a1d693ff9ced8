/*
 * The GPU's settings, and the queue that leads to its worker.
 */
#ifndef PMACCEL_GPU_SETUP_H
#define PMACCEL_GPU_SETUP_H

#include "gpu/queue.h"

typedef enum KnnDevice
{
	KNN_DEVICE_AUTO,
	KNN_DEVICE_CPU,
	KNN_DEVICE_GPU
} KnnDevice;

extern int setting_knn_device;
extern int setting_gpu_min_work; /* kB */
extern int setting_gpu_memory;   /* kB */
extern int setting_gpu_timeout;  /* ms */

/*
 * NULL if there is no worker.  It lies outside the server's shared memory, which the worker lacks.
 */
extern GpuQueue *gpu_queue;

extern char gpu_library_path[MAXPGPATH];

extern void gpu_init(void);

/* Why the worker is not ready, or last was not; in the current memory context. */
extern char *gpu_fault(void);

/* Has a worker that was ready shown no progress for pmaccel.gpu_timeout? */
static inline bool
gpu_is_stalled(void)
{
	return gpu_clock() - gpu_queue->pulse > setting_gpu_timeout;
}

#endif
