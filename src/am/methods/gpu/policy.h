/*
 * Decides whether a round of an sstree search goes to the GPU.  Called by gpu/round.c.
 */
#ifndef PMACCEL_GPU_POLICY_H
#define PMACCEL_GPU_POLICY_H

#include "portability/instr_time.h"

#include "am/pools/handle.h"
#include "am/workers/gpu_setup.h"
#include "index/sstree/sstree.h"

typedef struct GpuPlan
{
	uint32 candidates;       /* for each scan */
	uint64 least_part_bytes; /* smaller trees stay on the CPU */
	int64 deadline;          /* as in GpuExchange */
	double cpu_ms;           /* what the CPU is expected to take */
	instr_time began;
} GpuPlan;

/* All that a server without a GPU pays. */
static inline bool
gpu_is_possible(void)
{
	return setting_knn_device == KNN_DEVICE_GPU ||
		   (setting_knn_device == KNN_DEVICE_AUTO && gpu_queue != NULL &&
			gpu_queue->state == GPU_READY);
}

/* False leaves the round to the CPU.  Raises an error if the GPU is demanded and there is none. */
extern bool gpu_plan_round(IndexHandle *handle, Relation index, const SstreeScan *scans,
						   uint32 count, uint32 wanted, GpuPlan *plan);

/* Learns from a round that was planned. */
extern void gpu_note_round_end(const GpuPlan *plan, bool was_helped);

#endif
