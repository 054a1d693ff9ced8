/*
 * Runs a Nearest Search; see nearest.h.
 *
 * We read the outer child, whose sstree scans call may_spend() before each piece of work.  That
 * keeps the rival ahead of them.  If the rival ends, the scans are told to end too, and from then
 * on the rows come from the rival's sort.
 *
 * No row may be lost or repeated by that switch, and the two children break ties differently.  So
 * we hold the outer child's rows back.  Under a LIMIT we return none until we have them all.
 * Otherwise we return those of one sort key once a later key has come, and after a switch skip all
 * up to that key.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "common/int.h"
#include "executor/executor.h"
#include "utils/tuplestore.h"

#include "am/methods/nearest/nearest.h"
#include "am/methods/nearest/rival.h"
#include "am/methods/sstree/pacer.h"
#include "am/methods/sstree/round.h"
#include "am/methods/sstree/sstree_method.h"
#include "common/compat.h"

/* The index may take this share of the rival's work, which is then the most that it wastes. */
#define INDEX_SHARE 0.33

typedef enum Phase
{
	PHASE_UNSTARTED,
	PHASE_GATHERING, /* from the outer child, into "held" */
	PHASE_RELEASING, /* from "held" */
	PHASE_SKIPPING,  /* the rival has won, and its rows up to "returned" are to be dropped */
	PHASE_SORTED
} Phase;

typedef struct NearestState
{
	CustomScanState scan;
	SortKeys keys;
	SortSupport comparators;
	List *limit; /* PRIVATE_LIMIT, as ExprStates */
	double share;
	double early_limit; /* PRIVATE_EARLY */

	Pacer pacer;
	Rival rival;
	double index_work;
	double buffers_seen; /* buffer_work() when index_work was last brought up to date */

	Phase phase;
	bool outer_has_ended;
	Tuplestorestate *held;
	TupleTableSlot *output;

	/* Only without a limit: the first row of the next key, one of those held, and the last let go.
	 */
	TupleTableSlot *ahead;
	TupleTableSlot *holding;
	TupleTableSlot *returned;

	int64 switches;
} NearestState;

static void
note_buffers(NearestState *state)
{
	double now = buffer_work();

	state->index_work += now - state->buffers_seen;
	state->buffers_seen = now;
}

static bool
may_spend(Pacer *pacer, double work)
{
	NearestState *state = (NearestState *) ((char *) pacer - offsetof(NearestState, pacer));
	MemoryContext caller;

	if (state->phase != PHASE_GATHERING)
		return false;
	caller = MemoryContextSwitchTo(state->scan.ss.ps.state->es_query_cxt);
	note_buffers(state);
	state->index_work += work;
	state->rival.vector_size = pacer->vector_size;
	if (!rival_takes(&state->rival, state->index_work / INDEX_SHARE))
	{
		state->phase = PHASE_SKIPPING;
		state->switches++;
	}
	state->buffers_seen = buffer_work();
	MemoryContextSwitchTo(caller);
	return state->phase == PHASE_GATHERING;
}

/* Follows the nodes that add_ordered_scans() does.  A plain EXPLAIN makes no scan keys. */
static void
attach_pacer(Pacer *pacer, PlanState *node)
{
	IndexScanState *scan = (IndexScanState *) node;

	if (node == NULL || IsA(node, SortState))
		return;
	check_stack_depth();
	if (IsA(node, IndexScanState) && scan->iss_NumOrderByKeys > 0 &&
		is_sstree_index(scan->iss_RelationDesc))
		pacer_attach(pacer, scan->iss_OrderByKeys);
	for (int i = 0; IsA(node, MergeAppendState) && i < ((MergeAppendState *) node)->ms_nplans; i++)
		attach_pacer(pacer, ((MergeAppendState *) node)->mergeplans[i]);
	for (int i = 0; IsA(node, AppendState) && i < ((AppendState *) node)->as_nplans; i++)
		attach_pacer(pacer, ((AppendState *) node)->appendplans[i]);
	attach_pacer(pacer, outerPlanState(node));
}

static void
read_keys(NearestState *state, List *described)
{
	int count = list_length(described);
	SortKeys *keys = &state->keys;

	*keys = (SortKeys){count, palloc(count * sizeof(AttrNumber)), palloc(count * sizeof(Oid)),
					   palloc(count * sizeof(Oid)), palloc(count * sizeof(bool))};
	state->comparators = palloc0(count * sizeof(SortSupportData));
	for (int i = 0; i < count; i++)
	{
		SortSupport comparator = &state->comparators[i];
		List *key = list_nth(described, i);

		comparator->ssup_cxt = CurrentMemoryContext;
		comparator->ssup_collation = keys->collations[i] = list_nth_oid(key, KEY_COLLATION);
		comparator->ssup_nulls_first = keys->nulls_first[i] = list_nth_oid(key, KEY_NULLS_FIRST);
		keys->columns[i] = (AttrNumber) list_nth_oid(key, KEY_COLUMN);
		keys->operators[i] = list_nth_oid(key, KEY_OPERATOR);
		PrepareSortSupportFromOrderingOp(keys->operators[i], comparator);
	}
}

static void
begin(CustomScanState *node, EState *executor, int flags)
{
	NearestState *state = (NearestState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	TupleDesc columns = ExecGetResultType(&node->ss.ps);
	TupleTableSlot **slots[] = {&state->output, &state->ahead, &state->holding, &state->returned};

	/*
	 * set_plan_references() needed the expressions themselves here.  But EXPLAIN can print some,
	 * such as a window function, only in the node that computes them.  The Vars mean the same.
	 */
	plan->custom_scan_tlist = list_nth(plan->custom_private, PRIVATE_COLUMNS);
	flags &= ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK);
	outerPlanState(node) = ExecInitNode(outerPlan(plan), executor, flags);
	innerPlanState(node) = ExecInitNode(innerPlan(plan), executor, flags);

	/* We return other slots than the one that a CustomScan is expected to. */
	node->ss.ps.resultopsfixed = false;
	for (size_t i = 0; i < lengthof(slots); i++)
		*slots[i] = ExecInitExtraTupleSlot(executor, columns, &TTSOpsMinimalTuple);
	read_keys(state, list_nth(plan->custom_private, PRIVATE_KEYS));
	state->limit = ExecInitExprList(list_nth(plan->custom_private, PRIVATE_LIMIT), &node->ss.ps);
	state->share = floatVal(list_nth(plan->custom_private, PRIVATE_SHARE));
	state->early_limit = floatVal(list_nth(plan->custom_private, PRIVATE_EARLY));
	state->rival = (Rival){
		.plan = innerPlanState(node), .keys = &state->keys, .context = node->ss.ps.ps_ExprContext};
	rival_share_subplans(&state->rival, outerPlanState(node));
	state->pacer.may_spend = innerPlanState(node) != NULL ? may_spend : NULL;
	attach_pacer(&state->pacer, outerPlanState(node));
}

/* Zero for none.  The Limit above us has already refused a negative one. */
static int64
evaluate_limit(NearestState *state)
{
	int64 sum = 0;
	ListCell *cell;

	foreach(cell, state->limit)
	{
		bool isnull = true;
		Datum value = lfirst(cell) == NULL
						  ? (Datum) 0
						  : ExecEvalExprSwitchContext(lfirst(cell), state->rival.context, &isnull);

		if (isnull ? foreach_current_index(cell) == 0
				   : pg_add_s64_overflow(sum, DatumGetInt64(value), &sum))
			return 0;
	}
	return sum;
}

static void
start(NearestState *state)
{
	int64 bound = evaluate_limit(state);

	/* The Limit's own call stops at a CustomScan, and a sort below us would keep every row. */
	ExecSetTupleBound(bound > 0 ? bound : -1, outerPlanState(state));
	state->rival.bound = bound;
	state->pacer.miss_rate =
		bound > 0 && (double) bound <= state->early_limit ? 1 - sstree_recall : 0;
	state->pacer.expected = (double) bound / state->share;
	state->pacer.progress = 0;
	if (state->held == NULL && state->rival.plan != NULL)
		state->held = tuplestore_begin_heap(false, false, work_mem);
	state->phase = PHASE_GATHERING;
}

static int
compare_rows(const NearestState *state, TupleTableSlot *a, TupleTableSlot *b)
{
	int order = 0;

	for (int i = 0; i < state->keys.count && order == 0; i++)
	{
		bool a_is_null;
		bool b_is_null;
		Datum a_key = slot_getattr(a, state->keys.columns[i], &a_is_null);
		Datum b_key = slot_getattr(b, state->keys.columns[i], &b_is_null);

		order = ApplySortComparator(a_key, a_is_null, b_key, b_is_null, &state->comparators[i]);
	}
	return order;
}

/* Returns whether the rows that are held may now be released. */
static bool
hold(NearestState *state, TupleTableSlot *row)
{
	if (state->limit == NIL && TupIsNull(state->holding))
		ExecCopySlot(state->holding, row);
	else if (state->limit == NIL && compare_rows(state, state->holding, row) != 0)
	{
		ExecCopySlot(state->returned, state->holding);
		ExecClearTuple(state->holding);
		ExecCopySlot(state->ahead, row);
		return true;
	}
	tuplestore_puttupleslot(state->held, row);
	if (state->rival.bound > 0)
		state->pacer.progress += 1 / (double) state->rival.bound;
	if (tuplestore_tuple_count(state->held) != state->rival.bound)
		return false;
	state->outer_has_ended = true;
	return true;
}

/* What the outer child gives after its scans were cut short may be wrong, and is dropped. */
static void
gather(NearestState *state)
{
	tuplestore_clear(state->held);
	if (!TupIsNull(state->ahead))
		hold(state, state->ahead);
	ExecClearTuple(state->ahead);
	state->buffers_seen = buffer_work();
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(state));

		if (state->phase != PHASE_GATHERING)
			return;
		state->outer_has_ended = TupIsNull(row);
		if (state->outer_has_ended || hold(state, row))
			break;
	}
	note_buffers(state);
	state->phase = PHASE_RELEASING;
}

static TupleTableSlot *
next_sorted(NearestState *state)
{
	while (tuplesort_gettupleslot(state->rival.sort, true, false, state->output, NULL) &&
		   state->phase == PHASE_SKIPPING && !TupIsNull(state->returned) &&
		   compare_rows(state, state->output, state->returned) <= 0)
		CHECK_FOR_INTERRUPTS();
	state->phase = PHASE_SORTED;
	return state->output;
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	NearestState *state = (NearestState *) node;

	if (state->phase == PHASE_UNSTARTED)
		start(state);
	if (state->rival.plan == NULL)
		return ExecProcNode(outerPlanState(node));
	for (;;)
	{
		if (state->phase == PHASE_GATHERING)
			gather(state);
		if (state->phase != PHASE_RELEASING)
			return next_sorted(state);
		if (tuplestore_gettupleslot(state->held, true, false, state->output) ||
			state->outer_has_ended)
			return state->output;
		state->phase = PHASE_GATHERING;
	}
}

/* A child whose parameters have changed is rescanned when it is next read. */
static void
rescan(CustomScanState *node)
{
	NearestState *state = (NearestState *) node;

	ExecClearTuple(state->output);
	ExecClearTuple(state->ahead);
	ExecClearTuple(state->holding);
	ExecClearTuple(state->returned);
	state->phase = PHASE_UNSTARTED;
	state->index_work = 0;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
	if (rival_reset(&state->rival) && innerPlanState(node)->chgParam == NULL)
		ExecReScan(innerPlanState(node));
}

static void
end(CustomScanState *node)
{
	NearestState *state = (NearestState *) node;

	ExecClearTuple(state->output);
	rival_reset(&state->rival);
	if (state->held != NULL)
		tuplestore_end(state->held);
	ExecEndNode(outerPlanState(node));
	ExecEndNode(innerPlanState(node));
}

static void
explain(CustomScanState *node, List *ancestors, ExplainState *output)
{
	const NearestState *state = (NearestState *) node;

	if (state->limit != NIL && state->early_limit > 0 && sstree_recall < 1)
		ExplainPropertyFloat("Target Recall", NULL, sstree_recall, 3, output);
	if (output->analyze && state->rival.plan != NULL)
		ExplainPropertyInteger("Switches to Sort", NULL, state->switches, output);
}

static const CustomExecMethods exec_methods = {.CustomName = NEAREST_NODE_NAME,
											   .BeginCustomScan = begin,
											   .ExecCustomScan = next_row,
											   .EndCustomScan = end,
											   .ReScanCustomScan = rescan,
											   .ExplainCustomScan = explain};

static Node *
create_state(CustomScan *plan)
{
	NearestState *state = (NearestState *) newNode(sizeof(NearestState), T_CustomScanState);

	state->scan.methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods nearest_scan_methods = {.CustomName = NEAREST_NODE_NAME,
												.CreateCustomScanState = create_state};
