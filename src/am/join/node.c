/*
 * Runs a Batched Index Join.  The executor has set up the NestLoop below our node, and that loop's
 * children.  We run the loop in its place: the outer rows come from a batch (outer_rows.h), and the
 * inner ones from lookups that were made for the whole batch (inner_rows.h).  The join's conditions
 * and projection are the loop's own, and run in the same order as in ExecNestLoop().
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "commands/explain.h"
#include "executor/executor.h"

#include "am/join/inner_rows.h"
#include "am/join/join.h"

/* In the dynamic shared memory of a parallel query. */
typedef struct SharedJoin
{
	bool leader_reads_all;
	pg_atomic_uint64 batches;
} SharedJoin;

typedef struct BatchJoinState
{
	CustomScanState scan;
	NestLoopState *loop;
	bool has_started;
	InnerRows *inner; /* NULL if the loop must run by itself */
	OuterRows outer;
	ReadAhead ahead;

	uint32 next_row;  /* of the batch; the current one is the one before */
	bool is_in_row;   /* the current one may have further inner rows */
	bool has_matched; /* it has had one that passed the join's condition */
	int64 batches;
	SharedJoin *shared; /* or NULL */

	bool only_counts;    /* see is_only_counted() */
	uint32 counted_rows; /* that we have yet to return */
} BatchJoinState;

static void
begin(CustomScanState *node, EState *executor, int flags)
{
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	/*
	 * set_plan_references() needed the loop's expressions here.  But EXPLAIN can print some, such
	 * as a field of a subquery's record, only by following Vars down the plan.  They mean the same.
	 */
	plan->custom_scan_tlist = plan->custom_private;
	outerPlanState(node) = ExecInitNode(outerPlan(plan), executor, flags);
}

/*
 * EvalPlanQual has the scans return given rows.  Under SERIALIZABLE and old_snapshot_threshold,
 * each read needs the driver's own steps.  A plan may be run under those though it was not made so.
 */
static bool
may_batch(const EState *executor)
{
	return executor->es_epq_active == NULL && IsMVCCSnapshot(executor->es_snapshot) &&
		   !IsolationIsSerializable() && !snapshots_can_expire();
}

/* As for count(*): the joined rows have no columns and no conditions, so they are all alike. */
static bool
is_only_counted(const BatchJoinState *state)
{
	const JoinState *join = &state->loop->js;

	return (join->jointype == JOIN_INNER || join->jointype == JOIN_SEMI) &&
		   join->ps.plan->targetlist == NIL && join->joinqual == NULL && join->ps.qual == NULL &&
		   join->ps.instrument == NULL && state->scan.ss.ps.ps_ProjInfo == NULL &&
		   state->inner->stock.is_index_only && !state->inner->wants_columns;
}

static pg_noinline void
start(BatchJoinState *state)
{
	PlanState *loop = outerPlanState(state);
	MemoryContext caller = MemoryContextSwitchTo(loop->state->es_query_cxt);
	InnerScan scan;

	state->has_started = true;
	if (IsA(loop, NestLoopState) && may_batch(loop->state) &&
		inner_scan_describe(innerPlanState(loop), &scan))
	{
		state->loop = (NestLoopState *) loop;
		outer_rows_init(&state->outer, state->loop, scan.runtime_keys, scan.runtime_key_count);
		state->inner = inner_rows_begin(&scan, state->loop, &state->outer);
		loop->ps_ExprContext->ecxt_outertuple = state->outer.slot;
		state->only_counts = is_only_counted(state);
	}
	MemoryContextSwitchTo(caller);
}

static pg_noinline bool
read_batch(BatchJoinState *state)
{
	outer_rows_read(&state->outer, read_ahead_limit(&state->ahead, &state->scan.ss.ps));
	state->next_row = 0;
	if (state->outer.count == 0)
		return false;
	state->ahead.rows_read += state->outer.count;
	state->batches++;
	inner_rows_look_up(state->inner);
	return true;
}

/* Returns false after the last outer row. */
static inline bool
begin_row(BatchJoinState *state)
{
	PlanState *inner = innerPlanState(state->loop);

	if (state->next_row == state->outer.count && !read_batch(state))
		return false;
	outer_rows_make_current(&state->outer, state->next_row++);
	state->is_in_row = true;
	state->has_matched = false;

	/* A hashed subquery in the scan's filter must hear of parameters from above the join. */
	if (unlikely(inner->chgParam != NULL))
		ExecReScan(inner);
	else if (unlikely(inner->instrument != NULL))
		InstrEndLoop(inner->instrument);
	return true;
}

static inline TupleTableSlot *
next_inner_row(BatchJoinState *state)
{
	Instrumentation *instrument = innerPlanState(state->loop)->instrument;
	TupleTableSlot *row;

	if (unlikely(instrument != NULL))
		InstrStartNode(instrument);
	row = inner_rows_next(state->inner, state->next_row - 1);
	if (unlikely(instrument != NULL))
		InstrStopNode(instrument, row != NULL);
	return row;
}

/* Takes one step in the current outer row, and returns true if that gives a joined row. */
static inline bool
pair_rows(BatchJoinState *state)
{
	JoinState *join = &state->loop->js;
	ExprContext *context = join->ps.ps_ExprContext;

	context->ecxt_innertuple = next_inner_row(state);
	if (context->ecxt_innertuple == NULL)
	{
		state->is_in_row = false;
		context->ecxt_innertuple = state->loop->nl_NullInnerTupleSlot;
		return !state->has_matched && (join->jointype == JOIN_LEFT || join->jointype == JOIN_ANTI);
	}
	if (!ExecQual(join->joinqual, context))
	{
		InstrCountFiltered1(join, 1);
		return false;
	}
	state->has_matched = true;
	state->is_in_row = inner_rows_wants_more(state->inner, state->next_row - 1);
	return join->jointype != JOIN_ANTI;
}

/* Returns false if the next match needs the usual steps, or if there is none. */
static pg_noinline bool
count_rows(BatchJoinState *state)
{
	while (state->next_row < state->outer.count || read_batch(state))
	{
		state->counted_rows = inner_rows_count_visible(state->inner, &state->next_row);
		if (state->counted_rows > 0 || state->next_row < state->outer.count)
			break;
	}
	return state->counted_rows > 0;
}

static inline TupleTableSlot *
next_joined_row(BatchJoinState *state)
{
	PlanState *loop = &state->loop->js.ps;

	if (state->only_counts && !state->is_in_row && count_rows(state))
	{
		state->counted_rows--;
		return ExecProject(loop->ps_ProjInfo);
	}
	while (state->is_in_row || begin_row(state))
	{
		ResetExprContext(loop->ps_ExprContext);
		if (!pair_rows(state))
			continue;
		if (ExecQual(loop->qual, loop->ps_ExprContext))
			return ExecProject(loop->ps_ProjInfo);
		InstrCountFiltered2(loop, 1);
	}
	return NULL;
}

static inline TupleTableSlot *
run_loop(BatchJoinState *state)
{
	PlanState *loop = outerPlanState(state);
	TupleTableSlot *row;

	if (state->inner == NULL)
		return ExecProcNode(loop);
	if (unlikely(loop->instrument != NULL))
		InstrStartNode(loop->instrument);
	row = next_joined_row(state);
	if (unlikely(loop->instrument != NULL))
		InstrStopNode(loop->instrument, row != NULL);
	return row;
}

static pg_noinline TupleTableSlot *
make_row(BatchJoinState *state)
{
	PlanState *own = &state->scan.ss.ps;
	TupleTableSlot *row;

	if (unlikely(!state->has_started))
		start(state);
	row = run_loop(state);
	if (own->ps_ProjInfo == NULL || TupIsNull(row))
		return row;
	ResetExprContext(own->ps_ExprContext);
	own->ps_ExprContext->ecxt_scantuple = row;
	return ExecProject(own->ps_ProjInfo);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	BatchJoinState *state = (BatchJoinState *) node;

	if (state->counted_rows == 0)
		return make_row(state);
	state->counted_rows--;
	return state->loop->js.ps.ps_ResultTupleSlot;
}

/* We never call ExecProcNode() on the loop, so we cannot leave its rescan to that. */
static void
rescan(CustomScanState *node)
{
	BatchJoinState *state = (BatchJoinState *) node;

	state->outer.count = state->next_row = state->counted_rows = 0;
	state->outer.has_ended = state->is_in_row = false;
	read_ahead_restart(&state->ahead);
	ExecReScan(outerPlanState(node));
}

static void
end(CustomScanState *node)
{
	BatchJoinState *state = (BatchJoinState *) node;

	if (state->inner != NULL)
		inner_rows_end(state->inner);
	ExecEndNode(outerPlanState(node));
}

static Size
shared_size(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedJoin);
}

static void
share(CustomScanState *node, ParallelContext *context, void *memory)
{
	BatchJoinState *state = (BatchJoinState *) node;

	state->shared = memory;
	state->shared->leader_reads_all = read_ahead_reads_all(&state->ahead, &node->ss.ps);
	pg_atomic_init_u64(&state->shared->batches, 0);
}

static void
attach(CustomScanState *node, shm_toc *contents, void *memory)
{
	BatchJoinState *state = (BatchJoinState *) node;

	state->shared = memory;
	state->ahead.leader_reads_all = state->shared->leader_reads_all;
}

/* The leader's count misses the workers that are still running, as they may be under a LIMIT. */
static void
detach(CustomScanState *node)
{
	BatchJoinState *state = (BatchJoinState *) node;

	if (state->shared != NULL)
		state->batches = (int64) pg_atomic_add_fetch_u64(&state->shared->batches, state->batches);
	state->shared = NULL;
}

static void
explain(CustomScanState *node, List *ancestors, ExplainState *output)
{
	if (output->analyze)
		ExplainPropertyInteger("Batches", NULL, ((BatchJoinState *) node)->batches, output);
}

static const CustomExecMethods exec_methods = {.CustomName = JOIN_NODE_NAME,
											   .BeginCustomScan = begin,
											   .ExecCustomScan = next_row,
											   .EndCustomScan = end,
											   .ReScanCustomScan = rescan,
											   .EstimateDSMCustomScan = shared_size,
											   .InitializeDSMCustomScan = share,
											   .InitializeWorkerCustomScan = attach,
											   .ShutdownCustomScan = detach,
											   .ExplainCustomScan = explain};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *state = (CustomScanState *) newNode(sizeof(BatchJoinState), T_CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods batch_join_scan_methods = {.CustomName = JOIN_NODE_NAME,
												   .CreateCustomScanState = create_state};
