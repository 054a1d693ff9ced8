/*
 * Reads and writes the rows of state tables, without the planner or SQL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "storage/predicate.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "live/parts/state_table.h"

#define HASH_COLUMN 1
#define BUNDLE_COLUMN 2

/* Rows go to the heap together, in one WAL record for each page. */
#define MAX_BATCH_ROWS 256
#define MAX_BATCH_BYTES 65536

struct StateWriter
{
	EState *executor;
	ResultRelInfo target;
	int count;
	size_t bytes;
	int slot_count;
	TupleTableSlot *slots[MAX_BATCH_ROWS];
};

static StrategyNumber
equality_strategy(Relation index)
{
	const FormData_pg_index *form = index->rd_index;

	if (!form->indisvalid || form->indnatts != 1 || form->indkey.values[0] != HASH_COLUMN ||
		index->rd_indam->amgettuple == NULL || RelationGetIndexPredicate(index) != NIL)
		return InvalidStrategy;
	return get_op_opfamily_strategy(lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr,
									index->rd_opfamily[0]);
}

static bool
open_index(StateTable *table, LOCKMODE mode)
{
	List *indexes = RelationGetIndexList(table->heap);
	ListCell *cell;

	foreach(cell, indexes)
	{
		table->index = index_open(lfirst_oid(cell), mode);
		table->equal = equality_strategy(table->index);
		if (table->equal != InvalidStrategy)
			return true;
		index_close(table->index, mode);
		table->index = NULL;
	}
	return false;
}

static const char *
open_table(Oid oid, LOCKMODE mode, StateTable *table)
{
	table->heap = OidIsValid(oid) ? try_relation_open(oid, mode) : NULL;
	if (table->heap == NULL)
		return "a state table has been dropped";
	if (table->heap->rd_rel->relam != HEAP_TABLE_AM_OID)
		return psprintf("\"%s\" is not a heap", RelationGetRelationName(table->heap));
	if (!open_index(table, mode))
		return psprintf("\"%s\" has no index on its hash", RelationGetRelationName(table->heap));
	return NULL;
}

static void
close_table(StateTable *table)
{
	if (table->index != NULL)
		index_close(table->index, NoLock);
	if (table->heap != NULL)
		relation_close(table->heap, NoLock);
	*table = (StateTable){0};
}

const char *
state_tables_open(const LiveView *view, LOCKMODE mode, StateTables *tables)
{
	const char *obstacle;

	*tables = (StateTables){.unfolded.is_unfolded = true};
	obstacle = open_table(view->folded, mode, &tables->folded);
	if (obstacle == NULL)
		obstacle = open_table(view->unfolded, mode, &tables->unfolded);
	if (obstacle != NULL)
		state_tables_close(tables);
	return obstacle;
}

void
state_tables_close(StateTables *tables)
{
	close_table(&tables->folded);
	close_table(&tables->unfolded);
}

void
state_cursor_begin(StateCursor *cursor, const StateTable *table, Snapshot snapshot)
{
	*cursor = (StateCursor){.table = table,
							.snapshot = snapshot,
							.finds_conflicts = table->is_unfolded && IsolationIsSerializable(),
							.slot = table_slot_create(table->heap, NULL),
							.memory = CurrentMemoryContext};
}

static void
end_scan_of_all(StateCursor *cursor)
{
	if (cursor->all != NULL)
		table_endscan(cursor->all);
	cursor->all = NULL;
}

void
state_cursor_seek(StateCursor *cursor, uint64 hash)
{
	const StateTable *table = cursor->table;
	MemoryContext caller = MemoryContextSwitchTo(cursor->memory);
	ScanKeyData key;

	end_scan_of_all(cursor);
	if (cursor->lookup == NULL)
		cursor->lookup = begin_index_scan(table->heap, table->index, cursor->snapshot, 1);
	ScanKeyInit(&key, HASH_COLUMN, table->equal, F_INT8EQ, Int64GetDatum((int64) hash));
	index_rescan(cursor->lookup, &key, 1, NULL, 0);
	cursor->hash = hash;
	MemoryContextSwitchTo(caller);
}

void
state_cursor_rewind(StateCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->memory);

	end_scan_of_all(cursor);
	if (cursor->finds_conflicts)
		PredicateLockRelation(cursor->table->index, cursor->snapshot);
	cursor->all = table_beginscan(
		cursor->table->heap, cursor->finds_conflicts ? SnapshotAny : cursor->snapshot, 0, NULL);
	MemoryContextSwitchTo(caller);
}

/*
 * Under SERIALIZABLE, a reader conflicts with each writer whose state it would have read.  The
 * predicate locks on the index catch later writers, and this catches earlier ones.  The heap would
 * do it for us, except that PostgreSQL 15 exempts materialized views.  So we name the index.
 */
static bool
is_visible_noting_conflict(const StateCursor *cursor)
{
	BufferHeapTupleTableSlot *slot = (BufferHeapTupleTableSlot *) cursor->slot;
	bool is_visible;

	LockBuffer(slot->buffer, BUFFER_LOCK_SHARE);
	is_visible = HeapTupleSatisfiesVisibility(slot->base.tuple, cursor->snapshot, slot->buffer);
	HeapCheckForSerializableConflictOut(is_visible, cursor->table->index, slot->base.tuple,
										slot->buffer, cursor->snapshot);
	LockBuffer(slot->buffer, BUFFER_LOCK_UNLOCK);
	return is_visible;
}

/* Unfolded states are never updated, so there is no chain of versions to follow. */
static bool
fetch_any_version(StateCursor *cursor)
{
	ItemPointer row;

	if (cursor->all != NULL)
		return table_scan_getnextslot(cursor->all, ForwardScanDirection, cursor->slot);
	while ((row = index_getnext_tid(cursor->lookup, ForwardScanDirection)) != NULL)
		if (table_tuple_fetch_row_version(cursor->table->heap, row, SnapshotAny, cursor->slot))
			return true;
	return false;
}

static bool
fetch_visible(StateCursor *cursor)
{
	if (!cursor->finds_conflicts)
		return cursor->all != NULL
				   ? table_scan_getnextslot(cursor->all, ForwardScanDirection, cursor->slot)
				   : index_getnext_slot(cursor->lookup, ForwardScanDirection, cursor->slot);
	while (fetch_any_version(cursor))
		if (is_visible_noting_conflict(cursor))
			return true;
	return false;
}

static void
take_row(StateCursor *cursor)
{
	struct varlena *bundle =
		(struct varlena *) DatumGetPointer(cursor->slot->tts_values[BUNDLE_COLUMN - 1]);

	if (unlikely(cursor->untoasted != NULL))
		pfree(cursor->untoasted);
	cursor->untoasted = NULL;
	if (unlikely(VARATT_IS_COMPRESSED(bundle) || VARATT_IS_EXTERNAL(bundle)))
		bundle = cursor->untoasted = pg_detoast_datum(bundle);
	cursor->bundle = (Bytes){VARDATA_ANY(bundle), VARSIZE_ANY_EXHDR(bundle)};
}

bool
state_cursor_next(StateCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->memory);
	bool found = false;

	CHECK_FOR_INTERRUPTS();
	while (!found && fetch_visible(cursor))
	{
		uint64 hash;

		slot_getsomeattrs(cursor->slot, BUNDLE_COLUMN);
		hash = (uint64) DatumGetInt64(cursor->slot->tts_values[HASH_COLUMN - 1]);
		if (cursor->all != NULL)
			cursor->hash = hash;
		found = hash == cursor->hash;
	}
	if (found)
		take_row(cursor);
	MemoryContextSwitchTo(caller);
	return found;
}

void
state_cursor_delete(StateCursor *cursor)
{
	simple_heap_delete(cursor->table->heap, &cursor->slot->tts_tid);
}

void
state_cursor_end(StateCursor *cursor)
{
	ExecDropSingleTupleTableSlot(cursor->slot);
	end_scan_of_all(cursor);
	if (cursor->lookup != NULL)
		index_endscan(cursor->lookup);
}

StateWriter *
state_writer_begin(Relation heap)
{
	EState *executor = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);
	StateWriter *writer = palloc(sizeof(StateWriter));

	writer->executor = executor;
	writer->count = writer->slot_count = 0;
	writer->bytes = 0;
	InitResultRelInfo(&writer->target, heap, 0, NULL, 0);
	ExecOpenIndices(&writer->target, false);
	MemoryContextSwitchTo(caller);
	return writer;
}

static void
flush_batch(StateWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->executor));

	if (writer->count > 0)
		table_multi_insert(writer->target.ri_RelationDesc, writer->slots, writer->count,
						   GetCurrentCommandId(true), 0, NULL);
	for (int i = 0; i < writer->count; i++)
	{
		insert_index_entries(&writer->target, writer->slots[i], writer->executor);
		ExecClearTuple(writer->slots[i]);
	}
	writer->count = 0;
	writer->bytes = 0;
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(writer->executor);
	CHECK_FOR_INTERRUPTS();
}

/* Puts a row in the batch's next slot, and does not count it. */
static TupleTableSlot *
form_row(StateWriter *writer, uint64 hash, Bytes bundle)
{
	TupleDesc columns = RelationGetDescr(writer->target.ri_RelationDesc);
	MemoryContext caller = MemoryContextSwitchTo(writer->executor->es_query_cxt);
	bytea *bytes = palloc(VARHDRSZ + bundle.size);
	Datum values[] = {Int64GetDatum((int64) hash), PointerGetDatum(bytes)};
	bool nulls[] = {false, false};
	TupleTableSlot *slot;

	if (writer->count == writer->slot_count)
		writer->slots[writer->slot_count++] =
			ExecAllocTableSlot(&writer->executor->es_tupleTable, columns, &TTSOpsHeapTuple);
	slot = writer->slots[writer->count];
	SET_VARSIZE(bytes, VARHDRSZ + bundle.size);
	memcpy(VARDATA(bytes), bundle.data, bundle.size);
	ExecStoreHeapTuple(heap_form_tuple(columns, values, nulls), slot, true);
	pfree(bytes);
	MemoryContextSwitchTo(caller);
	return slot;
}

void
state_writer_add(StateWriter *writer, uint64 hash, Bytes bundle)
{
	form_row(writer, hash, bundle);
	writer->bytes += bundle.size;
	if (++writer->count == MAX_BATCH_ROWS || writer->bytes >= MAX_BATCH_BYTES)
		flush_batch(writer);
}

void
state_writer_replace(StateWriter *writer, StateCursor *cursor, Bytes bundle)
{
	TupleTableSlot *slot = form_row(writer, cursor->hash, bundle);
	ItemPointerData old = cursor->slot->tts_tid;
	IndexUpdates updates;

	simple_table_tuple_update(writer->target.ri_RelationDesc, &old, slot, cursor->snapshot,
							  &updates);
	if (updates == ALL_INDEXES_NEED_ENTRIES)
		insert_index_entries(&writer->target, slot, writer->executor);
	ExecClearTuple(slot);
}

void
state_writer_end(StateWriter *writer)
{
	EState *executor = writer->executor;

	flush_batch(writer);
	ExecCloseIndices(&writer->target);
	ExecResetTupleTable(executor->es_tupleTable, false);
	FreeExecutorState(executor);
}
