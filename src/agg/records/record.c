/*
 * Writes SQL values into records, and reads them back, for a Store and for the Grouper.
 *
 * A body holds its values without padding.  As in a tuple, a value that is compressed or stored out
 * of line stays so.  No type's input, output, send or receive function is called, so nothing
 * depends on the session's encoding or styles.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "agg/records/record.h"
#include "agg/records/vector.h"

StaticAssertDecl(sizeof(Datum) == sizeof(uint64), "a value passed by value takes one word");
StaticAssertDecl(MaxAllocSize <= CBT_MAX_BODY, "whatever fits a tuple must fit a body");

const Vector null_vector = {.nulls = {[0 ... VECTOR_ROWS - 1] = true}};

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

void
check_body_size(size_t size)
{
	if (size > MaxAllocSize)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("row is too large for CBT Aggregate"),
				errdetail("Its values take %zu bytes, and the limit is %zu.", size, MaxAllocSize),
				errhint("Set pmaccel.cbt to off."));
}

void
record_write(const Layout *layout, Cbt *tree, uint32 record, Datum *values, const bool *nulls)
{
	const CbtBatch *batch = cbt_batch(tree);
	Flag changed = {.column = layout->fields[0].null.column};
	uint64 null_bits = 0;
	size_t size = 0;
	char *out;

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
	check_body_size(size);
	out = cbt_set_body(tree, record, size);
	for (int i = 0; i < layout->field_count; i++)
		if (!layout->fields[i].by_value && !nulls[i])
			out = write_value(&layout->fields[i], out, values[i]);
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

char *
record_find_field(const Layout *layout, const CbtBatch *batch, uint32 record, int number)
{
	char *stored = unconstify(char *, cbt_body(batch, record));

	for (const Field *field = layout->fields; field < layout->fields + number; field++)
		if (!field->by_value && !flag_is_set(batch, record, field->null))
			stored += stored_size(field, stored);
	return stored;
}

/*
 * A body that does not grow is changed in place.  Otherwise the record gets a new one, which may
 * move all of the batch's bodies, so we first copy the value to the current memory context.
 */
void
record_replace_field(const Layout *layout, Cbt *tree, uint32 record, int number, Datum value)
{
	const Field *field = &layout->fields[number];
	CbtBatch *batch = cbt_batch(tree);
	size_t size = prepare_value(field, &value);
	size_t offset = cbt_body(batch, record) - batch->bodies;
	char *place = record_find_field(layout, batch, record, number);
	size_t before = place - cbt_body(batch, record);
	size_t old_size = flag_is_set(batch, record, field->null) ? 0 : stored_size(field, place);
	size_t after = cbt_body_size(batch, record) - before - old_size;
	char *copy;
	char *body;

	flags_assign(batch, record, field->null, 0);
	if (size <= old_size)
	{
		memmove(write_value(field, place, value), place + old_size, after);
		batch->extents[record] -= old_size - size;
		return;
	}
	check_body_size(before + size + after);
	copy = palloc(size);
	write_value(field, copy, value);
	body = cbt_set_body(tree, record, before + size + after);

	/* The offset of a body has 32 bits. */
	check_body_size((body - batch->bodies) / 2);
	memcpy(body, batch->bodies + offset, before);
	memcpy(body + before, copy, size);
	memcpy(body + before + size, batch->bodies + offset + before + old_size, after);
}
