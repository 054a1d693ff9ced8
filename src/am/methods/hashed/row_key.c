/*
 * Fetches a row, computes its key, and compares that with another; see row_key.h.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"

#include "am/methods/hashed/row_key.h"

HeapTuple
row_key_fetch(Relation heap, RowId row, Snapshot snapshot, bool *is_dead)
{
	Buffer buffer = ReadBuffer(heap, row_block(row));
	HeapTuple copy = NULL;
	HeapTupleData tuple;
	ItemPointerData tid;

	row_to_tid(row, &tid);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (heap_hot_search_buffer(&tid, heap, buffer, snapshot, &tuple, is_dead, true))
		copy = heap_copytuple(&tuple);
	UnlockReleaseBuffer(buffer);
	return copy;
}

void
row_key_form(Relation heap, Relation index, HeapTuple tuple, RowKey *key)
{
	IndexInfo *info = BuildIndexInfo(index);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(heap), &TTSOpsHeapTuple);
	EState *state = info->ii_Expressions != NIL ? CreateExecutorState() : NULL;

	ExecStoreHeapTuple(tuple, slot, false);
	if (state != NULL)
		GetPerTupleExprContext(state)->ecxt_scantuple = slot;
	FormIndexDatum(info, slot, state, key->values, key->isnull);
	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(index), i);

		if (!key->isnull[i])
			key->values[i] = datumCopy(key->values[i], column->attbyval, column->attlen);
	}
	if (state != NULL)
		FreeExecutorState(state);
	ExecDropSingleTupleTableSlot(slot);
}

bool
row_key_equals(const FieldLayout *layout, const RowKey *key, const Datum *values,
			   const bool *isnull)
{
	for (int i = 0; i < layout->column_count; i++)
	{
		const FieldColumn *column = &layout->columns[i];

		if (key->isnull[i] != isnull[i])
			return false;
		if (!isnull[i] &&
			!DatumGetBool(FunctionCall2Coll((FmgrInfo *) &column->equal, column->collation,
											key->values[i], values[i])))
			return false;
	}
	return true;
}
