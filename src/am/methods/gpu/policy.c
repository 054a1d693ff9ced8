/*
 * Applies pmaccel.knn_device; see policy.h.
 *
 * Under "auto", a round goes to the GPU if the CPU would have to read enough bytes.  We then time
 * the round.  If it took longer than our estimate for the CPU, this session stays off the GPU for a
 * while.  So a slow or crowded device costs little, although nothing here knows how fast a device
 * is.
 */
#include "postgres.h"

#include "access/xact.h"

#include "am/methods/gpu/policy.h"
#include "am/methods/gpu/request.h"
#include "am/repair/readiness.h"

/*
 * We ask the device for more candidates than are wanted.  Its distances are approximate, so the
 * last few are too near its limit for the CPU to be sure of them.
 */
#define SPARE_CANDIDATES 16
#define SPARE_CANDIDATE_SHARE 8

/* The device settles GPU_MAX_CANDIDATES in a round.  For many more, each round repeats the work. */
#define MOST_WANTED (4 * GPU_MAX_CANDIDATES)

/* About what one core reads from memory. */
#define CPU_BYTES_PER_MS 1e7

/* A candidate costs the CPU its vector and a cache miss, which is worth about this much. */
#define CANDIDATE_OVERHEAD_BYTES 1024

/* The search that is saved must be this many times the work on its candidates. */
#define LEAST_GAIN 4

/* A tree is copied to the device only if it is at least this fraction of pmaccel.gpu_min_work. */
#define PARTS_PER_MIN_WORK 4

/* A round gives up on the device after so many times its estimate, and a scheduler's delay. */
#define PATIENCE_FACTOR 4
#define LEAST_PATIENCE_MS 20

/* Resting for this many times what a round lost keeps such losses to 2% of a session's time. */
#define REST_FACTOR 50
#define LONGEST_REST_MS 60000

static int64 rest_until;

/*
 * Under "gpu", raises an error if there is no device.  Only a statement's first round does so,
 * because one that has begun is answered to its end, by the CPU if need be.
 */
static void
require_device(const SstreeScan *scan)
{
	static TimestampTz admitted_statement;

	if (scan->position.row != 0 || admitted_statement == GetCurrentStatementStartTimestamp())
		return;
	gpu_require();
	admitted_statement = GetCurrentStatementStartTimestamp();
}

static bool
should_pay(IndexHandle *handle, Relation index, const SstreeScan *scans, uint32 count,
		   GpuPlan *plan)
{
	uint64 min_work = (uint64) setting_gpu_min_work * 1024;
	uint64 rerank_bytes =
		(uint64) plan->candidates * (scans->query_size + CANDIDATE_OVERHEAD_BYTES);
	SstreeWork work;

	if (gpu_queue->is_mirroring || gpu_clock() < rest_until || gpu_is_stalled())
		return false;
	handle_begin_read(handle, index);
	handle_end(handle, index, sstree_estimate(&handle->index, &work));
	plan->cpu_ms = (double) work.first_round_bytes * count / CPU_BYTES_PER_MS;
	plan->least_part_bytes = min_work / PARTS_PER_MIN_WORK;
	plan->deadline = gpu_clock() + LEAST_PATIENCE_MS + (int64) (PATIENCE_FACTOR * plan->cpu_ms);
	return work.first_round_bytes * count >= min_work &&
		   work.first_round_bytes >= Min(LEAST_GAIN * rerank_bytes, min_work);
}

bool
gpu_plan_round(IndexHandle *handle, Relation index, const SstreeScan *scans, uint32 count,
			   uint32 wanted, GpuPlan *plan)
{
	uint32 candidates = wanted + wanted / SPARE_CANDIDATE_SHARE + SPARE_CANDIDATES;
	bool is_chosen;

	*plan = (GpuPlan){.candidates = Min(candidates, GPU_MAX_CANDIDATES), .deadline = GPU_PATIENT};
	if (setting_knn_device == KNN_DEVICE_GPU)
	{
		require_device(scans);
		is_chosen = gpu_queue != NULL && wanted <= MOST_WANTED;
	}
	else
		is_chosen =
			candidates <= GPU_MAX_CANDIDATES && should_pay(handle, index, scans, count, plan);
	if (is_chosen)
		INSTR_TIME_SET_CURRENT(plan->began);
	return is_chosen;
}

void
gpu_note_round_end(const GpuPlan *plan, bool was_helped)
{
	instr_time spent;
	double lost_ms;

	if (plan->deadline == GPU_PATIENT)
		return;
	INSTR_TIME_SET_CURRENT(spent);
	INSTR_TIME_SUBTRACT(spent, plan->began);
	lost_ms = INSTR_TIME_GET_MILLISEC(spent) - (was_helped ? plan->cpu_ms : 0);
	if (lost_ms > 0)
		rest_until = gpu_clock() + (int64) Min(REST_FACTOR * lost_ms, LONGEST_REST_MS);
}
