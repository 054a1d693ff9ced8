/*
 * The worker's loop.  It takes all requests that are waiting, and answers them as one batch.
 */
#include "gpu/worker.h"

#include <stdlib.h>

#include "gpu/mirrors.h"
#include "gpu/process.h"

typedef struct Job
{
	int slot;
	GpuRequest *request;
	GpuMirror *mirrors[GPU_MAX_PARTS];
	uint32_t mirror_count;
} Job;

static Job jobs[GPU_SLOTS];
static int job_count;

/* Parts that an impatient request lacked.  They are mirrored one at a time, between batches. */
static GpuTarget wish;
static uint32_t wishes_done;

static bool
pin_part(Job *job, GpuPart *part)
{
	GpuMirror *mirror =
		gpu_mirror_pin(&job->request->target.source, part, job->request->item_count);

	if (mirror != NULL)
		job->mirrors[job->mirror_count++] = mirror;
	part->served = mirror != NULL;
	return part->served;
}

static void
pin_existing(Job *job)
{
	GpuTarget *target = &job->request->target;
	bool is_complete = true;

	for (uint32_t i = 0; i < target->part_count; i++)
		is_complete &= pin_part(job, &target->parts[i]);
	if (!is_complete && !job->request->is_patient && wishes_done == wish.part_count)
	{
		wish = *target;
		wishes_done = 0;
	}
}

static void
make_missing(Job *job)
{
	GpuTarget *target = &job->request->target;

	for (uint32_t i = 0; i < target->part_count; i++)
		if (!target->parts[i].served)
		{
			gpu_mirror_make(&target->source, &target->parts[i], GPU_EVICT_ANY);
			pin_part(job, &target->parts[i]);
		}
}

/* Pins all that exists before it makes anything, so that a batch never evicts its own mirrors. */
static void
take_jobs(GpuQueue *queue)
{
	job_count = 0;
	for (int slot = 0; slot < GPU_SLOTS; slot++)
		if (gpu_slot_take(queue, slot))
		{
			Job *job = &jobs[job_count++];

			job->slot = slot;
			job->request = &queue->requests[slot];
			job->mirror_count = 0;
			pin_existing(job);
		}
	for (int i = 0; i < job_count; i++)
		if (jobs[i].request->is_patient)
			make_missing(&jobs[i]);
}

static uint32_t
query_count(const Job *job)
{
	return job->mirror_count > 0 ? job->request->item_count : 0;
}

static void
list_queries(GpuQuery *query)
{
	for (Job *job = jobs; job < jobs + job_count; job++)
		for (uint32_t i = 0; i < query_count(job); i++)
		{
			GpuItem *item = gpu_request_item(job->request, i);

			*query++ = (GpuQuery){.mirrors = job->mirrors,
								  .mirror_count = job->mirror_count,
								  .kernel = job->request->kernel,
								  .vector = gpu_item_vector(job->request, item),
								  .passed = item->passed,
								  .wanted = job->request->wanted,
								  .candidates = item->candidates};
		}
}

static void
record_answers(const GpuQuery *query)
{
	for (Job *job = jobs; job < jobs + job_count; job++)
		for (uint32_t i = 0; i < query_count(job); i++, query++)
		{
			GpuItem *item = gpu_request_item(job->request, i);

			item->limit = query->limit;
			item->candidate_count = query->candidate_count;
		}
}

/* False if the device has no room for the search, even without all other mirrors. */
static bool
search(GpuQueue *queue, uint32_t count)
{
	GpuQuery *queries = gpu_allocate(count * sizeof(GpuQuery));
	GpuTally tally;
	bool is_done;

	list_queries(queries);
	do
	{
		tally = (GpuTally){0};
		is_done = gpu_had_memory(gpu_process.library->search(queries, count, &tally));
	} while (!is_done && gpu_mirrors_evict(GPU_EVICT_ANY));
	if (is_done)
	{
		record_answers(queries);
		queue->counters[GPU_REQUESTS] += job_count;
		queue->counters[GPU_BATCHES]++;
		queue->counters[GPU_PSB_SEARCHES] += tally.psb;
		queue->counters[GPU_BRUTE_FORCE_SEARCHES] += tally.brute_force;
	}
	free(queries);
	return is_done;
}

static void
serve_batch(GpuQueue *queue)
{
	uint32_t count = 0;
	bool is_served;

	take_jobs(queue);
	for (int i = 0; i < job_count; i++)
		count += query_count(&jobs[i]);
	is_served = count == 0 || search(queue, count);
	for (int i = 0; i < job_count; i++)
	{
		if (!is_served)
			gpu_request_serve_nothing(jobs[i].request);
		gpu_slot_answer(queue, jobs[i].slot);
	}
	gpu_mirrors_unpin();
}

void
gpu_worker_main(GpuQueue *queue, const char *library_path)
{
	gpu_process_start(queue, library_path);
	gpu_mirrors_tend();
	gpu_pulse();
	queue->state = GPU_READY;
	for (;;)
	{
		/* Read first, so that a request that the batch misses ends the wait. */
		uint32_t rings = queue->doorbell;

		gpu_pulse();
		gpu_mirrors_tend();
		serve_batch(queue);
		if (wishes_done < wish.part_count)
			gpu_mirror_make(&wish.source, &wish.parts[wishes_done++], GPU_EVICT_IDLE);
		else
			gpu_wait(&queue->doorbell, rings, GPU_IDLE_PULSE_MS);
	}
}
