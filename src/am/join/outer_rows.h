/*
 * A batch of a nested loop's outer rows, each with the scan keys that it gives the inner scan.
 * node.c reads the batch and goes through it, and window.c asks it for the keys.
 */
#ifndef PMACCEL_OUTER_ROWS_H
#define PMACCEL_OUTER_ROWS_H

#include "access/skey.h"
#include "nodes/execnodes.h"

/* One of the values that are kept for each row: a column of the outer plan, or a computed key. */
typedef struct Field
{
	int16 length;
	bool by_value;
	int column;            /* counted from zero */
	ExprState *expression; /* for a computed key; else NULL */
} Field;

/* Where a field goes: to a parameter of the loop, or to a scan key. */
typedef struct FieldUse
{
	int field;
	ParamExecData *parameter;
	ScanKey key;
} FieldUse;

typedef struct OuterRows
{
	PlanState *plan;
	TupleTableSlot *slot; /* has the columns that the loop uses, of the row last made current */
	ExprContext *context; /* for the keys; its per-tuple memory holds the batch's copies */
	bool has_ended;       /* the plan has */

	Field *fields; /* the columns, and then the computed keys */
	int field_count;
	int column_count;
	bool is_plain;    /* all fields are columns, and are passed by value */
	bool reads_pages; /* see take_rest_of_page() */
	FieldUse *parameters;
	int parameter_count;
	FieldUse *keys;
	int key_count;

	uint32 count;
	NullableDatum *values; /* field_count for each row */
	uint32 room;           /* in rows */
} OuterRows;

extern void outer_rows_init(OuterRows *rows, NestLoopState *loop, const IndexRuntimeKeyInfo *keys,
							int key_count);

/* Replaces the batch by at most so many rows.  It has none only at the plan's end. */
extern void outer_rows_read(OuterRows *rows, uint32 limit);

static inline const NullableDatum *
outer_row(const OuterRows *rows, uint32 number)
{
	return &rows->values[(size_t) number * rows->field_count];
}

static inline void
outer_rows_set_parameters(const OuterRows *rows, const NullableDatum *row)
{
	for (const FieldUse *use = rows->parameters; use < rows->parameters + rows->parameter_count;
		 use++)
	{
		use->parameter->value = row[use->field].value;
		use->parameter->isnull = row[use->field].isnull;
	}
}

/* Puts a row in the slot and in the loop's parameters. */
static inline void
outer_rows_make_current(const OuterRows *rows, uint32 number)
{
	const NullableDatum *row = outer_row(rows, number);

	for (int i = 0; i < rows->column_count; i++)
	{
		rows->slot->tts_values[rows->fields[i].column] = row[i].value;
		rows->slot->tts_isnull[rows->fields[i].column] = row[i].isnull;
	}
	outer_rows_set_parameters(rows, row);
}

/* Puts a row's keys in the inner scan's ScanKeys, as ExecIndexEvalRuntimeKeys() would. */
static inline void
outer_rows_set_keys(const OuterRows *rows, uint32 number)
{
	const NullableDatum *row = outer_row(rows, number);

	for (const FieldUse *use = rows->keys; use < rows->keys + rows->key_count; use++)
	{
		use->key->sk_argument = row[use->field].value;
		use->key->sk_flags =
			(use->key->sk_flags & ~SK_ISNULL) | (row[use->field].isnull ? SK_ISNULL : 0);
	}
}

/* The columns of one side, OUTER_VAR or INNER_VAR, that a loop's expressions use. */
extern Bitmapset *loop_columns(const NestLoop *loop, int side);

#endif
