/*
 * Evaluates a live view's expressions on one row, and encodes the state of that row alone.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "live/states/bundle.h"
#include "live/states/counters.h"
#include "live/states/tally.h"

/* An expression.  A plain column needs no ExprState, and an absent expression has neither. */
typedef struct Input
{
	AttrNumber column;
	ExprState *state;
} Input;

struct Tally
{
	const Shape *shape;
	ExprContext *context;
	StringInfoData buffer;
	List *columns; /* Shape.columns, as the rows number them */
	int last_column;
	Input inputs[FLEXIBLE_ARRAY_MEMBER]; /* in the order of shape_row_expressions() */
};

/* Simplifying may run the user's functions, which is why shape_create() leaves it to us. */
static List *
planned_expressions(Shape *shape)
{
	MemoryContext caller;
	List *planned;
	const char *refusal;

	if (shape->planned != NIL)
		return shape->planned;
	planned = (List *) expression_planner((Expr *) shape_row_expressions(shape));

	/* Only now are the defaults of the functions' arguments filled in. */
	refusal = refuse_row_expression((Node *) planned, shape->table);
	if (refusal != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a live view cannot use %s", refusal));
	caller = MemoryContextSwitchTo(shape->memory);
	shape->planned = copyObject(planned);
	MemoryContextSwitchTo(caller);
	return shape->planned;
}

/*
 * We go by the catalogs and do not open the table: a writer to a partition has not locked that, and
 * could deadlock with DDL if it did so now.
 */
AttrNumber
column_in_partition(const Shape *shape, AttrNumber column, Relation partition)
{
	const char *name = get_attname(shape->table, column, false);
	AttrNumber found = get_attnum(RelationGetRelid(partition), name);

	if (found <= 0)
		elog(ERROR, "partition \"%s\" has no column \"%s\"", RelationGetRelationName(partition),
			 name);
	return found;
}

/* Renumbers the columns for a partition. */
static List *
for_partition(const Shape *shape, List *expressions, Relation partition, List **columns)
{
	AttrMap *map = make_attrmap(MaxHeapAttributeNumber);
	bool has_whole_row;
	ListCell *cell;

	*columns = NIL;
	foreach(cell, shape->columns)
	{
		AttrNumber column = (AttrNumber) lfirst_int(cell);

		map->attnums[column - 1] = column_in_partition(shape, column, partition);
		*columns = lappend_int(*columns, map->attnums[column - 1]);
	}
	return (List *) map_variable_attnos((Node *) expressions, SHAPE_VARNO, 0, map, InvalidOid,
										&has_whole_row);
}

Tally *
tally_begin(Shape *shape, Relation relation)
{
	List *expressions = planned_expressions(shape);
	Tally *tally = palloc0(offsetof(Tally, inputs) + sizeof(Input) * list_length(expressions));
	ListCell *cell;

	tally->shape = shape;
	tally->columns = shape->columns;
	if (relation != NULL && RelationGetRelid(relation) != shape->table)
		expressions = for_partition(shape, expressions, relation, &tally->columns);
	foreach(cell, tally->columns)
		tally->last_column = Max(tally->last_column, lfirst_int(cell));
	foreach(cell, expressions)
	{
		Input *input = &tally->inputs[foreach_current_index(cell)];
		Expr *expression = lfirst(cell);

		if (expression != NULL && IsA(expression, Var))
			input->column = ((Var *) expression)->varattno;
		else
			input->state = ExecInitExpr(expression, NULL);
	}
	tally->context = CreateStandaloneExprContext();
	initStringInfo(&tally->buffer);
	return tally;
}

void
tally_end(Tally *tally)
{
	FreeExprContext(tally->context, true);
	pfree(tally->buffer.data);
}

/* An absent expression counts as true. */
static inline Datum
evaluate(const Tally *tally, const Input *input, bool *null)
{
	const TupleTableSlot *row = tally->context->ecxt_scantuple;

	if (input->column != InvalidAttrNumber)
	{
		*null = row->tts_isnull[input->column - 1];
		return row->tts_values[input->column - 1];
	}
	if (input->state != NULL)
		return ExecEvalExpr(input->state, tally->context, null);
	*null = false;
	return BoolGetDatum(true);
}

static inline bool
passes(const Tally *tally, const Input *condition)
{
	bool null;
	Datum value = evaluate(tally, condition, &null);

	return !null && DatumGetBool(value);
}

static inline void
append_extreme(StringInfo buffer, const Measure *measure, Datum value, bool is_present)
{
	append_byte(buffer, is_present ? 1 : 0);
	if (is_present)
		append_value(buffer, measure->type, value);
}

static inline void
append_counters(StringInfo buffer, const Measure *measure, Datum value, int sign)
{
	append_counter(buffer, SLOT_COUNT, sign);
	switch (measure->kind)
	{
		case MEASURE_TRUTH:
			append_counter(buffer, SLOT_TRUE, DatumGetBool(value) ? sign : 0);
			break;
		case MEASURE_DECIMAL:
			decimal_sum_append(buffer, measure, value, sign);
			break;
		case MEASURE_FLOAT:
			float_sum_append(buffer, measure, value, sign);
			break;
		case MEASURE_INTERVAL:
			interval_sum_append(buffer, value, sign);
			break;
		default:
			break;
	}
}

/* "inputs" are the measure's filter and argument.  A row that fails the first may break the second.
 */
static inline void
append_section(Tally *tally, const Measure *measure, const Input *inputs, int sign)
{
	StringInfo buffer = &tally->buffer;
	bool null = true;
	Datum value = passes(tally, &inputs[0]) ? evaluate(tally, &inputs[1], &null) : (Datum) 0;

	if (measure->kind == MEASURE_EXTREME)
	{
		append_extreme(buffer, measure, value, !null && sign == ROW_ADDED);
		append_extreme(buffer, measure, value, !null && sign == ROW_TAKEN);
		return;
	}
	if (!null)
		append_counters(buffer, measure, value, sign);
	append_byte(buffer, SLOT_END);
}

static inline uint64
append_keys(Tally *tally, const Input *inputs)
{
	uint64 hash = EMPTY_HASH;

	for (int i = 0; i < tally->shape->key_count; i++)
	{
		GroupKey *key = &tally->shape->keys[i];
		bool null;
		Datum value = evaluate(tally, &inputs[i], &null);

		append_byte(&tally->buffer, null ? 0 : 1);
		if (!null)
			append_value(&tally->buffer, key->type, value);
		hash = hash_extend(hash, null ? NULL_KEY_HASH : group_key_hash(key, value));
	}
	return hash;
}

static inline void
encode_row(Tally *tally, int sign, uint64 *hash)
{
	const Shape *shape = tally->shape;
	const Input *inputs = tally->inputs + 1 + shape->key_count;
	StateSize size;

	tally->buffer.len = sizeof(size);
	*hash = append_keys(tally, tally->inputs + 1);
	append_signed(&tally->buffer, sign);
	for (int i = 0; i < shape->measure_count; i++, inputs += 2)
		append_section(tally, &shape->measures[i], inputs, sign);
	size = tally->buffer.len;
	memcpy(tally->buffer.data, &size, sizeof(size));
}

bool
tally_row(Tally *tally, TupleTableSlot *row, int sign, uint64 *hash, Bytes *state)
{
	MemoryContext memory = tally->context->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(memory);
	bool counts;

	slot_getsomeattrs(row, tally->last_column);
	tally->context->ecxt_scantuple = row;
	counts = passes(tally, &tally->inputs[0]);
	if (counts)
		encode_row(tally, sign, hash);
	*state = (Bytes){tally->buffer.data, tally->buffer.len};
	MemoryContextSwitchTo(caller);
	if (!memory->isReset)
		MemoryContextReset(memory);
	return counts;
}

bool
tally_rows_agree(const Tally *tally, TupleTableSlot *a, TupleTableSlot *b)
{
	ListCell *cell;

	slot_getsomeattrs(a, tally->last_column);
	slot_getsomeattrs(b, tally->last_column);
	foreach(cell, tally->columns)
	{
		int i = lfirst_int(cell) - 1;
		const FormData_pg_attribute *column = TupleDescAttr(a->tts_tupleDescriptor, i);

		if (a->tts_isnull[i] != b->tts_isnull[i] ||
			(!a->tts_isnull[i] &&
			 !datumIsEqual(a->tts_values[i], b->tts_values[i], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}
