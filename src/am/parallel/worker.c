/*
 * A parallel worker of a build; see parallel_build.h.  PostgreSQL starts it at
 * pmaccel_build_main(), in the leader's transaction and with the leader's user and settings.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "am/heap/table_entries.h"
#include "am/log/append.h"
#include "am/parallel/messages.h"
#include "common/settings.h"
#include "index/build_crew.h"

/* An eighth of the largest default for wal_buffers. */
#define WAL_BETWEEN_CALLS (2U << 20)

typedef struct Worker
{
	const BuildPlan *plan;
	IndexHandle *handle;
	Relation index;
	shm_mq_handle *from_leader;
	shm_mq_handle *to_leader;
	bool has_ended;
	XLogRecPtr called_at; /* where our WAL ended when we last called the WAL writer */

	/* Kept from job to job, since the leader would wait for the page faults of a new one. */
	char *job;
	size_t job_room;
} Worker;

PGDLLEXPORT void pmaccel_build_main(dsm_segment *segment, shm_toc *contents);

/* The leader leaves the queues only if it has failed, and then reports its own error. */
static bool
got_through(shm_mq_result result)
{
	if (result == SHM_MQ_DETACHED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the leader of the index build has exited"));
	return result == SHM_MQ_SUCCESS;
}

static void
raise_unless_ok(const Worker *worker, PoolStatus status)
{
	if (status != POOL_OK)
		handle_raise(worker->handle, worker->index, status);
}

/*
 * Logging long keys takes longer than reading them, so the leader waits for us with a core idle.
 * The WAL writer can use that to write our WAL, but unasked it wakes too seldom.
 */
static void
log_chunk(Worker *worker, char *message, uint32 live_body_size)
{
	Chunk chunk = chunk_open(message);
	XLogRecPtr end;

	chunk.size = chunk.capacity;
	chunk.live_body_size = live_body_size;
	end = log_append(worker->index, LOG_DRAFT, &chunk);
	if (end >= worker->called_at + WAL_BETWEEN_CALLS)
	{
		worker->called_at = end;
		XLogSetAsyncXactLSN(end);
	}
}

static void
map_draft(const Worker *worker)
{
	IndexHandle *handle = worker->handle;

	if (handle->pool.base != NULL)
		return;
	raise_unless_ok(worker,
					pool_open(&handle->pool, shared_host(), handle->tag, worker->plan->draft_path));
	pool_choose_flusher(&handle->pool, setting_always_flush);
}

static void
receive_job(Worker *worker, size_t size)
{
	if (size > worker->job_room)
	{
		if (worker->job != NULL)
			pfree(worker->job);
		worker->job = allocate_array(worker->job_room = size);
	}
	for (Size done = 0, length; done < size; done += length)
	{
		void *piece;

		got_through(shm_mq_receive(worker->from_leader, &length, &piece, false));
		memcpy(worker->job + done, piece, length);
	}
}

static void
run_job(const Worker *worker)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "pmaccel job", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	IndexHandle *handle = worker->handle;
	JobAnswer answer;

	map_draft(worker);
	handle_begin(handle, worker->index);
	handle_end(handle, worker->index,
			   handle->method->build_job(&handle->index, worker->job, &answer));

	/* The leader's fence would not wait for our flushes. */
	pool_fence(&handle->pool);
	got_through(shm_mq_send(worker->to_leader, answer.size, answer.bytes, false, true));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/* Returns false if it does not wait, and no order has come. */
static bool
obey_order(Worker *worker, bool waits)
{
	Trailer trailer;
	void *message;
	Size size;

	CHECK_FOR_INTERRUPTS();
	if (!got_through(shm_mq_receive(worker->from_leader, &size, &message, !waits)))
		return false;
	memcpy(&trailer, (char *) message + size - sizeof(trailer), sizeof(trailer));
	if (trailer.kind == ORDER_LOG)
		log_chunk(worker, message, (uint32) trailer.value);
	else if (trailer.kind == ORDER_JOB)
	{
		receive_job(worker, trailer.value);
		run_job(worker);
	}
	else
		worker->has_ended = true;
	return true;
}

/*
 * The leader may be waiting to send us a chunk to log, and so not be reading.  We therefore never
 * wait for room without also watching for orders.
 */
static void
send_sorted(void *context, Chunk *chunk)
{
	Worker *worker = context;

	while (!got_through(send_with_trailer(worker->to_leader, chunk, (Trailer){0}, false)))
	{
		if (obey_order(worker, false))
			continue;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

static void
add_to_stream(void *stream, const IndexEntry *entry, bool alive)
{
	bulk_add(stream, entry, alive);
}

static void
sort_share(Worker *worker, Relation heap, SharedScan *scan, WorkerReport *report)
{
	IndexInfo *info = BuildIndexInfo(worker->index);
	BulkAppend stream = bulk_begin(worker->index, LOG_DRAFT, CHUNK_ENTRIES);
	SortOrder room;
	Sorter *sorter = sorter_begin_within(worker->index, handle_sort_order(worker->handle, &room),
										 worker->plan->sort_memory);

	info->ii_Concurrent = worker->plan->is_concurrent;
	report->result =
		table_entries_visit(worker->handle, heap, worker->index, info, scan, sorter_take, sorter);
	report->has_broken_chain = info->ii_BrokenHotChain;
	stream.take = send_sorted;
	stream.taker = worker;
	sorter_drain(sorter, add_to_stream, &stream);
	bulk_end(&stream);
	send_sorted(worker, NULL);
}

static void
attach_queues(Worker *worker, dsm_segment *segment, char *queues)
{
	shm_mq *from = queue_to_worker(queues, ParallelWorkerNumber);
	shm_mq *to = queue_to_leader(queues, ParallelWorkerNumber);

	shm_mq_set_receiver(from, MyProc);
	shm_mq_set_sender(to, MyProc);
	worker->from_leader = shm_mq_attach(from, segment, NULL);
	worker->to_leader = shm_mq_attach(to, segment, NULL);
}

/* The locks are those that the leader has, with which ours do not conflict. */
void
pmaccel_build_main(dsm_segment *segment, shm_toc *contents)
{
	BuildPlan *plan = shm_toc_lookup(contents, KEY_PLAN, false);
	WorkerReport *report = &plan->reports[ParallelWorkerNumber];
	LOCKMODE heap_lock = plan->is_concurrent ? ShareUpdateExclusiveLock : ShareLock;
	LOCKMODE index_lock = plan->is_concurrent ? RowExclusiveLock : AccessExclusiveLock;
	Relation heap = table_open(plan->heap, heap_lock);
	Worker worker = {.plan = plan, .index = index_open(plan->index, index_lock)};

	debug_query_string = shm_toc_lookup(contents, KEY_QUERY_TEXT, false);
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	InstrStartParallelQuery();
	attach_queues(&worker, segment, shm_toc_lookup(contents, KEY_QUEUES, false));
	worker.handle = handle_get(worker.index);

	/* So that an index expression which uses this index gets the error that the leader would. */
	worker.handle->building = true;
	if (plan->sort_memory > 0)
		sort_share(&worker, heap, shm_toc_lookup(contents, KEY_SCAN, false), report);
	while (!worker.has_ended)
		obey_order(&worker, true);
	handle_close(worker.handle);
	InstrEndParallelQuery(&report->buffers, &report->wal);
	index_close(worker.index, index_lock);
	table_close(heap, heap_lock);
}
