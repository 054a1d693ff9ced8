/*
 * All that the GPU worker shares with the server.  There are no locks in it, so that a process may
 * stop or die at any point and hold up no other.
 */
#ifndef PMACCEL_GPU_QUEUE_H
#define PMACCEL_GPU_QUEUE_H

#include <stdatomic.h>
#include <stddef.h>

#include "gpu/library.h"

/* More backends than this take turns, or use the CPU. */
#define GPU_SLOTS 64

/* Holds a thousand queries of 128 dimensions.  Pages that are never used cost nothing. */
#define GPU_ITEM_BYTES (1 << 20)

/* An index's further parts are searched on the CPU. */
#define GPU_MAX_PARTS 256

#define GPU_MAX_MIRRORS 1024
#define GPU_PATH_SIZE 1024
#define GPU_FAULT_SIZE 512

/* An idle worker shows that it is alive this often. */
#define GPU_IDLE_PULSE_MS 200

typedef enum GpuState
{
	GPU_STARTING,
	GPU_READY,
	GPU_RESTARTING,
	GPU_UNAVAILABLE /* the last worker found no device that works */
} GpuState;

/* A slot goes round these in order.  Who may touch its request is given for each. */
typedef enum GpuSlotState
{
	SLOT_FREE,
	SLOT_CLAIMED,  /* the backend */
	SLOT_POSTED,   /* nobody; the backend may still take it back */
	SLOT_TAKEN,    /* the worker */
	SLOT_ANSWERED, /* the backend */
	SLOT_ABANDONED /* the worker, which frees it in place of answering */
} GpuSlotState;

/* Where the worker finds an index. */
typedef struct GpuSource
{
	uint64_t pool; /* PoolLive.identity */
	GpuShape shape;
	uint32_t database; /* these two are for the status view */
	uint32_t index;
	char path[GPU_PATH_SIZE];
} GpuSource;

/* One tree of an sstree. */
typedef struct GpuPart
{
	uint64_t id;
	uint32_t count;
	bool served; /* set by the worker: the answers cover this part */
} GpuPart;

typedef struct GpuTarget
{
	GpuSource source;
	uint32_t part_count;
	GpuPart parts[GPU_MAX_PARTS];
} GpuTarget;

/* A query and its answer, as in GpuQuery.  The vector follows the candidates. */
typedef struct GpuItem
{
	double passed;
	double limit;
	uint64_t candidate_count;
	uint64_t candidates[];
} GpuItem;

typedef struct GpuRequest
{
	GpuTarget target;
	bool is_patient; /* waits for the mirrors that it lacks; otherwise they are made afterwards */
	GpuKernel kernel;
	uint32_t wanted;
	uint32_t item_count;
	uint64_t items[GPU_ITEM_BYTES / sizeof(uint64_t)];
} GpuRequest;

/* For the status view, which may catch one half changed.  It is in use unless the index is zero. */
typedef struct GpuMirrorStatus
{
	_Atomic uint32_t index;
	uint32_t database;
	GpuShape shape;
	GpuMirrorFacts facts;
	uint64_t queries;
} GpuMirrorStatus;

typedef enum GpuCounter
{
	GPU_QUERIES,
	GPU_FALLBACKS,
	GPU_REQUESTS,
	GPU_BATCHES,
	GPU_PSB_SEARCHES,
	GPU_BRUTE_FORCE_SEARCHES,
	GPU_MIRRORS_BUILT,
	GPU_EVICTIONS,
	GPU_RESTARTS,
	GPU_COUNTERS
} GpuCounter;

/* Starts zeroed. */
typedef struct GpuQueue
{
	_Atomic uint32_t state;
	_Atomic int32_t supervisor_pid;
	_Atomic int32_t worker_pid;
	_Atomic int64_t pulse; /* gpu_clock() when the worker last got on with its work */
	_Atomic bool is_mirroring;
	_Atomic uint32_t doorbell;

	_Atomic uint64_t memory_setting; /* zero leaves it to the worker */
	_Atomic uint64_t memory_limit;
	_Atomic uint64_t counters[GPU_COUNTERS];
	char device[GPU_NAME_SIZE];
	char fault[GPU_FAULT_SIZE]; /* why the last worker ended */
	GpuMirrorStatus mirrors[GPU_MAX_MIRRORS];

	_Atomic uint32_t slots[GPU_SLOTS];
	GpuRequest requests[GPU_SLOTS];
} GpuQueue;

/* Milliseconds, the same in all processes. */
extern int64_t gpu_clock(void);

/* Sleeps while the word has this value, until it is woken, a signal comes, or the time is up. */
extern void gpu_wait(_Atomic uint32_t *word, uint32_t value, int milliseconds);

/* For a backend.  The first returns -1 if no slot is free; the last may come in any state. */
extern int gpu_slot_claim(GpuQueue *queue);
extern void gpu_slot_post(GpuQueue *queue, int slot);
extern void gpu_slot_give_up(GpuQueue *queue, int slot);

/* For the worker. */
extern bool gpu_slot_take(GpuQueue *queue, int slot);
extern void gpu_slot_answer(GpuQueue *queue, int slot);

/*
 * For when the worker is dead: answers every request as serving no part, and forgets the mirrors.
 */
extern void gpu_queue_clear_worker(GpuQueue *queue);

extern void gpu_request_serve_nothing(GpuRequest *request);

static inline size_t
gpu_item_words(const GpuShape *shape, uint32_t wanted)
{
	size_t vector_size = (size_t) shape->dimensions * shape->coordinate_size;

	return (sizeof(GpuItem) + vector_size + sizeof(uint64_t) - 1) / sizeof(uint64_t) + wanted;
}

static inline GpuItem *
gpu_request_item(GpuRequest *request, uint32_t number)
{
	return (GpuItem *) &request
		->items[number * gpu_item_words(&request->target.source.shape, request->wanted)];
}

static inline void *
gpu_item_vector(const GpuRequest *request, GpuItem *item)
{
	return item->candidates + request->wanted;
}

#endif
