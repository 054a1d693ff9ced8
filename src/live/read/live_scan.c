/*
 * The executor's side of the Live View node.
 *
 * Whether the states can be trusted depends on the snapshot, so each execution decides that afresh.
 * If they cannot, the node plans and runs the view's own query, and returns its rows from a
 * tuplestore.
 */
#include "postgres.h"

#include "access/relation.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "live/parts/standing.h"
#include "live/parts/table_query.h"
#include "live/read/conditions.h"
#include "live/read/live_scan.h"
#include "live/read/reader.h"
#include "live/states/bundle.h"
#include "live/states/results.h"

typedef struct LiveScan
{
	CustomScanState node;
	LiveView *view;
	const Shape *shape;
	List
		*members; /* held open, so that a TRUNCATE under a cursor fails as it would for the query */
	Conditions *conditions;
	ExprState *key_test; /* the conditions together */
	bool *needs_output;
	const char **sections;
	MemoryContext pass_memory;
	bool is_started;
	bool has_returned;

	Reader *reader; /* NULL if we run the query */
	ReadCounts counts;

	const char *reason; /* why we do that */
	Tuplestorestate *answer;
	TupleTableSlot *answer_slot;
} LiveScan;

static List *
private_item(const LiveScan *scan, int item)
{
	return list_nth(((CustomScan *) scan->node.ss.ps.plan)->custom_private, item);
}

/* Leaves the aggregates null. */
static TupleTableSlot *
store_keys(const LiveScan *scan, Bytes state)
{
	TupleTableSlot *slot = ExecClearTuple(scan->node.ss.ss_ScanTupleSlot);

	state_keys(scan->shape, state, slot->tts_values, slot->tts_isnull);
	memset(slot->tts_isnull + scan->shape->key_count, true, scan->shape->output_count);
	return ExecStoreVirtualTuple(slot);
}

static bool
passes_conditions(void *context, Bytes state)
{
	LiveScan *scan = context;
	ExprContext *expressions = scan->node.ss.ps.ps_ExprContext;

	expressions->ecxt_scantuple = store_keys(scan, state);
	return ExecQualAndReset(scan->key_test, expressions);
}

/* Sets needs_output, and returns the same for the measures. */
static bool *
find_needs(LiveScan *scan)
{
	const Shape *shape = scan->shape;
	bool *measures = palloc0(sizeof(bool) * shape->measure_count);

	scan->needs_output = palloc(sizeof(bool) * shape->output_count);
	for (int i = 0; i < shape->output_count; i++)
	{
		scan->needs_output[i] =
			list_member_int(private_item(scan, PRIVATE_NEEDED), shape->key_count + i + 1);
		if (scan->needs_output[i] && shape->outputs[i].measure != NO_MEASURE)
			measures[shape->outputs[i].measure] = true;
	}
	return measures;
}

static void
choose_source(LiveScan *scan, Snapshot snapshot)
{
	const Standing *standing = standing_lock(scan->view, AccessShareLock);
	ReadRequest request = {.snapshot = snapshot,
						   .members = list_copy(standing->members),
						   .measures = find_needs(scan),
						   .counts = &scan->counts,
						   .is_wanted = passes_conditions,
						   .context = scan};
	ListCell *cell;

	foreach(cell, request.members)
		scan->members = lappend(scan->members, relation_open(lfirst_oid(cell), NoLock));
	scan->reader = reader_begin(scan->view, standing, &request, &scan->reason);
}

static void
begin_scan(CustomScanState *node, EState *executor, int flags)
{
	LiveScan *scan = (LiveScan *) node;
	List *conditions = ((CustomScan *) node->ss.ps.plan)->custom_exprs;
	Oid oid = linitial_oid(private_item(scan, PRIVATE_VIEW));

	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	AcceptInvalidationMessages();
	scan->view = live_view_find(oid);
	if (scan->view == NULL)
		scan->view = live_view_former(oid);
	scan->shape = live_view_shape(scan->view);
	if (scan->shape == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("live view \"%s\" has changed since the query was planned", get_rel_name(oid)),
			errdetail("It now uses %s.", scan->view->refusal));
	scan->conditions = conditions_prepare(scan->shape, conditions, &node->ss.ps);
	scan->key_test = scan->shape->has_extremes ? ExecInitQual(conditions, &node->ss.ps) : NULL;
	scan->sections = palloc(sizeof(char *) * scan->shape->measure_count);
	scan->pass_memory =
		AllocSetContextCreate(CurrentMemoryContext, "live view scan", ALLOCSET_DEFAULT_SIZES);
	choose_source(scan, executor->es_snapshot);
	if (scan->reader == NULL)
		scan->answer_slot = ExecInitExtraTupleSlot(
			executor, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor, &TTSOpsMinimalTuple);
}

static void
drop_answer(LiveScan *scan)
{
	if (scan->answer == NULL)
		return;
	ExecClearTuple(scan->answer_slot);
	tuplestore_end(scan->answer);
	scan->answer = NULL;
}

static void
run_view_query(LiveScan *scan)
{
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);

	scan->answer = tuplestore_begin_heap(false, false, work_mem);
	SetTuplestoreDestReceiverParams(receiver, scan->answer, scan->pass_memory, false, NULL, NULL);
	query_groups(scan->view, conditions_for_table(scan->conditions), scan->needs_output,
				 scan->node.ss.ps.state->es_snapshot, receiver);
}

static void
start_pass(LiveScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->pass_memory);
	uint64 *hashes;
	size_t count;

	drop_answer(scan);
	MemoryContextReset(scan->pass_memory);
	conditions_evaluate(scan->conditions);
	if (scan->reader == NULL)
		run_view_query(scan);
	else if (conditions_hashes(scan->conditions, &hashes, &count))
		reader_restart(scan->reader, hashes, count);
	else
		reader_restart(scan->reader, NULL, 0);
	scan->is_started = true;
	scan->has_returned = false;
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
next_of_answer(LiveScan *scan)
{
	TupleTableSlot *slot = ExecClearTuple(scan->node.ss.ss_ScanTupleSlot);
	int columns = slot->tts_tupleDescriptor->natts;

	if (!tuplestore_gettupleslot(scan->answer, true, false, scan->answer_slot))
		return slot;
	slot_getallattrs(scan->answer_slot);
	memcpy(slot->tts_values, scan->answer_slot->tts_values, sizeof(Datum) * columns);
	memcpy(slot->tts_isnull, scan->answer_slot->tts_isnull, sizeof(bool) * columns);
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
store_group(const LiveScan *scan, Bytes state)
{
	const Shape *shape = scan->shape;
	TupleTableSlot *slot = store_keys(scan, state);
	int64 rows = state_sections(shape, state, scan->sections);

	for (int i = 0, column = shape->key_count; i < shape->output_count; i++, column++)
		if (scan->needs_output[i])
			slot->tts_values[column] = output_result(shape, &shape->outputs[i], scan->sections,
													 rows, &slot->tts_isnull[column]);
	return slot;
}

/* Without GROUP BY there is one group, even of no rows. */
static TupleTableSlot *
next_group(ScanState *node)
{
	LiveScan *scan = (LiveScan *) node;
	TupleTableSlot *slot;
	MemoryContext caller;
	Bytes state;
	bool found;

	if (!scan->is_started)
		start_pass(scan);
	if (scan->reader == NULL)
		return next_of_answer(scan);
	found = reader_next(scan->reader, &state);
	if (!found && (scan->shape->key_count > 0 || scan->has_returned))
		return ExecClearTuple(node->ss_ScanTupleSlot);
	scan->has_returned = true;
	caller = MemoryContextSwitchTo(node->ps.ps_ExprContext->ecxt_per_tuple_memory);
	slot = store_group(scan, found ? state : state_of_nothing(scan->shape));
	MemoryContextSwitchTo(caller);
	return slot;
}

/*
 * Under EvalPlanQual, older minor releases take a scan without a relation for a join, even in a
 * subquery.  They then call this in place of next_group(), to fill the same slot.
 */
static bool
recheck_group(ScanState *node, TupleTableSlot *slot)
{
	return !TTS_EMPTY(next_group(node));
}

static TupleTableSlot *
run_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_group, recheck_group);
}

static void
restart_scan(CustomScanState *node)
{
	LiveScan *scan = (LiveScan *) node;

	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	if (scan->answer != NULL && node->ss.ps.chgParam == NULL)
		tuplestore_rescan(scan->answer);
	else
		scan->is_started = false;
}

static void
end_scan(CustomScanState *node)
{
	LiveScan *scan = (LiveScan *) node;
	ListCell *cell;

	drop_answer(scan);
	if (scan->reader != NULL)
		reader_end(scan->reader);
	foreach(cell, scan->members)
		relation_close(lfirst(cell), NoLock);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	const LiveScan *scan = (LiveScan *) node;

	ExplainPropertyText("View", get_rel_name(linitial_oid(private_item(scan, PRIVATE_VIEW))),
						explain);
	ExplainPropertyText(
		"Groups", boolVal(private_item(scan, PRIVATE_LOOKS_UP)) ? "Looked Up" : "All", explain);
	if (!explain->analyze || scan->view == NULL)
		return;
	if (scan->reader == NULL)
	{
		ExplainPropertyText("Ran Query Because", scan->reason, explain);
		return;
	}
	ExplainPropertyInteger("States Read", NULL, scan->counts.states, explain);
	ExplainPropertyInteger("Groups Recounted", NULL, scan->counts.recounted, explain);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "Live View",
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = run_scan,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = restart_scan,
	.ExplainCustomScan = explain_scan,
};

static Node *
create_state(CustomScan *plan)
{
	LiveScan *scan = (LiveScan *) newNode(sizeof(LiveScan), T_CustomScanState);

	scan->node.methods = &exec_methods;
	return (Node *) scan;
}

const CustomScanMethods live_scan_methods = {.CustomName = "Live View",
											 .CreateCustomScanState = create_state};
