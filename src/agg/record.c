/*
 * Writes SQL values into records, and reads them back, for the Grouper.
 *
 * A body holds its values without padding.  As in a tuple, a value that is compressed or stored out
 * of line stays so.  No type's input, output, send or receive function is called, so nothing
 * depends on the session's encoding or styles.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "agg/record.h"

StaticAssertDecl(sizeof(Datum) == sizeof(uint64), "a value passed by value takes one word");
StaticAssertDecl(MaxAllocSize <= CBT_MAX_BODY, "whatever fits a tuple must fit a body");

int
layout_add_word(Layout *layout)
{
	return ++layout->words;
}

Flag
layout_add_flag(Layout *layout)
{
	layout->last_flag.mask <<= 1;
	if (layout->last_flag.mask == 0)
	{
		layout->last_flag = (Flag){.column = layout_add_word(layout), .mask = 1};
		layout->flag_columns = lappend_int(layout->flag_columns, layout->last_flag.column);
	}
	return layout->last_flag;
}

int
layout_add_field(Layout *layout, Oid type, bool in_hash)
{
	Field field = {.null = layout_add_flag(layout)};
	size_t size = (layout->field_count + 1) * sizeof(Field);

	get_typlenbyval(type, &field.length, &field.by_value);
	field.may_shorten = field.length == -1 && get_typstorage(type) != TYPSTORAGE_PLAIN;
	if (in_hash)
	{
		field.column = CBT_HASH_COLUMN;
		field.length = sizeof(uint64);
	}
	else if (field.by_value)
		field.column = layout_add_word(layout);
	else
		layout->has_bodies = true;
	layout->fields = layout->fields == NULL ? palloc(size) : repalloc(layout->fields, size);
	layout->fields[layout->field_count] = field;
	return layout->field_count++;
}

Datum
stored_datum(const Field *field, const char *stored)
{
	size_t size;

	if (field->length == -2 || (field->length == -1 && VARATT_IS_1B(stored)) ||
		(uintptr_t) stored % MAXIMUM_ALIGNOF == 0)
		return PointerGetDatum(stored);
	size = stored_size(field, stored);
	return PointerGetDatum(memcpy(palloc(size), stored, size));
}

static inline bool
is_shortened(const Field *field, const char *value)
{
	return field->may_shorten && VARATT_CAN_MAKE_SHORT(value);
}

/*
 * Returns the bytes that a value will take in the body.  An expanded object or an indirect TOAST
 * pointer refers to memory that will not last, so *value is first replaced by a flat copy.
 */
static inline size_t
prepare_value(const Field *field, Datum *value)
{
	char *pointer = DatumGetPointer(*value);

	if (field->length == -1 && VARATT_IS_EXTERNAL(pointer) && !VARATT_IS_EXTERNAL_ONDISK(pointer))
	{
		pointer = (char *) detoast_external_attr((struct varlena *) pointer);
		*value = PointerGetDatum(pointer);
	}
	return is_shortened(field, pointer) ? VARATT_CONVERTED_SHORT_SIZE(pointer)
										: stored_size(field, pointer);
}

static void
write_body(const Layout *layout, char *out, const Datum *values, const bool *nulls)
{
	for (int i = 0; i < layout->field_count; i++)
	{
		const Field *field = &layout->fields[i];
		const char *value = DatumGetPointer(values[i]);
		size_t size;

		if (field->by_value || nulls[i])
			continue;
		if (is_shortened(field, value))
		{
			size = VARATT_CONVERTED_SHORT_SIZE(value);
			SET_VARSIZE_SHORT(out, size);
			memcpy(out + VARHDRSZ_SHORT, VARDATA(value), size - VARHDRSZ_SHORT);
		}
		else
		{
			size = stored_size(field, value);
			memcpy(out, value, size);
		}
		out += size;
	}
}

void
record_write(const Layout *layout, Cbt *tree, uint32 record, Datum *values, const bool *nulls)
{
	const CbtBatch *batch = cbt_batch(tree);
	Flag changed = {.column = layout->fields[0].null.column};
	uint64 null_bits = 0;
	size_t size = 0;

	for (int i = 0; i < layout->field_count; i++)
	{
		const Field *field = &layout->fields[i];

		if (field->null.column != changed.column)
		{
			flags_assign(batch, record, changed, null_bits);
			changed = (Flag){.column = field->null.column};
			null_bits = 0;
		}
		changed.mask |= field->null.mask;
		null_bits |= nulls[i] ? field->null.mask : 0;
		if (field->by_value)
			cbt_column(batch, field->column)[record] =
				nulls[i] ? 0 : sign_extended(values[i], field->length);
		else if (!nulls[i])
			size += prepare_value(field, &values[i]);
	}
	flags_assign(batch, record, changed, null_bits);
	if (!layout->has_bodies)
		return;
	if (size > MaxAllocSize)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("row is too large for CBT Aggregate"),
				errdetail("Its values take %zu bytes, and the limit is %zu.", size, MaxAllocSize),
				errhint("Set pmaccel.cbt to off."));
	write_body(layout, cbt_set_body(tree, record, size), values, nulls);
}

void
record_read(const Layout *layout, const CbtBatch *batch, uint32 record, int count, Datum *values,
			bool *nulls)
{
	const char *stored = layout->has_bodies ? cbt_body(batch, record) : NULL;

	Assert(record < batch->count && count <= layout->field_count);
	for (int i = 0; i < count; i++)
	{
		const Field *field = &layout->fields[i];

		nulls[i] = flag_is_set(batch, record, field->null);
		if (field->by_value)
			values[i] = cbt_column(batch, field->column)[record];
		else if (nulls[i] || stored == NULL)
			values[i] = 0;
		else
		{
			values[i] = stored_datum(field, stored);
			stored += stored_size(field, stored);
		}
	}
}

Input
input_compile(Expr *expression, PlanState *parent, int *last_column)
{
	Input input = {0};

	while (IsA(expression, RelabelType))
		expression = ((RelabelType *) expression)->arg;
	if (IsA(expression, Var))
	{
		input.column = ((Var *) expression)->varattno - 1;
		*last_column = Max(*last_column, input.column + 1);
		return input;
	}

	/*
	 * The expression will get the child's slot as its scan tuple, and not the node's own virtual
	 * slot.  So ExecInitExpr() must not specialize it for one type of slot.
	 */
	parent->scanopsfixed = false;
	input.expression = ExecInitExpr(expression, parent);
	parent->scanopsfixed = true;
	return input;
}
