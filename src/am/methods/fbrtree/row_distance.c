/*
 * Fetches a row, computes its indexed value, and calls the ORDER BY operator.  See row_distance.h.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "am/methods/fbrtree/arithmetic.h"
#include "am/methods/fbrtree/row_distance.h"

struct RowDistance
{
	IndexScanDesc scan;
	IndexFetchTableData *fetch;
	TupleTableSlot *slot;
	ExprContext *context;
	ExprState *expression; /* NULL if the index is on a plain column */
	bool is_varlena;
};

RowDistance *
row_distance_begin(IndexScanDesc scan)
{
	RowDistance *state = palloc0(sizeof(RowDistance));
	List *expressions = RelationGetIndexExpressions(scan->indexRelation);

	state->scan = scan;
	state->fetch = table_index_fetch_begin(scan->heapRelation);
	state->slot = table_slot_create(scan->heapRelation, NULL);
	state->context = CreateStandaloneExprContext();
	state->context->ecxt_scantuple = state->slot;
	if (expressions != NIL)
		state->expression = ExecInitExpr(linitial(expressions), NULL);
	state->is_varlena = TupleDescAttr(RelationGetDescr(scan->indexRelation), 0)->attlen == -1;
	return state;
}

static RowOutcome
measure_fetched_row(const RowDistance *state, Datum operand, double *distance)
{
	IndexScanDesc scan = state->scan;
	bool isnull;
	NullableDatum result;
	Datum value =
		state->expression != NULL
			? ExecEvalExpr(state->expression, state->context, &isnull)
			: slot_getattr(state->slot, scan->indexRelation->rd_index->indkey.values[0], &isnull);

	/* The entry has a key, so only an expression that is not really immutable gives a NULL. */
	if (isnull)
		return ROW_UNMEASURABLE;
	if (state->is_varlena)
		value = PointerGetDatum(PG_DETOAST_DATUM(value));
	if (!try_nullable_operator(&scan->orderByData[0].sk_func, value, operand, &result))
		return ROW_UNMEASURABLE;
	if (result.isnull)
		return ROW_NULL;
	*distance = DatumGetFloat8(result.value);
	return ROW_MEASURED;
}

RowOutcome
row_distance_measure(RowDistance *state, RowId row, Datum operand, double *distance)
{
	ItemPointerData tid;
	bool call_again = false;
	MemoryContext caller;
	RowOutcome outcome;

	/* Only the executor orders by distance, and its snapshots see one version of a row at most. */
	Assert(IsMVCCSnapshot(state->scan->xs_snapshot));
	row_to_tid(row, &tid);
	if (!table_index_fetch_tuple(state->fetch, &tid, state->scan->xs_snapshot, state->slot,
								 &call_again, NULL))
		return ROW_INVISIBLE;
	caller = MemoryContextSwitchTo(state->context->ecxt_per_tuple_memory);
	outcome = measure_fetched_row(state, operand, distance);
	MemoryContextSwitchTo(caller);
	ResetExprContext(state->context);
	return outcome;
}

void
row_distance_end(RowDistance *state)
{
	FreeExprContext(state->context, true);
	ExecDropSingleTupleTableSlot(state->slot);
	table_index_fetch_end(state->fetch);
}
