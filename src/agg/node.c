/*
 * The CBT Aggregate node's CustomExecMethods, which the executor and EXPLAIN call.
 *
 * The first request for a tuple reads the whole child into one of two groupers: the fast one
 * (fast/fast.h) if all aggregates have a fast path, and otherwise general/grouper.h.  Each request
 * then takes one group from it, and applies the HAVING clause and the projection.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "jit/jit.h"
#include "miscadmin.h"

#include "agg/explain.h"
#include "agg/fast/fast.h"
#include "agg/general/grouper.h"

/* The node's shared memory begins with this.  In STAGE_SHARED the fast grouper's part follows. */
typedef struct SharedUsage
{
	int worker_count;
	Usage workers[FLEXIBLE_ARRAY_MEMBER];
} SharedUsage;

typedef struct NodeState
{
	CustomScanState base;
	FastGrouper *fast; /* NULL if the other is used */
	Grouper grouper;
	int *picked;  /* the scan tuple's column for each of the result, if no other is computed */
	bool is_done; /* this scan has returned its last group */
	bool expects_rescan;         /* a rescan with the same input is likely */
	bool keeps_groups;           /* the grouper can probably be rewound */
	Bitmapset *input_parameters; /* those that keys, arguments and FILTER clauses depend on */
	Usage usage;                 /* of the trees that this process has discarded */
	SharedUsage *shared;         /* NULL outside a parallel plan */
	Usage of_workers;            /* what the leader has collected from "shared" */
} NodeState;

/* Returns NULL until the child has been read. */
static Cbt *
tree_of_groups(const NodeState *node)
{
	return node->fast != NULL ? node->fast->groups.tree : node->grouper.tree;
}

static Usage
usage_of_process(const NodeState *node)
{
	const Grouper *grouper = &node->grouper;
	Usage usage = {.memory = grouper->tree != NULL ? grouper->table_memory : 0};

	if (node->fast != NULL)
		usage = fast_usage(node->fast);
	else
		storage_add_usage(&grouper->storage, grouper->tree, &usage);
	usage_add(&usage, &node->usage);
	return usage;
}

static void
discard_groups(NodeState *node)
{
	node->usage = usage_of_process(node);
	if (node->fast != NULL)
		fast_reset(node->fast);
	else
		grouper_reset(&node->grouper);
}

/*
 * A tree walker that collects node->input_parameters.  A SubPlan may read parameters that are not
 * among its arguments, and those are in its plan's extParam.
 */
static bool
find_input_parameters(Node *expression, void *context)
{
	NodeState *node = context;

	if (expression == NULL)
		return false;
	if (IsA(expression, Param) && ((Param *) expression)->paramkind == PARAM_EXEC)
		node->input_parameters =
			bms_add_member(node->input_parameters, ((Param *) expression)->paramid);
	else if (IsA(expression, SubPlan))
		node->input_parameters = bms_add_members(
			node->input_parameters,
			exec_subplan_get_plan(node->base.ss.ps.state->es_plannedstmt, (SubPlan *) expression)
				->extParam);
	return expression_tree_walker(expression, find_input_parameters, node);
}

/* Returns NULL unless the target list is all plain columns. */
static int *
find_picked_columns(List *target_list)
{
	int *picked = palloc(list_length(target_list) * sizeof(int));
	ListCell *cell;

	foreach(cell, target_list)
	{
		Expr *expression = lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(expression, Var))
			return NULL;
		picked[foreach_current_index(cell)] = ((Var *) expression)->varattno - 1;
	}
	return picked;
}

static void
begin_node(CustomScanState *base, EState *estate, int flags)
{
	NodeState *node = (NodeState *) base;
	CustomScan *plan = castNode(CustomScan, base->ss.ps.plan);
	TupleTableSlot *slot = base->ss.ss_ScanTupleSlot;
	bool is_fast = plan_flag(plan, PRIVATE_USES_FAST_PATHS);
	int jit_flags = estate->es_jit_flags;

	if (plan_stage(plan) == STAGE_ROWS && !plan_is_finished(plan))
		elog(ERROR, "the plan of CBT Aggregate was not finished");
	find_input_parameters((Node *) plan->custom_exprs, node);
	node->expects_rescan = (flags & EXEC_FLAG_REWIND) != 0 || plan_flag(plan, PRIVATE_MAY_RESCAN);

	/* A scan whose pages we read never runs its own expressions, so do not compile them. */
	if (is_fast && feed_can_read_pages(plan))
		estate->es_jit_flags = PGJIT_NONE;

	/* As under a Sort, the child need not prepare for rescans that our groups will answer. */
	outerPlanState(base) = ExecInitNode(outerPlan(plan), estate, flags & ~EXEC_FLAG_REWIND);
	if (is_fast)
		node->fast = fast_create(base);
	else
		grouper_init(&node->grouper, base);
	estate->es_jit_flags = jit_flags;
	node->picked = find_picked_columns(plan->scan.plan.targetlist);

	/* The child's columns that the output does not read are never filled in. */
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
}

/*
 * Groups that fit in memory are always kept for a rescan, as HashAggregate's are.  Keeping groups
 * that are in the file stops its space from being reused, and the file from being removed after the
 * last group.  So we do that only if a rescan is likely.
 */
static void
read_child(NodeState *node)
{
	if (node->fast != NULL)
		fast_fill(node->fast);
	else
		grouper_fill(&node->grouper, outerPlanState(node));
	node->keeps_groups = node->expects_rescan || !cbt_has_spilled(tree_of_groups(node));
	if (node->fast != NULL)
		node->keeps_groups &= node->fast->shared == NULL;
	else
		node->keeps_groups &= grouper_can_keep_groups(&node->grouper);
	if (node->keeps_groups)
		cbt_keep_groups(tree_of_groups(node));
}

/* The next two are ExecClearTuple() and ExecStoreVirtualTuple(), without a call for each group. */
static inline void
clear_virtual(TupleTableSlot *slot)
{
	Assert(TTS_IS_VIRTUAL(slot));
	if (unlikely(TTS_SHOULDFREE(slot)))
		ExecClearTuple(slot);
}

static inline TupleTableSlot *
store_virtual(TupleTableSlot *slot)
{
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) slot->tts_tupleDescriptor->natts;
	return slot;
}

/* Copying the columns takes a fraction of the time that ExecProject() needs to interpret as much.
 */
static inline TupleTableSlot *
project(NodeState *node, TupleTableSlot *slot)
{
	ProjectionInfo *projection = node->base.ss.ps.ps_ProjInfo;
	TupleTableSlot *result = node->base.ss.ps.ps_ResultTupleSlot;

	if (projection == NULL)
		return slot;
	if (node->picked == NULL)
		return ExecProject(projection);
	clear_virtual(result);
	for (int i = 0, count = result->tts_tupleDescriptor->natts; i < count; i++)
	{
		result->tts_values[i] = slot->tts_values[node->picked[i]];
		result->tts_isnull[i] = slot->tts_isnull[node->picked[i]];
	}
	return store_virtual(result);
}

static TupleTableSlot *
next_tuple(CustomScanState *base)
{
	NodeState *node = (NodeState *) base;
	PlanState *state = &base->ss.ps;
	ExprContext *context = state->ps_ExprContext;
	TupleTableSlot *slot = base->ss.ss_ScanTupleSlot;

	if (node->is_done)
		return NULL;
	if (tree_of_groups(node) == NULL)
		read_child(node);
	for (;;)
	{
		MemoryContext outer;
		bool found;

		CHECK_FOR_INTERRUPTS();
		if (!context->ecxt_per_tuple_memory->isReset)
			ResetExprContext(context);
		clear_virtual(slot);
		outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		found =
			node->fast != NULL ? fast_next(node->fast, slot) : grouper_next(&node->grouper, slot);
		MemoryContextSwitchTo(outer);
		if (!found)
			break;
		context->ecxt_scantuple = store_virtual(slot);
		if (ExecQual(state->qual, context))
			return project(node, slot);
		InstrCountFiltered1(state, 1);
	}
	if (!node->keeps_groups)
		discard_groups(node);
	node->is_done = true;
	return NULL;
}

/*
 * The groups can be read again unless a parameter of the child, a key, an argument or a FILTER
 * clause has changed.  HAVING and the target list are evaluated as each group is read, so their
 * parameters do not matter.
 */
static void
rescan_node(CustomScanState *base)
{
	NodeState *node = (NodeState *) base;
	PlanState *child = outerPlanState(base);
	bool same_input =
		child->chgParam == NULL && !bms_overlap(base->ss.ps.chgParam, node->input_parameters);

	/*
	 * Expect the next rescan to be like this one.  A SubPlan is also rescanned before its first
	 * scan, which tells us nothing.
	 */
	if (node->is_done || tree_of_groups(node) != NULL)
		node->expects_rescan = same_input;
	node->is_done = false;
	if (same_input && tree_of_groups(node) != NULL && node->keeps_groups &&
		(node->fast != NULL ? fast_rewind(node->fast) : grouper_rewind(&node->grouper)))
		return;
	discard_groups(node);
	if (child->chgParam == NULL)
		ExecReScan(child);
}

static void
end_node(CustomScanState *base)
{
	discard_groups((NodeState *) base);
	ExecEndNode(outerPlanState(base));
}

static bool
shares_groups(const CustomScanState *base)
{
	return plan_stage(castNode(CustomScan, base->ss.ps.plan)) == STAGE_SHARED;
}

static Size
usage_size(int workers)
{
	return MAXALIGN(offsetof(SharedUsage, workers) + workers * sizeof(Usage));
}

static Size
estimate_shared(CustomScanState *base, ParallelContext *parallel)
{
	FastGrouper *fast = ((NodeState *) base)->fast;

	return usage_size(parallel->nworkers) +
		   (shares_groups(base) ? fast_shared_size(fast, parallel->nworkers) : 0);
}

static void
create_shared(CustomScanState *base, ParallelContext *parallel, void *shared)
{
	NodeState *node = (NodeState *) base;

	node->shared = memset(shared, 0, usage_size(parallel->nworkers));
	node->shared->worker_count = parallel->nworkers;
	if (shares_groups(base))
		fast_create_shared(node->fast, (char *) shared + usage_size(parallel->nworkers), parallel);
}

static void
attach_shared(CustomScanState *base, shm_toc *contents, void *shared)
{
	NodeState *node = (NodeState *) base;

	node->shared = shared;
	if (shares_groups(base))
		fast_attach_shared(node->fast, (char *) shared + usage_size(node->shared->worker_count));
}

static void
restart_shared(CustomScanState *base, ParallelContext *parallel, void *shared)
{
	if (shares_groups(base))
		fast_restart_shared(
			((NodeState *) base)->fast,
			plan_flag(castNode(CustomScan, base->ss.ps.plan), PRIVATE_HAS_FIXED_INPUT));
}

/* The executor calls this before it destroys the shared memory, so the leader copies it out. */
static void
leave_shared(CustomScanState *base)
{
	NodeState *node = (NodeState *) base;
	Usage usage = usage_of_process(node);

	if (node->shared != NULL && IsParallelWorker())
		usage_add(&node->shared->workers[ParallelWorkerNumber], &usage);
	else if (node->shared != NULL)
		for (int i = 0; i < node->shared->worker_count; i++)
			usage_add(&node->of_workers, &node->shared->workers[i]);
	node->shared = NULL;
	if (shares_groups(base))
		fast_leave_shared(node->fast);
}

static void
explain_node(CustomScanState *base, List *ancestors, ExplainState *explain)
{
	NodeState *node = (NodeState *) base;
	Usage usage = usage_of_process(node);

	usage_add(&usage, &node->of_workers);
	explain_grouping(castNode(CustomScan, base->ss.ps.plan), ancestors, explain);
	if (explain->verbose && node->fast != NULL)
		ExplainPropertyText("Input", feed_reads_pages(node->fast->feed) ? "Pages" : "Rows",
							explain);
	if (explain->analyze)
		explain_usage(&usage, explain);
}

static const CustomExecMethods executor_methods = {
	.CustomName = CBT_NODE_NAME,
	.BeginCustomScan = begin_node,
	.ExecCustomScan = next_tuple,
	.EndCustomScan = end_node,
	.ReScanCustomScan = rescan_node,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = create_shared,
	.ReInitializeDSMCustomScan = restart_shared,
	.InitializeWorkerCustomScan = attach_shared,
	.ShutdownCustomScan = leave_shared,
	.ExplainCustomScan = explain_node,
};

static Node *
create_node(CustomScan *plan)
{
	NodeState *node = (NodeState *) newNode(sizeof(NodeState), T_CustomScanState);

	node->base.methods = &executor_methods;
	return (Node *) node;
}

const CustomScanMethods cbt_scan_methods = {.CustomName = CBT_NODE_NAME,
											.CreateCustomScanState = create_node};
