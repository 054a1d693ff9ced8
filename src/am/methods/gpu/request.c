/*
 * Sends questions to the GPU worker through a slot of the shared queue, and waits; see request.h.
 *
 * The slot's state word orders the accesses.  We write the request before gpu_slot_post() stores
 * that word, and read the answers only after we have loaded SLOT_ANSWERED from it.  The word is
 * atomic, and both sides use sequentially consistent operations.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/wait_event.h"

#include "am/methods/gpu/request.h"
#include "am/pools/handle.h"
#include "common/settings.h"
#include "common/shared.h"

/*
 * A signal ends a wait at once.  The timeout is for a signal that arrives just before the wait, and
 * for noticing a stalled worker.
 */
#define WAIT_SLICE_MS 10

static bool
may_wait(const GpuExchange *exchange)
{
	return gpu_is_ready() && gpu_clock() <= exchange->deadline;
}

static int
claim_slot(const GpuExchange *exchange)
{
	int slot;

	while ((slot = gpu_slot_claim(gpu_queue)) < 0 && exchange->deadline == GPU_PATIENT &&
		   gpu_is_ready())
		shared_nap(1);
	return slot;
}

static void
give_up_slot(int code, Datum slot)
{
	gpu_slot_give_up(gpu_queue, DatumGetInt32(slot));
}

static void
write_request(GpuRequest *request, const GpuExchange *exchange, const GpuQuestion *questions,
			  uint32 count)
{
	const GpuTarget *target = exchange->target;
	const GpuShape *shape = &target->source.shape;

	memcpy(&request->target, target,
		   offsetof(GpuTarget, parts) + target->part_count * sizeof(GpuPart));
	request->is_patient = exchange->deadline == GPU_PATIENT;
	request->kernel = exchange->kernel;
	request->wanted = exchange->wanted;
	request->item_count = count;
	for (uint32 i = 0; i < count; i++)
	{
		GpuItem *item = gpu_request_item(request, i);

		item->passed = questions[i].passed;
		memcpy(gpu_item_vector(request, item), questions[i].vector,
			   (size_t) shape->dimensions * shape->coordinate_size);
	}
}

static bool
await_answer(const GpuExchange *exchange, int slot)
{
	uint32 state;

	while ((state = gpu_queue->slots[slot]) != SLOT_ANSWERED)
	{
		CHECK_FOR_INTERRUPTS();
		if (!may_wait(exchange))
			return false;
		pgstat_report_wait_start(PG_WAIT_EXTENSION);
		gpu_wait(&gpu_queue->slots[slot], state, WAIT_SLICE_MS);
		pgstat_report_wait_end();
	}
	return true;
}

/* Sizes come from the exchange, not the slot: a failing driver may have written anything there. */
static bool
read_answers(const GpuRequest *request, const GpuExchange *exchange, GpuQuestion *questions,
			 uint32 count)
{
	const GpuTarget *target = exchange->target;
	size_t item_words = gpu_item_words(&target->source.shape, exchange->wanted);
	uint64_t *parts = palloc(target->part_count * sizeof(uint64_t));
	uint32 part_count = 0;

	for (uint32 i = 0; i < target->part_count; i++)
		if (request->target.parts[i].served)
			parts[part_count++] = target->parts[i].id;
	for (uint32 i = 0; i < count && part_count > 0; i++)
	{
		const GpuItem *item = (const GpuItem *) &request->items[i * item_words];
		GpuQuestion *question = &questions[i];

		question->parts = parts;
		question->part_count = part_count;
		question->limit = item->limit;
		question->candidate_count = Min(item->candidate_count, exchange->wanted);
		question->candidates = palloc(question->candidate_count * sizeof(uint64_t));
		memcpy(question->candidates, item->candidates,
			   question->candidate_count * sizeof(uint64_t));
	}
	return part_count > 0;
}

static bool
ask_once(const GpuExchange *exchange, GpuQuestion *questions, uint32 count)
{
	int slot = claim_slot(exchange);
	volatile bool is_answered = false;

	if (slot < 0)
		return false;
	PG_ENSURE_ERROR_CLEANUP(give_up_slot, Int32GetDatum(slot));
	{
		write_request(&gpu_queue->requests[slot], exchange, questions, count);
		gpu_slot_post(gpu_queue, slot);
		is_answered = await_answer(exchange, slot) &&
					  read_answers(&gpu_queue->requests[slot], exchange, questions, count);
	}
	PG_END_ENSURE_ERROR_CLEANUP(give_up_slot, Int32GetDatum(slot));
	gpu_slot_give_up(gpu_queue, slot);
	return is_answered;
}

void
gpu_ask(const GpuExchange *exchange, GpuQuestion *questions, uint32 count)
{
	uint32 fitting = GPU_ITEM_BYTES / sizeof(uint64_t) /
					 gpu_item_words(&exchange->target->source.shape, exchange->wanted);

	Assert(!handle_in_epoch(NULL));
	for (uint32 done = 0; done < count && may_wait(exchange); done += fitting)
		if (!ask_once(exchange, questions + done, Min(count - done, fitting)))
			break;
}

void
gpu_require(void)
{
	static bool has_waited;
	int64 deadline = gpu_clock() + setting_gpu_timeout;

	while (gpu_queue != NULL && gpu_queue->state == GPU_STARTING && !has_waited &&
		   gpu_clock() < deadline)
		shared_nap(WAIT_SLICE_MS);
	has_waited = true;
	if (gpu_queue == NULL || gpu_queue->state == GPU_UNAVAILABLE ||
		(gpu_queue->state == GPU_STARTING && gpu_queue->supervisor_pid == 0))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("pmaccel.knn_device is \"gpu\", but no GPU is available"),
			(may_see_paths() ? errdetail : errdetail_log)("The GPU worker is not running: %s.",
														  gpu_fault()),
			gpu_queue == NULL
				? errhint(
					  "Set pmaccel.knn_device to \"auto\", or install pmaccel with nvcc on the PATH and restart the server.")
				: errhint("Set pmaccel.knn_device to \"auto\" to search on the CPU."));
}
