/*
 * A backend's exchange with the GPU worker, called by gpu/round.c.  The backend holds no lock or
 * epoch meanwhile, and stops waiting as soon as the worker makes no progress.
 */
#ifndef PMACCEL_GPU_REQUEST_H
#define PMACCEL_GPU_REQUEST_H

#include "am/workers/gpu_setup.h"

/* Waits for as long as the worker shows progress, even while it makes mirrors. */
#define GPU_PATIENT INT64_MAX

typedef struct GpuQuestion
{
	const void *vector;
	double passed;

	/* The answer, as in GpuQuery, in the current memory context.  It covers only these parts. */
	const uint64_t *parts;
	uint32 part_count;
	uint64_t *candidates;
	uint32 candidate_count;
	double limit;
} GpuQuestion;

typedef struct GpuExchange
{
	const GpuTarget *target;
	GpuKernel kernel;
	uint32 wanted;
	int64 deadline; /* by gpu_clock(), or GPU_PATIENT */
} GpuExchange;

static inline bool
gpu_is_ready(void)
{
	return gpu_queue != NULL && gpu_queue->state == GPU_READY && !gpu_is_stalled();
}

/* Questions that the worker does not answer, for whatever reason, are left as they were. */
extern void gpu_ask(const GpuExchange *exchange, GpuQuestion *questions, uint32 count);

/* Waits for a worker's first start, and raises an error if there is no GPU to be had. */
extern void gpu_require(void);

#endif
