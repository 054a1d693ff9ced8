/*
 * The GPU worker: the one process that uses the device.  It calls nothing of PostgreSQL's, and
 * shares only the queue with the server, so its death harms no one.
 */
#ifndef PMACCEL_GPU_WORKER_H
#define PMACCEL_GPU_WORKER_H

#include "gpu/queue.h"

/* Its exit statuses.  Either leaves the cause in GpuQueue.fault. */
#define GPU_EXIT_FAILED 1
#define GPU_EXIT_NO_DEVICE 2

extern void gpu_worker_main(GpuQueue *queue, const char *library_path) __attribute__((noreturn));

#endif
