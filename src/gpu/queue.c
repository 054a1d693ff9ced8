#include "gpu/queue.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int64_t
gpu_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void
gpu_wait(_Atomic uint32_t *word, uint32_t value, int milliseconds)
{
	struct timespec timeout = {milliseconds / 1000, milliseconds % 1000 * 1000000L};

	syscall(SYS_futex, word, FUTEX_WAIT, value, &timeout, NULL, 0);
}

static void
wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static bool
move_slot(GpuQueue *queue, int slot, uint32_t from, uint32_t to)
{
	return atomic_load(&queue->slots[slot]) == from &&
		   atomic_compare_exchange_strong(&queue->slots[slot], &from, to);
}

int
gpu_slot_claim(GpuQueue *queue)
{
	for (int slot = 0; slot < GPU_SLOTS; slot++)
		if (move_slot(queue, slot, SLOT_FREE, SLOT_CLAIMED))
			return slot;
	return -1;
}

void
gpu_slot_post(GpuQueue *queue, int slot)
{
	atomic_store(&queue->slots[slot], SLOT_POSTED);
	atomic_fetch_add(&queue->doorbell, 1);
	wake(&queue->doorbell);
}

/* The worker only moves a slot forward, so one that is in neither state is the backend's. */
void
gpu_slot_give_up(GpuQueue *queue, int slot)
{
	if (!move_slot(queue, slot, SLOT_POSTED, SLOT_FREE) &&
		!move_slot(queue, slot, SLOT_TAKEN, SLOT_ABANDONED))
		atomic_store(&queue->slots[slot], SLOT_FREE);
}

bool
gpu_slot_take(GpuQueue *queue, int slot)
{
	return move_slot(queue, slot, SLOT_POSTED, SLOT_TAKEN);
}

void
gpu_slot_answer(GpuQueue *queue, int slot)
{
	if (move_slot(queue, slot, SLOT_TAKEN, SLOT_ANSWERED))
		wake(&queue->slots[slot]);
	else
		atomic_store(&queue->slots[slot], SLOT_FREE);
}

void
gpu_request_serve_nothing(GpuRequest *request)
{
	for (int i = 0; i < GPU_MAX_PARTS; i++)
		request->target.parts[i].served = false;
}

void
gpu_queue_clear_worker(GpuQueue *queue)
{
	for (int slot = 0; slot < GPU_SLOTS; slot++)
	{
		uint32_t state = gpu_slot_take(queue, slot) ? SLOT_TAKEN : queue->slots[slot];

		if (state != SLOT_TAKEN && state != SLOT_ABANDONED)
			continue;
		gpu_request_serve_nothing(&queue->requests[slot]);
		gpu_slot_answer(queue, slot);
	}
	for (int i = 0; i < GPU_MAX_MIRRORS; i++)
		queue->mirrors[i].index = 0;
	queue->is_mirroring = false;
	queue->worker_pid = 0;
}
