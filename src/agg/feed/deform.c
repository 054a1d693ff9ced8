/*
 * Takes heap tuples apart into vectors, for pages.c.
 *
 * Finding a value needs the length of the one before, so deforming one tuple is a chain of loads
 * that each wait for the last.  Here each loop takes one column of all the tuples instead, and the
 * processor overlaps their loads.  A tuple's cursor is the end of its last value so far.  Until the
 * first column with a null or a varying length, the cursors stay at the start of the data, and all
 * tuples share pages->fixed_offset.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tupmacs.h"

#include "agg/feed/step.h"
#include "agg/records/record.h"

#define NOT_FIXED (-1)

void
deform_begin(Pages *pages, int count)
{
	int columns = RelationGetNumberOfAttributes(pages->scan->ss_currentRelation);
	bool has_nulls = false;

	for (int i = 0; i < count; i++)
	{
		HeapTupleHeader tuple = pages->tuples[i];

		pages->cursors[i] = (char *) tuple + tuple->t_hoff;
		has_nulls |= ((tuple->t_infomask & HEAP_HASNULL) != 0) |
					 ((int) HeapTupleHeaderGetNatts(tuple) < columns);
	}
	pages->has_nulls = has_nulls;
	pages->next_column = 0;
	pages->fixed_offset = 0;
}

/* Marks the tuples that store nothing for the column, and returns whether there are any. */
static bool
find_absent(const Pages *pages, int column, int count, bool *absent)
{
	bool any = false;

	if (!pages->has_nulls)
	{
		memset(absent, false, count);
		return false;
	}
	for (int i = 0; i < count; i++)
	{
		HeapTupleHeader tuple = pages->tuples[i];

		absent[i] = column >= (int) HeapTupleHeaderGetNatts(tuple) ||
					((tuple->t_infomask & HEAP_HASNULL) != 0 && att_isnull(column, tuple->t_bits));
		any |= absent[i];
	}
	return any;
}

static pg_attribute_always_inline void
fetch_at_offset(const Pages *pages, int offset, int length, bool by_value, int count, Datum *values)
{
	for (int i = 0; i < count; i++)
		values[i] = fetch_att(pages->cursors[i] + offset, by_value, length);
}

/* "absent" is NULL if every tuple has a value. */
static pg_attribute_always_inline void
walk_fixed(Pages *pages, int alignment, int length, bool by_value, const bool *absent, int count,
		   Datum *values)
{
	for (int i = 0; i < count; i++)
	{
		const char *value = (const char *) TYPEALIGN(alignment, pages->cursors[i]);

		if (absent != NULL && absent[i])
			continue;
		values[i] = fetch_att(value, by_value, length);
		pages->cursors[i] = value + length;
	}
}

/* A varlena with a one-byte header is not aligned.  Padding is zero, and such a header never is. */
static pg_attribute_always_inline void
walk_varying(Pages *pages, int alignment, int length, const bool *absent, int count, Datum *values)
{
	for (int i = 0; i < count; i++)
	{
		const char *value = pages->cursors[i];

		if (absent != NULL && absent[i])
			continue;
		if (likely(length == -1 && VARATT_IS_1B(value) && !VARATT_IS_1B_E(value)))
			pages->cursors[i] = value + VARSIZE_1B(value);
		else
		{
			if (length != -1 || !VARATT_NOT_PAD_BYTE(value))
				value = (const char *) TYPEALIGN(alignment, value);
			pages->cursors[i] = value + (length == -1 ? VARSIZE_ANY(value) : strlen(value) + 1);
		}
		values[i] = PointerGetDatum(value);
	}
}

/* Each call below has constant arguments, so that the compiler makes a loop for that case. */
static void
fetch_column(const Pages *pages, Form_pg_attribute attribute, int offset, int count, Datum *values)
{
	if (attribute->attbyval && attribute->attlen == sizeof(int64))
		fetch_at_offset(pages, offset, sizeof(int64), true, count, values);
	else if (attribute->attbyval && attribute->attlen == sizeof(int32))
		fetch_at_offset(pages, offset, sizeof(int32), true, count, values);
	else
		fetch_at_offset(pages, offset, attribute->attlen, attribute->attbyval, count, values);
}

static void
walk_column(Pages *pages, Form_pg_attribute attribute, const bool *absent, int count, Datum *values)
{
	int alignment = (int) att_align_nominal(1, attribute->attalign);
	int length = attribute->attlen;

	if (length == -1 && absent == NULL)
		walk_varying(pages, alignment, -1, NULL, count, values);
	else if (length < 0)
		walk_varying(pages, alignment, length, absent, count, values);
	else if (attribute->attbyval && length == sizeof(int64) && absent == NULL)
		walk_fixed(pages, alignment, sizeof(int64), true, NULL, count, values);
	else if (attribute->attbyval && length == sizeof(int32) && absent == NULL)
		walk_fixed(pages, alignment, sizeof(int32), true, NULL, count, values);
	else
		walk_fixed(pages, alignment, length, attribute->attbyval, absent, count, values);
}

/* A tuple that is older than a column has the default with which the column was added. */
static void
supply_missing(const Pages *pages, TupleDesc row_type, Step *step, int count)
{
	bool null;
	Datum value = getmissingattr(row_type, step->column + 1, &null);

	for (int i = 0; i < count; i++)
	{
		if (step->column < (int) HeapTupleHeaderGetNatts(pages->tuples[i]))
			continue;
		step->vector.values[i] = value;
		step->vector.nulls[i] = null;
	}
}

void
deform_columns(Feed *feed, int end, int count)
{
	Pages *pages = feed->pages;
	TupleDesc row_type = feed->row->tts_tupleDescriptor;
	Vector unwanted;

	for (; pages->next_column < end; pages->next_column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row_type, pages->next_column);
		Step *step = feed->columns[pages->next_column];
		Vector *vector = step != NULL ? &step->vector : &unwanted;
		bool has_gaps = find_absent(pages, pages->next_column, count, vector->nulls);

		if (pages->fixed_offset != NOT_FIXED && attribute->attlen > 0 && !has_gaps)
		{
			int offset = (int) att_align_nominal(pages->fixed_offset, attribute->attalign);

			if (step != NULL)
				fetch_column(pages, attribute, offset, count, vector->values);
			pages->fixed_offset = offset + attribute->attlen;
			continue;
		}
		for (int i = 0; i < count && pages->fixed_offset > 0; i++)
			pages->cursors[i] += pages->fixed_offset;
		pages->fixed_offset = NOT_FIXED;
		walk_column(pages, attribute, has_gaps ? vector->nulls : NULL, count, vector->values);
		if (step != NULL && has_gaps && attribute->atthasmissing)
			supply_missing(pages, row_type, step, count);
	}
}
