/*
 * Starts and ends the workers of a parallel build; see parallel_build.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_language.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/syscache.h"

#include "am/parallel/leader.h"
#include "common/compat.h"

/* Jobs get one part in so many of maintenance_work_mem.  An sstree's is a sixteenth of a tree. */
#define CREW_MEMORY_RATIO 8

/* The least that work_mem may be. */
#define LEAST_SORT_MEMORY ((size_t) 64 << 10)

bool
leader_check(shm_mq_result result)
{
	if (likely(result != SHM_MQ_DETACHED))
		return result == SHM_MQ_SUCCESS;

	/* A worker sends its error before it detaches, but the signal may not have come yet. */
	HandleParallelMessageInterrupt();
	CHECK_FOR_INTERRUPTS();
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a parallel worker of the index build did not start, or has exited"),
			errhint("The server's log may say why."));
}

/*
 * The planner checks an index's expressions, but not its operator class.  A function in C may lack
 * the label and still be safe, but one in SQL or PL/pgSQL could fail in parallel mode.
 */
static bool
has_unsafe_support(Relation index)
{
	int count = IndexRelationGetNumberOfKeyAttributes(index) * index->rd_indam->amsupport;
	bool is_unsafe = false;

	for (int i = 0; i < count && !is_unsafe; i++)
	{
		HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(index->rd_support[i]));
		Form_pg_proc function;

		if (row == NULL)
			continue;
		function = (Form_pg_proc) GETSTRUCT(row);
		is_unsafe = function->proparallel != PROPARALLEL_SAFE && function->prolang != ClanguageId &&
					function->prolang != INTERNALlanguageId;
		ReleaseSysCache(row);
	}
	return is_unsafe;
}

/*
 * Before version 17 the server plans workers for btree alone, so we ask on every version.  The
 * empty table of a TRUNCATE could otherwise get some by its parallel_workers option.
 */
static int
workers_wanted(const IndexHandle *handle, Relation heap, Relation index)
{
	int workers;

	if (IsInParallelMode() || !ActiveSnapshotSet() || RelationGetNumberOfBlocks(heap) == 0 ||
		(handle->method->sort_order == NULL && handle->method->build_job == NULL))
		return 0;
	workers = plan_create_index_workers(RelationGetRelid(heap), RelationGetRelid(index));
	return workers > 0 && has_unsafe_support(index) ? 0 : workers;
}

static void
reserve_part(ParallelContext *context, size_t size)
{
	shm_toc_estimate_chunk(&context->estimator, size);
	shm_toc_estimate_keys(&context->estimator, 1);
}

static void *
make_part(ParallelContext *context, uint64 key, size_t size)
{
	void *part = shm_toc_allocate(context->toc, size);

	shm_toc_insert(context->toc, key, part);
	return part;
}

static size_t
sort_memory_for_each(int workers)
{
	size_t memory = (size_t) maintenance_work_mem * 1024;

	/* With its parallel_workers option, a table gets workers however little memory there is. */
	memory -= Min(2 * QUEUE_SIZE * workers, memory / 2);
	return Max(memory / (workers + 1), LEAST_SORT_MEMORY);
}

/* Returns the queues, or NULL if no segment could be had. */
static char *
make_segment(ParallelBuild *build, Relation heap, Relation index)
{
	ParallelContext *context = build->context;
	int workers = context->nworkers;
	const char *query = debug_query_string != NULL ? debug_query_string : "";
	size_t plan_size = sizeof(BuildPlan) + workers * sizeof(WorkerReport);
	Snapshot snapshot = shared_scan_snapshot(build->info);
	size_t scan_size = shared_scan_size(heap, snapshot);

	reserve_part(context, plan_size);
	reserve_part(context, scan_size);
	reserve_part(context, 2 * QUEUE_SIZE * workers);
	reserve_part(context, strlen(query) + 1);
	InitializeParallelDSM(context);
	if (context->seg == NULL || context->nworkers == 0)
	{
		shared_scan_begin(NULL, heap, build->info, snapshot);
		return NULL;
	}
	build->scan = make_part(context, KEY_SCAN, scan_size);
	shared_scan_begin(build->scan, heap, build->info, snapshot);
	build->plan = memset(make_part(context, KEY_PLAN, plan_size), 0, plan_size);
	build->plan->heap = RelationGetRelid(heap);
	build->plan->index = RelationGetRelid(index);
	build->plan->is_concurrent = build->info->ii_Concurrent;
	if (handle_sort_order(build->handle, &build->order) != NULL)
		build->plan->sort_memory = sort_memory_for_each(workers);
	strlcpy(build->plan->draft_path, build->handle->pool.path, MAXPGPATH);
	memcpy(make_part(context, KEY_QUERY_TEXT, strlen(query) + 1), query, strlen(query) + 1);
	return make_part(context, KEY_QUEUES, 2 * QUEUE_SIZE * workers);
}

static void
launch(ParallelBuild *build, char *queues)
{
	ParallelContext *context = build->context;

	for (int i = 0; i < context->nworkers; i++)
	{
		shm_mq_set_sender(shm_mq_create(queue_to_worker(queues, i), QUEUE_SIZE), MyProc);
		shm_mq_set_receiver(shm_mq_create(queue_to_leader(queues, i), QUEUE_SIZE), MyProc);
	}
	LaunchParallelWorkers(context);
	build->helper_count = context->nworkers_launched;
	for (int i = 0; i < build->helper_count; i++)
	{
		BackgroundWorkerHandle *process = context->worker[i].bgwhandle;

		build->helpers[i].to = shm_mq_attach(queue_to_worker(queues, i), context->seg, process);
		build->helpers[i].from = shm_mq_attach(queue_to_leader(queues, i), context->seg, process);
	}
}

static void
have_logged(void *context, Chunk *chunk)
{
	const ParallelBuild *build = context;

	leader_check(send_with_trailer(build->helpers[0].to, chunk,
								   (Trailer){ORDER_LOG, chunk->live_body_size}, true));
}

static void
leave_parallel_mode(ParallelBuild *build)
{
	DestroyParallelContext(build->context);
	ExitParallelMode();
}

ParallelBuild *
parallel_build_begin(IndexHandle *handle, Relation heap, Relation index, IndexInfo *info,
					 BulkAppend *base)
{
	int workers = workers_wanted(handle, heap, index);
	ParallelBuild *build;
	char *queues;

	if (workers == 0)
		return NULL;
	build = palloc0(sizeof(ParallelBuild) + workers * sizeof(Helper));
	build->handle = handle;
	build->info = info;
	EnterParallelMode();
	build->context = CreateParallelContext("pmaccel", "pmaccel_build_main", workers);
	queues = make_segment(build, heap, index);
	if (queues != NULL)
		launch(build, queues);
	ereport(DEBUG1, errmsg_internal("pmaccel asked for %d parallel workers, and got %d", workers,
									build->helper_count));
	if (build->helper_count == 0)
	{
		leave_parallel_mode(build);
		return NULL;
	}
	base->take = have_logged;
	base->taker = build;
	if (handle->method->sort_order == NULL)
	{
		crew_begin(build, (size_t) maintenance_work_mem * 1024 / CREW_MEMORY_RATIO);
		handle->index.crew = &build->crew;
	}
	return build;
}

/* The leader takes over the memory of workers that could not be had. */
size_t
parallel_build_sort_memory(const ParallelBuild *build)
{
	return build->plan->sort_memory * (build->context->nworkers + 1 - build->helper_count);
}

SharedScan *
parallel_build_scan(const ParallelBuild *build)
{
	return parallel_leader_participation ? build->scan : NULL;
}

void
parallel_build_end(ParallelBuild *build)
{
	build->handle->index.crew = NULL;
	for (int i = 0; i < build->helper_count; i++)
		leader_check(send_with_trailer(build->helpers[i].to, NULL, (Trailer){ORDER_END, 0}, true));
	WaitForParallelWorkersToFinish(build->context);
	for (int i = 0; i < build->helper_count; i++)
		InstrAccumParallelQuery(&build->plan->reports[i].buffers, &build->plan->reports[i].wal);
	leave_parallel_mode(build);
}
