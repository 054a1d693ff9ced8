/*
 * What the leader of a parallel build and its workers share, and say to each other.  Private to
 * this folder.
 *
 * Each worker has a queue from the leader and one to it.  To the leader go the chunks of its sorted
 * stream, ended by a bare Trailer, or else the answers to jobs.  From the leader come orders.
 */
#ifndef PMACCEL_PARALLEL_MESSAGES_H
#define PMACCEL_PARALLEL_MESSAGES_H

#include "access/genam.h"
#include "executor/instrument.h"
#include "storage/shm_mq.h"

#include "am/log/chunk.h"

/* Holds a few milliseconds of work, so that a page fault or a write of one side stops no other. */
#define QUEUE_SIZE ((size_t) 1 << 20)

/* The keys of the segment's table of contents. */
enum
{
	KEY_PLAN = 1,
	KEY_SCAN,
	KEY_QUEUES,
	KEY_QUERY_TEXT
};

/* A worker fills in the first two before it sends anything, and the rest just before it ends. */
typedef struct WorkerReport
{
	IndexBuildResult result;
	bool has_broken_chain;
	BufferUsage buffers;
	WalUsage wal;
} WorkerReport;

typedef struct BuildPlan
{
	Oid heap;
	Oid index;
	bool is_concurrent;
	size_t sort_memory; /* for each worker; zero if the leader alone reads the table */
	char draft_path[MAXPGPATH];
	WorkerReport reports[FLEXIBLE_ARRAY_MEMBER];
} BuildPlan;

typedef enum OrderKind
{
	ORDER_LOG, /* append the chunk to the base; "value" is its live_body_size */
	ORDER_JOB, /* run the job whose bytes follow in further messages; "value" is their number */
	ORDER_END
} OrderKind;

/* Ends each order, and each chunk of a stream, which so has the slack that chunk_next() needs. */
typedef struct Trailer
{
	uint64 kind;
	uint64 value;
} Trailer;

static inline shm_mq *
queue_to_worker(char *queues, int worker)
{
	return (shm_mq *) (queues + 2 * QUEUE_SIZE * worker);
}

static inline shm_mq *
queue_to_leader(char *queues, int worker)
{
	return (shm_mq *) (queues + 2 * QUEUE_SIZE * worker + QUEUE_SIZE);
}

/* "chunk" may be NULL.  Unless it waits, it may have to be repeated with the same arguments. */
static inline shm_mq_result
send_with_trailer(shm_mq_handle *queue, const Chunk *chunk, Trailer trailer, bool waits)
{
	shm_mq_iovec parts[] = {{NULL, 0}, {(const char *) &trailer, sizeof(trailer)}};

	if (chunk == NULL)
		return shm_mq_sendv(queue, parts + 1, 1, !waits, true);
	chunk_write_head(chunk);
	parts[0] = (shm_mq_iovec){chunk->bytes, chunk->size};
	return shm_mq_sendv(queue, parts, lengthof(parts), !waits, true);
}

#endif
