/*
 * The rows of the views pmaccel_gpu and pmaccel_gpu_mirrors.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "am/workers/gpu_setup.h"
#include "common/settings.h"
#include "common/shared.h"

PG_FUNCTION_INFO_V1(pmaccel_gpu_status);
PG_FUNCTION_INFO_V1(pmaccel_gpu_mirror_status);

enum
{
	COLUMN_STATE,
	COLUMN_DETAIL,
	COLUMN_DEVICE,
	COLUMN_WORKER_PID,
	COLUMN_MEMORY_LIMIT,
	COLUMN_MEMORY_USED,
	COLUMN_MIRRORS,
	COLUMN_COUNTERS, /* in the order of GpuCounter */
	COLUMNS = COLUMN_COUNTERS + GPU_COUNTERS
};

static const char *const state_names[] = {
	[GPU_STARTING] = "starting",
	[GPU_READY] = "ready",
	[GPU_RESTARTING] = "restarting",
	[GPU_UNAVAILABLE] = "unavailable",
};

static const char *const operator_names[] = {
	[GPU_EUCLIDEAN] = "<->",
	[GPU_COSINE] = "<=>",
	[GPU_NEGATIVE_INNER_PRODUCT] = "<#>",
};

static void
describe_worker(char **row)
{
	uint32 state = gpu_queue->state % lengthof(state_names);
	pid_t worker = gpu_queue->worker_pid;
	uint64 bytes = 0;
	int mirrors = 0;

	for (int i = 0; i < GPU_MAX_MIRRORS; i++)
		if (gpu_queue->mirrors[i].index != 0)
		{
			bytes += gpu_queue->mirrors[i].facts.bytes;
			mirrors++;
		}
	row[COLUMN_STATE] =
		pstrdup(state == GPU_READY && gpu_is_stalled() ? "stalled" : state_names[state]);
	if (worker != 0)
		row[COLUMN_WORKER_PID] = psprintf("%d", worker);
	if (state == GPU_READY)
	{
		row[COLUMN_DEVICE] = pnstrdup(gpu_queue->device, GPU_NAME_SIZE - 1);
		row[COLUMN_MEMORY_LIMIT] = psprintf(UINT64_FORMAT, (uint64) gpu_queue->memory_limit);
	}
	row[COLUMN_MEMORY_USED] = psprintf(UINT64_FORMAT, bytes);
	row[COLUMN_MIRRORS] = psprintf("%d", mirrors);
	for (int i = 0; i < GPU_COUNTERS; i++)
		row[COLUMN_COUNTERS + i] = psprintf(UINT64_FORMAT, (uint64) gpu_queue->counters[i]);
}

Datum
pmaccel_gpu_status(PG_FUNCTION_ARGS)
{
	char *row[COLUMNS] = {0};
	TupleDesc columns;
	char *fault;

	shared_require();
	fault = gpu_fault();
	row[COLUMN_DETAIL] = *fault != '\0' && may_see_paths() ? fault : NULL;
	if (gpu_queue != NULL)
		describe_worker(row);
	else
	{
		row[COLUMN_STATE] = "off";
		for (int i = COLUMN_MEMORY_USED; i < COLUMNS; i++)
			row[i] = "0";
	}
	get_call_result_type(fcinfo, NULL, &columns);
	PG_RETURN_DATUM(
		HeapTupleGetDatum(BuildTupleFromCStrings(TupleDescGetAttInMetadata(columns), row)));
}

static void
add_mirror(ReturnSetInfo *result, Oid index, const GpuMirrorStatus *mirror)
{
	Datum values[] = {
		ObjectIdGetDatum(index),
		CStringGetTextDatum(operator_names[mirror->shape.metric % lengthof(operator_names)]),
		Int64GetDatum((int64) mirror->facts.vectors),
		Int32GetDatum((int32) mirror->shape.dimensions),
		Int64GetDatum((int64) mirror->facts.bytes),
		Float8GetDatum(mirror->facts.read_share),
		Int64GetDatum((int64) mirror->queries),
	};
	bool isnull[lengthof(values)] = {0};

	tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
}

Datum
pmaccel_gpu_mirror_status(PG_FUNCTION_ARGS)
{
	shared_require();
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; gpu_queue != NULL && i < GPU_MAX_MIRRORS; i++)
	{
		const GpuMirrorStatus *mirror = &gpu_queue->mirrors[i];
		Oid index = mirror->index;

		if (OidIsValid(index) && mirror->database == MyDatabaseId)
			add_mirror((ReturnSetInfo *) fcinfo->resultinfo, index, mirror);
	}
	return (Datum) 0;
}
