/*
 * Where SQL values lie in the tree's records.  A value passed by value takes a word, one passed by
 * reference takes its bytes in the body, and whether it is null takes a bit.
 */
#ifndef PMACCEL_AGG_RECORD_H
#define PMACCEL_AGG_RECORD_H

#include "executor/executor.h"

#include "agg/cbt/cbt.h"
#include "common/compat.h"

typedef struct Flag
{
	int column;
	uint64 mask;
} Flag;

typedef struct Field
{
	Flag null;
	int column; /* if by value */
	int16 length;
	bool by_value;
	bool may_shorten; /* to a one-byte header */
} Field;

typedef struct Layout
{
	int words;
	bool has_bodies;
	int field_count;
	Field *fields;
	List *flag_columns;
	Flag last_flag;
} Layout;

/* A column of the child's rows, or failing that an expression over them. */
typedef struct Input
{
	int column;
	ExprState *expression;
} Input;

/* Values of the latest rows, which wait in the L1 cache to enter their records together. */
#define STAGED_ROWS 128

typedef struct Staged
{
	Datum values[STAGED_ROWS];
	bool nulls[STAGED_ROWS];
} Staged;

extern int layout_add_word(Layout *layout);
extern Flag layout_add_flag(Layout *layout);

/* Returns the field's number.  A field "in_hash" is by value, and has the hash for its word. */
extern int layout_add_field(Layout *layout, Oid type, bool in_hash);

/* Sets all fields of a record, and its body.  No value may point into the batch. */
extern void record_write(const Layout *layout, Cbt *tree, uint32 record, Datum *values,
						 const bool *nulls);

/* Gets the first "count" fields.  They point into the batch, or into the current context. */
extern void record_read(const Layout *layout, const CbtBatch *batch, uint32 record, int count,
						Datum *values, bool *nulls);

/* For a field by reference that is not null, and begins at "stored" in a body. */
extern Datum stored_datum(const Field *field, const char *stored);

static inline size_t
stored_size(const Field *field, const char *stored)
{
	varattrib_4b aligned;

	if (field->length > 0)
		return field->length;
	if (field->length == -2)
		return strlen(stored) + 1;
	if (VARATT_IS_1B(stored))
		return VARSIZE_ANY(stored);
	memcpy(&aligned, stored, VARHDRSZ);
	return VARSIZE(&aligned);
}

/* Raises *last_column to the last column that input_value reads without deforming the row. */
extern Input input_compile(Expr *expression, PlanState *parent, int *last_column);

static inline Datum
input_value(const Input *input, ExprContext *context, bool *null)
{
	if (input->expression != NULL)
		return ExecEvalExpr(input->expression, context, null);
	*null = context->ecxt_scantuple->tts_isnull[input->column];
	return context->ecxt_scantuple->tts_values[input->column];
}

static inline bool
flag_is_set(const CbtBatch *batch, uint32 record, Flag flag)
{
	return (cbt_column(batch, flag.column)[record] & flag.mask) != 0;
}

/* Gives the flags in the mask the values that they have in "bits". */
static inline void
flags_assign(const CbtBatch *batch, uint32 record, Flag flags, uint64 bits)
{
	uint64 *word = &cbt_column(batch, flags.column)[record];

	*word = (*word & ~flags.mask) | bits;
}

static inline void
flag_set(const CbtBatch *batch, uint32 record, Flag flag)
{
	flags_assign(batch, record, flag, flag.mask);
}

/* Records come in an order that the cache cannot guess.  A body is found through its extent. */
#define BODY_PREFETCH_DISTANCE 6
#define WORD_PREFETCH_DISTANCE 12
#define PREFETCHED_WORDS 6

/* Takes the place of the record being read, and how many follow it. */
static pg_attribute_always_inline void
record_prefetch(const Layout *layout, const CbtBatch *batch, const uint32 *record, uint32 following)
{
	int words = Min(layout->words, PREFETCHED_WORDS);

	if (following < WORD_PREFETCH_DISTANCE)
		return;
	for (int column = 0; column <= words; column++)
		__builtin_prefetch(cbt_column(batch, column) + record[WORD_PREFETCH_DISTANCE]);
	if (!layout->has_bodies)
		return;
	__builtin_prefetch(batch->extents + record[WORD_PREFETCH_DISTANCE]);
	__builtin_prefetch(cbt_body(batch, record[BODY_PREFETCH_DISTANCE]));
	__builtin_prefetch(cbt_body(batch, record[BODY_PREFETCH_DISTANCE]) +
					   cbt_body_size(batch, record[BODY_PREFETCH_DISTANCE]));
}

/* Functions fill a Datum's unused bits with zeros or with the sign; equal values must be alike. */
static inline int64
sign_extended(Datum value, int length)
{
	int unused = 64 - 8 * length;

	return (int64) ((uint64) value << unused) >> unused;
}

#endif
