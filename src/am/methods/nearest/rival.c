/*
 * Finds out whether the rival is slower than a given amount of work; see rival.h.  The planner's
 * estimates play no part, because they are what we cannot trust.
 *
 * Running the plan that far would always tell, but is wasted if the index then wins.  So we first
 * use what is certain and cheap to learn: the size of a table that the plan must read whole, or the
 * number of entries that match an index condition.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heaptoast.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "executor/nodeIndexscan.h"
#include "nodes/nodeFuncs.h"

#include "am/methods/nearest/rival.h"
#include "am/methods/sstree/sstree_method.h"
#include "common/compat.h"

/* These are on the low side, so that the rival is never taken for slower than it is. */
#define BUFFER_HIT_NS 100.0
#define BUFFER_READ_NS 1500.0
#define SCANNED_ROW_NS 20.0
#define FETCHED_ROW_NS 50.0
#define DETOASTING_NS 1500.0
#define DISTANCE_BYTES_PER_NS 8.0
#define LAUNCHING_WORKERS_NS 1e6

/* Scanning a page of a table that a CPU's cache may hold, and of a larger one. */
#define CACHED_PAGES ((64 << 20) / BLCKSZ)
#define CACHED_PAGE_NS 200.0
#define UNCACHED_PAGE_NS 600.0

/* An index is counted this far beyond what is asked, to spare most later counts. */
#define COUNTING_MARGIN 1.25

/* The part of an index scan's state that counting needs. */
typedef struct IndexCondition
{
	Relation index;
	ScanKey keys;
	int key_count;
	IndexRuntimeKeyInfo *runtime_keys;
	int runtime_key_count;
} IndexCondition;

/*
 * Each child has a hash table of its own for "x IN (SELECT ...)", but both fill it from one plan. A
 * table is filled again only if that plan's chgParam is set, and filling it clears that.  So the
 * children must not see each other's chgParam, or the second would go on with a stale table.
 */
typedef struct SharedPlan
{
	PlanState *plan;
	Bitmapset *changed; /* the chgParam of the child that is not running */
} SharedPlan;

double
buffer_work(void)
{
	const BufferUsage *used = &pgBufferUsage;

	return BUFFER_HIT_NS * (double) (used->shared_blks_hit + used->local_blks_hit) +
		   BUFFER_READ_NS * (double) (used->shared_blks_read + used->local_blks_read);
}

/* Of computing a row's distance, and offering it to the sort. */
static double
ranking_work(const Rival *rival)
{
	return rival->vector_size / DISTANCE_BYTES_PER_NS +
		   (rival->vector_size > TOAST_TUPLE_THRESHOLD ? DETOASTING_NS : 0);
}

static double
table_work(Relation table)
{
	const FormData_pg_class *entry = table->rd_rel;
	double density = entry->relpages > 0 ? Max(entry->reltuples, 0) / (double) entry->relpages : 0;
	BlockNumber pages = RelationGetNumberOfBlocks(table);
	double page_work = pages > CACHED_PAGES ? UNCACHED_PAGE_NS : CACHED_PAGE_NS;

	return pages * (page_work + density * SCANNED_ROW_NS);
}

/* Counts no further than is needed to reach "enough".  To count an sstree would be a search. */
static double
index_work(Rival *rival, const ScanState *scan, IndexCondition condition, double enough)
{
	double row_work = FETCHED_ROW_NS + (scan->ps.qual == NULL ? ranking_work(rival) : 0);
	IndexScanDesc counter;
	double work = 0;

	if (condition.index->rd_indam->amgettuple == NULL || is_sstree_index(condition.index))
		return 0;
	ExecIndexEvalRuntimeKeys(rival->context, condition.runtime_keys, condition.runtime_key_count);
	counter = begin_index_scan(scan->ss_currentRelation, condition.index,
							   scan->ps.state->es_snapshot, condition.key_count);
	index_rescan(counter, condition.keys, condition.key_count, NULL, 0);
	while (work < enough && index_getnext_tid(counter, ForwardScanDirection) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		work += row_work;
	}
	index_endscan(counter);
	return work;
}

static double
plain_scan_work(Rival *rival, const IndexScanState *scan, double enough)
{
	IndexCondition condition = {scan->iss_RelationDesc, scan->iss_ScanKeys, scan->iss_NumScanKeys,
								scan->iss_RuntimeKeys, scan->iss_NumRuntimeKeys};

	return scan->iss_NumOrderByKeys == 0 ? index_work(rival, &scan->ss, condition, enough) : 0;
}

static double
bitmap_scan_work(Rival *rival, const ScanState *scan, double enough)
{
	const BitmapIndexScanState *bitmap = (const BitmapIndexScanState *) outerPlanState(scan);

	if (!IsA(bitmap, BitmapIndexScanState) || bitmap->biss_NumArrayKeys > 0)
		return 0;
	return index_work(rival, scan,
					  (IndexCondition){bitmap->biss_RelationDesc, bitmap->biss_ScanKeys,
									   bitmap->biss_NumScanKeys, bitmap->biss_RuntimeKeys,
									   bitmap->biss_NumRuntimeKeys},
					  enough);
}

static double certain_work(Rival *rival, PlanState *node, double enough);

/* Which partitions are pruned as the plan runs is not known beforehand. */
static double
append_work(Rival *rival, const AppendState *append, double enough)
{
	double work = 0;

	if (append->as_prune_state != NULL && append->as_prune_state->do_exec_prune)
		return 0;
	for (int i = 0; i < append->as_nplans && work < enough; i++)
		work += certain_work(rival, append->appendplans[i], enough - work);
	return work;
}

static double
gather_work(Rival *rival, PlanState *gather, int workers, double enough)
{
	double processes = workers + 1;

	return LAUNCHING_WORKERS_NS +
		   certain_work(rival, outerPlanState(gather), enough * processes) / processes;
}

/* A hash join skips one side if the other is empty. */
static double
hash_join_work(Rival *rival, PlanState *join, double enough)
{
	double hashed = certain_work(rival, innerPlanState(join), enough);
	double probing = certain_work(rival, outerPlanState(join), hashed);

	return Min(hashed, probing);
}

/* The least work that a node takes, or else "enough" or more. */
static double
certain_work(Rival *rival, PlanState *node, double enough)
{
	check_stack_depth();
	if (node == NULL)
		return 0;
	switch (nodeTag(node))
	{
		case T_SeqScanState:
			return table_work(((ScanState *) node)->ss_currentRelation);
		case T_IndexScanState:
			return plain_scan_work(rival, (IndexScanState *) node, enough);
		case T_BitmapHeapScanState:
			return bitmap_scan_work(rival, (ScanState *) node, enough);
		case T_AppendState:
			return append_work(rival, (AppendState *) node, enough);
		case T_GatherState:
			return gather_work(rival, node, ((Gather *) node->plan)->num_workers, enough);
		case T_GatherMergeState:
			return gather_work(rival, node, ((GatherMerge *) node->plan)->num_workers, enough);
		case T_HashJoinState:
			return hash_join_work(rival, node, enough);
		case T_ResultState:
			if (((ResultState *) node)->resconstantqual != NULL)
				return 0;
			return certain_work(rival, outerPlanState(node), enough);
		case T_HashState:
		case T_NestLoopState:
		case T_SortState:
		case T_UniqueState:
		case T_WindowAggState:
			return certain_work(rival, outerPlanState(node), enough);
		default:
			return 0;
	}
}

static void
begin_sort(Rival *rival)
{
	const SortKeys *keys = rival->keys;

	rival->sort =
		tuplesort_begin_heap(ExecGetResultType(rival->plan), keys->count, keys->columns,
							 keys->operators, keys->collations, keys->nulls_first, work_mem, NULL,
							 rival->bound > 0 ? TUPLESORT_ALLOWBOUNDED : TUPLESORT_NONE);
	if (rival->bound > 0)
		tuplesort_set_bound(rival->sort, rival->bound);
}

/* What lies inside a subplan exists only once, hash tables included. */
static bool
find_shared_plans(PlanState *node, void *context)
{
	Rival *rival = context;
	ListCell *cell;

	if (list_member_ptr(node->state->es_subplanstates, node))
		return false;
	foreach(cell, node->subPlan)
	{
		const SubPlanState *use = lfirst(cell);

		if (use->subplan->useHashTable)
			rival->shared_plans = list_append_unique_ptr(rival->shared_plans, use->planstate);
	}
	return planstate_tree_walker(node, find_shared_plans, rival);
}

void
rival_share_subplans(Rival *rival, PlanState *other)
{
	ListCell *cell;

	find_shared_plans(other, rival);
	foreach(cell, rival->shared_plans)
	{
		SharedPlan *shared_plan = palloc0(sizeof(SharedPlan));

		shared_plan->plan = lfirst(cell);
		lfirst(cell) = shared_plan;
	}
}

static void
swap_changes(const Rival *rival)
{
	ListCell *cell;

	foreach(cell, rival->shared_plans)
	{
		SharedPlan *shared_plan = lfirst(cell);
		Bitmapset *changed = shared_plan->plan->chgParam;

		shared_plan->plan->chgParam = shared_plan->changed;
		shared_plan->changed = changed;
	}
}

static bool
outlasts(Rival *rival, double work)
{
	if (work > rival->certain && !rival->is_counted)
	{
		/* Each count starts from the beginning, so it goes at least twice as far as the last. */
		double enough = Max(COUNTING_MARGIN * work, 2 * rival->certain);

		rival->certain = certain_work(rival, rival->plan, enough);
		rival->is_counted = rival->certain < enough;
	}
	while (work > Max(rival->certain, rival->done))
	{
		double before = buffer_work();
		TupleTableSlot *row;

		if (rival->sort == NULL)
			begin_sort(rival);
		row = ExecProcNode(rival->plan);
		if (TupIsNull(row))
		{
			tuplesort_performsort(rival->sort);
			return false;
		}
		tuplesort_puttupleslot(rival->sort, row);
		rival->done += buffer_work() - before + FETCHED_ROW_NS + ranking_work(rival);
	}
	return true;
}

bool
rival_takes(Rival *rival, double work)
{
	bool takes;

	swap_changes(rival);
	takes = outlasts(rival, work);
	swap_changes(rival);
	return takes;
}

bool
rival_reset(Rival *rival)
{
	bool was_started = rival->sort != NULL;

	if (was_started)
		tuplesort_end(rival->sort);
	rival->sort = NULL;
	rival->done = rival->certain = 0;
	rival->is_counted = false;
	return was_started;
}
