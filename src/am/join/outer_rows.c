/*
 * Copies outer rows into a batch; see outer_rows.h.  It keeps only the columns that the loop uses,
 * since a scan hands up all of a table's.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/join/outer_rows.h"

/* A batch of wide rows ends once its copies take this much, or work_mem if that is less. */
#define MOST_COPIED_KB 256

/* For each column, heap_getattr() may have to walk the tuple from its start. */
#define MOST_COLUMNS_FROM_PAGES 2

Bitmapset *
loop_columns(const NestLoop *loop, int side)
{
	List *expressions =
		list_make3(loop->join.plan.targetlist, loop->join.plan.qual, loop->join.joinqual);
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, loop->nestParams)
		expressions = lappend(expressions, lfirst_node(NestLoopParam, cell)->paramval);
	pull_varattnos((Node *) expressions, side, &columns);
	return columns;
}

static void
add_columns(OuterRows *rows, const Bitmapset *columns)
{
	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
	{
		int column = member + FirstLowInvalidHeapAttributeNumber - 1;
		Form_pg_attribute type = TupleDescAttr(rows->slot->tts_tupleDescriptor, column);

		Assert(column >= 0);
		rows->fields[rows->field_count++] = (Field){type->attlen, type->attbyval, column, NULL};
	}
	rows->column_count = rows->field_count;
}

static void
add_parameter(OuterRows *rows, const NestLoopParam *parameter)
{
	int field = 0;

	while (rows->fields[field].column != parameter->paramval->varattno - 1)
		field++;
	rows->parameters[rows->parameter_count++] = (FieldUse){
		.field = field, .parameter = &rows->context->ecxt_param_exec_vals[parameter->paramno]};
}

/* The field of the outer column that is all there is to a key, or -1. */
static int
field_that_is_key(const OuterRows *rows, const IndexRuntimeKeyInfo *key)
{
	const Param *parameter = (Param *) key->key_expr->expr;

	if (!IsA(parameter, Param) || parameter->paramkind != PARAM_EXEC || key->key_toastable)
		return -1;
	for (int i = 0; i < rows->parameter_count; i++)
		if (rows->parameters[i].parameter ==
			&rows->context->ecxt_param_exec_vals[parameter->paramid])
			return rows->parameters[i].field;
	return -1;
}

static void
add_key(OuterRows *rows, const IndexRuntimeKeyInfo *key)
{
	int field = field_that_is_key(rows, key);

	if (field < 0)
	{
		Field *computed = &rows->fields[field = rows->field_count++];

		*computed = (Field){.column = -1, .expression = key->key_expr};
		get_typlenbyval(exprType((Node *) key->key_expr->expr), &computed->length,
						&computed->by_value);
	}
	rows->keys[rows->key_count++] = (FieldUse){.field = field, .key = key->scan_key};
}

/* Does the node hand up each visible tuple of a heap as it is, with nobody counting? */
static bool
is_bare_heap_scan(const PlanState *node)
{
	return IsA(node, SeqScanState) && node->qual == NULL && node->ps_ProjInfo == NULL &&
		   node->instrument == NULL &&
		   ((const ScanState *) node)->ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine();
}

void
outer_rows_init(OuterRows *rows, NestLoopState *loop, const IndexRuntimeKeyInfo *keys,
				int key_count)
{
	const NestLoop *plan = (NestLoop *) loop->js.ps.plan;
	EState *executor = loop->js.ps.state;
	Bitmapset *columns = loop_columns(plan, OUTER_VAR);
	ListCell *cell;

	*rows = (OuterRows){.plan = outerPlanState(loop),
						.context = CreateExprContext(executor),
						.fields = palloc((bms_num_members(columns) + key_count) * sizeof(Field)),
						.parameters = palloc(list_length(plan->nestParams) * sizeof(FieldUse)),
						.keys = palloc(key_count * sizeof(FieldUse)),
						.values = palloc(0)};

	/* An expression takes a virtual slot in place of any kind that it was compiled for. */
	rows->slot = ExecInitExtraTupleSlot(executor, ExecGetResultType(rows->plan), &TTSOpsVirtual);
	ExecStoreAllNullTuple(rows->slot);
	add_columns(rows, columns);
	foreach(cell, plan->nestParams)
		add_parameter(rows, lfirst(cell));
	for (int i = 0; i < key_count; i++)
		add_key(rows, &keys[i]);
	rows->is_plain = rows->field_count == rows->column_count;
	for (int i = 0; i < rows->field_count; i++)
		rows->is_plain &= rows->fields[i].by_value;
	rows->reads_pages = rows->is_plain && rows->column_count <= MOST_COLUMNS_FROM_PAGES &&
						is_bare_heap_scan(rows->plan);
}

static inline void
take_columns(const OuterRows *rows, TupleTableSlot *source, NullableDatum *row)
{
	if (rows->column_count > 0)
		slot_getsomeattrs(source, rows->fields[rows->column_count - 1].column + 1);
	for (int i = 0; i < rows->column_count; i++)
		row[i] = (NullableDatum){source->tts_values[rows->fields[i].column],
								 source->tts_isnull[rows->fields[i].column]};
}

/*
 * The scan has just returned a row, and has listed the visible tuples of that row's page.  We take
 * those that follow, and move the scan past them, as heap_getnextslot() would one at a time.
 */
static void
take_rest_of_page(OuterRows *rows, uint32 limit)
{
	HeapScanDesc scan = (HeapScanDesc) ((ScanState *) rows->plan)->ss_currentScanDesc;
	Relation table = scan->rs_base.rs_rd;
	Page page = BufferGetPage(scan->rs_cbuf);
	const OffsetNumber *offsets = &scan->rs_vistuples[scan->rs_cindex + 1];
	int count =
		Min((int) scan->rs_ntuples - (int) scan->rs_cindex - 1, (int) (limit - rows->count));
	int width = rows->field_count;

	Assert((scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE) != 0);
	for (int field = 0; field < width; field++)
	{
		NullableDatum *value = &rows->values[(size_t) rows->count * width + field];
		int column = rows->fields[field].column + 1;

		for (int i = 0; i < count; i++, value += width)
		{
			HeapTupleData tuple = {
				.t_data = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offsets[i]))};

			value->value = heap_getattr(&tuple, column, RelationGetDescr(table), &value->isnull);
		}
	}
	scan->rs_cindex += count;
	rows->count += count;
	for (int i = 0; i < count; i++)
		pgstat_count_heap_getnext(table);
}

/* Copies the columns out of the outer plan's memory, and computes the keys. */
static pg_noinline void
complete_row(const OuterRows *rows, NullableDatum *row)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->context->ecxt_per_tuple_memory);

	for (int i = 0; i < rows->field_count; i++)
	{
		const Field *field = &rows->fields[i];

		if (i == rows->column_count)
			outer_rows_set_parameters(rows, row);
		if (field->expression != NULL)
			row[i].value = ExecEvalExpr(field->expression, rows->context, &row[i].isnull);
		if (row[i].isnull || field->by_value)
			continue;
		if (field->expression != NULL && field->length == -1)
			row[i].value = PointerGetDatum(PG_DETOAST_DATUM_COPY(row[i].value));
		else
			row[i].value = datumCopy(row[i].value, false, field->length);
	}
	MemoryContextSwitchTo(caller);
}

static bool
is_full(const OuterRows *rows)
{
	return MemoryContextMemAllocated(rows->context->ecxt_per_tuple_memory, false) >
		   Min(work_mem, MOST_COPIED_KB) * (Size) 1024;
}

void
outer_rows_read(OuterRows *rows, uint32 limit)
{
	ResetExprContext(rows->context);
	if (rows->room < limit)
	{
		rows->values = repalloc(rows->values, sizeof(NullableDatum) * rows->field_count * limit);
		rows->room = limit;
	}
	for (rows->count = 0; rows->count < limit && !rows->has_ended;)
	{
		NullableDatum *row = &rows->values[(size_t) rows->count * rows->field_count];
		TupleTableSlot *source = ExecProcNode(rows->plan);

		rows->has_ended = TupIsNull(source);
		if (rows->has_ended)
			return;
		rows->count++;
		take_columns(rows, source, row);
		if (rows->reads_pages && rows->count < limit)
			take_rest_of_page(rows, limit);
		if (rows->is_plain)
			continue;
		complete_row(rows, row);
		if (is_full(rows))
			return;
	}
}
