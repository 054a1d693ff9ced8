/*
 * How the Grouper stores SQL values in the tree's records.  A value passed by value takes a word,
 * one passed by reference takes its bytes in the body, and whether it is null takes a bit.
 *
 * Also here is Input, by which the Grouper gets those values from the child's rows.
 */
#ifndef PMACCEL_AGG_RECORD_H
#define PMACCEL_AGG_RECORD_H

#include "executor/executor.h"

#include "agg/cbt/cbt.h"
#include "common/compat.h"

/* One or more bits of a record, in a word that is shared with other flags. */
typedef struct Flag
{
	int column;
	uint64 mask;
} Flag;

/* One SQL value of a record. */
typedef struct Field
{
	Flag null;
	int column; /* its word, if it is passed by value */
	int16 length;
	bool by_value;
	bool may_shorten; /* a varlena that may be stored with a one-byte header */
} Field;

/* What all records of a tree hold.  It is built up by the layout_add functions. */
typedef struct Layout
{
	int words;
	bool has_bodies;
	int field_count;
	Field *fields;
	List *flag_columns; /* the numbers of the words that hold flags */
	Flag last_flag;
} Layout;

/* A column of the child's rows, or failing that an expression over them. */
typedef struct Input
{
	int column;
	ExprState *expression;
} Input;

/*
 * One input's values for the latest rows.  They wait here, in the L1 cache, until complete_staged()
 * writes them to their records in one loop.
 */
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

/*
 * Returns the Datum of a value that begins at "stored" in a body.  Bodies have no padding, so a
 * value that needs alignment may be copied to the current memory context.
 */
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

/*
 * Prepares an Input.  If it is a plain column, input_value() expects the slot to be deformed that
 * far, so *last_column is raised to include it.
 */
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
input_is_true(const Input *input, ExprContext *context)
{
	bool null;

	return DatumGetBool(input_value(input, context, &null)) && !null;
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

/*
 * Records are read in the order of their hashes, which the hardware cannot prefetch.  A body's
 * address is in its extent, so extents and words are prefetched further ahead than bodies.
 */
#define BODY_PREFETCH_DISTANCE 6
#define WORD_PREFETCH_DISTANCE 12
#define PREFETCHED_WORDS 6

/*
 * "record" points into an array of record numbers, at the one being read.  "following" more lie
 * behind it.
 */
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

/*
 * A Datum of a short type may have zeros or copies of the sign in its unused bits, depending on who
 * made it.  We compare and hash whole words, so we give equal values the same bits.
 */
static inline int64
sign_extended(Datum value, int length)
{
	int unused = 64 - 8 * length;

	return (int64) ((uint64) value << unused) >> unused;
}

#endif
