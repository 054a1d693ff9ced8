/*
 * The CBT Aggregate node's CustomExecMethods, which the executor and EXPLAIN call.
 *
 * The first request for a tuple reads the whole child into a Grouper (grouper.h).  Each request
 * then takes one group from it, and applies the HAVING clause and the projection.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "commands/explain.h"
#include "miscadmin.h"
#include "utils/ruleutils.h"

#include "agg/grouper.h"
#include "common/compat.h"

/* Memory, disk and height are the most that one scan took; the rest add up over all scans. */
typedef struct Usage
{
	uint64 memory;
	uint64 disk;
	CbtCounts counts;
} Usage;

typedef struct SharedUsage
{
	int worker_count;
	Usage workers[FLEXIBLE_ARRAY_MEMBER];
} SharedUsage;

typedef struct NodeState
{
	CustomScanState base;
	Grouper grouper;
	bool is_done;                /* this scan has returned its last group */
	bool expects_rescan;         /* a rescan with the same input is likely */
	bool keeps_groups;           /* the grouper can probably be rewound */
	Bitmapset *input_parameters; /* those that keys, arguments and FILTER clauses depend on */
	Usage usage;                 /* of the trees that this process has discarded */
	SharedUsage *shared;         /* NULL outside a parallel plan */
	Usage of_workers;            /* what the leader has collected from "shared" */
} NodeState;

static void
add_usage(Usage *total, const Usage *more)
{
	total->memory = Max(total->memory, more->memory);
	total->disk = Max(total->disk, more->disk);
	total->counts.height = Max(total->counts.height, more->counts.height);
	total->counts.plain_bytes += more->counts.plain_bytes;
	total->counts.compressed_bytes += more->counts.compressed_bytes;
	total->counts.slow_splits += more->counts.slow_splits;
	total->counts.fast_splits += more->counts.fast_splits;
}

static Usage
usage_of_tree(const Grouper *grouper)
{
	if (grouper->tree == NULL)
		return (Usage){0};
	return (Usage){grouper->storage.peak_memory + grouper->table_memory, grouper->storage.file_size,
				   *cbt_counts(grouper->tree)};
}

static Usage
usage_of_process(const NodeState *node)
{
	Usage usage = usage_of_tree(&node->grouper);

	add_usage(&usage, &node->usage);
	return usage;
}

static void
discard_groups(NodeState *node)
{
	node->usage = usage_of_process(node);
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

static void
begin_node(CustomScanState *base, EState *estate, int flags)
{
	NodeState *node = (NodeState *) base;
	CustomScan *plan = castNode(CustomScan, base->ss.ps.plan);
	TupleTableSlot *slot = base->ss.ss_ScanTupleSlot;

	if (plan_stage(plan) == STAGE_ROWS && !plan_is_finished(plan))
		elog(ERROR, "the plan of CBT Aggregate was not finished");
	find_input_parameters((Node *) plan->custom_exprs, node);
	node->expects_rescan = (flags & EXEC_FLAG_REWIND) != 0 ||
						   boolVal(list_nth(plan->custom_private, PRIVATE_MAY_RESCAN));

	/* As under a Sort, the child need not prepare for rescans that our groups will answer. */
	outerPlanState(base) = ExecInitNode(outerPlan(plan), estate, flags & ~EXEC_FLAG_REWIND);
	grouper_init(&node->grouper, base);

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
	Grouper *grouper = &node->grouper;

	grouper_fill(grouper, outerPlanState(node), node->base.ss.ps.ps_ExprContext);
	node->keeps_groups =
		(node->expects_rescan || !cbt_has_spilled(grouper->tree)) && grouper_keep_groups(grouper);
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
	if (node->grouper.tree == NULL)
		read_child(node);
	for (;;)
	{
		MemoryContext outer;
		bool found;

		CHECK_FOR_INTERRUPTS();
		if (!context->ecxt_per_tuple_memory->isReset)
			ResetExprContext(context);
		ExecClearTuple(slot);
		outer = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		found = grouper_next(&node->grouper, slot);
		MemoryContextSwitchTo(outer);
		if (!found)
			break;
		context->ecxt_scantuple = ExecStoreVirtualTuple(slot);
		if (ExecQual(state->qual, context))
			return state->ps_ProjInfo != NULL ? ExecProject(state->ps_ProjInfo) : slot;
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
	if (node->is_done || node->grouper.tree != NULL)
		node->expects_rescan = same_input;
	node->is_done = false;
	if (same_input && node->grouper.tree != NULL && grouper_rewind(&node->grouper))
		return;
	discard_groups(node);
	if (child->chgParam == NULL)
		ExecReScan(child);
}

static void
end_node(CustomScanState *base)
{
	grouper_reset(&((NodeState *) base)->grouper);
	ExecEndNode(outerPlanState(base));
}

/* Each parallel worker has its own tree.  Shared memory holds only their figures for EXPLAIN. */
static Size
estimate_shared(CustomScanState *base, ParallelContext *parallel)
{
	return offsetof(SharedUsage, workers) + parallel->nworkers * sizeof(Usage);
}

static void
attach_shared(CustomScanState *base, shm_toc *contents, void *shared)
{
	((NodeState *) base)->shared = shared;
}

static void
create_shared(CustomScanState *base, ParallelContext *parallel, void *shared)
{
	memset(shared, 0, estimate_shared(base, parallel));
	((SharedUsage *) shared)->worker_count = parallel->nworkers;
	attach_shared(base, NULL, shared);
}

/* The executor calls this before it destroys the shared memory, so the leader copies it out. */
static void
leave_shared(CustomScanState *base)
{
	NodeState *node = (NodeState *) base;
	Usage usage = usage_of_process(node);

	if (node->shared != NULL && IsParallelWorker())
		add_usage(&node->shared->workers[ParallelWorkerNumber], &usage);
	else if (node->shared != NULL)
		for (int i = 0; i < node->shared->worker_count; i++)
			add_usage(&node->of_workers, &node->shared->workers[i]);
	node->shared = NULL;
}

static void
explain_keys(CustomScan *plan, List *ancestors, ExplainState *explain)
{
	List *context = set_deparse_context_plan(explain->deparse_cxt, &plan->scan.plan, ancestors);
	bool qualify = explain_table_count(explain) > 1 || explain->verbose;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, (List *) list_nth(plan->custom_exprs, EXPRESSIONS_KEYS))
		names = lappend(names, deparse_expression(lfirst(cell), context, qualify, true));
	ExplainPropertyList("Group Key", names, explain);
}

static int64
kilobytes(uint64 bytes)
{
	return (int64) ((bytes + 1023) / 1024);
}

static void
explain_usage(NodeState *node, ExplainState *explain)
{
	Usage usage = usage_of_process(node);
	const CbtCounts *counts = &usage.counts;
	double ratio = 1;

	add_usage(&usage, &node->of_workers);
	if (usage.memory == 0)
		return;
	if (counts->compressed_bytes > 0)
		ratio = (double) counts->plain_bytes / (double) counts->compressed_bytes;
	ExplainPropertyInteger("Peak Memory Usage", "kB", kilobytes(usage.memory), explain);
	ExplainPropertyFloat("Compression Ratio", NULL, ratio, 2, explain);
	ExplainPropertyInteger("Disk Usage", "kB", kilobytes(usage.disk), explain);
	if (!explain->verbose)
		return;
	ExplainPropertyInteger("Tree Height", NULL, counts->height, explain);
	ExplainPropertyUInteger("Slow Splits", NULL, counts->slow_splits, explain);
	ExplainPropertyUInteger("Fast Splits", NULL, counts->fast_splits, explain);
}

static void
explain_node(CustomScanState *base, List *ancestors, ExplainState *explain)
{
	static const char *const stages[] = {[STAGE_WHOLE] = "Whole",
										 [STAGE_PARTIAL] = "Partial",
										 [STAGE_FINALIZE] = "Finalize",
										 [STAGE_ROWS] = "Rows"};
	CustomScan *plan = castNode(CustomScan, base->ss.ps.plan);

	explain_keys(plan, ancestors, explain);
	if (plan_stage(plan) != STAGE_WHOLE || explain->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Stage", stages[plan_stage(plan)], explain);
	if (explain->analyze)
		explain_usage((NodeState *) base, explain);
}

static const CustomExecMethods executor_methods = {
	.CustomName = CBT_NODE_NAME,
	.BeginCustomScan = begin_node,
	.ExecCustomScan = next_tuple,
	.EndCustomScan = end_node,
	.ReScanCustomScan = rescan_node,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = create_shared,
	.InitializeWorkerCustomScan = attach_shared,
	.ShutdownCustomScan = leave_shared,
	.ExplainCustomScan = explain_node,
};

static Node *
create_node(CustomScan *plan)
{
	NodeState *node = palloc0(sizeof(NodeState));

	NodeSetTag(node, T_CustomScanState);
	node->base.methods = &executor_methods;
	return (Node *) node;
}

const CustomScanMethods cbt_scan_methods = {.CustomName = CBT_NODE_NAME,
											.CreateCustomScanState = create_node};
