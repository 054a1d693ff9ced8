/*
 * How SQL values are stored in a tree's records, by a Store and by the Grouper.  A value passed by
 * value takes a word, one passed by reference takes its bytes in the body, and whether it is null
 * takes a bit.
 */
#ifndef PMACCEL_AGG_RECORD_H
#define PMACCEL_AGG_RECORD_H

#include "access/detoast.h"
#include "executor/executor.h"
#include "utils/memutils.h"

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

/* Returns where a field that is passed by reference begins in the record's body, or would. */
extern char *record_find_field(const Layout *layout, const CbtBatch *batch, uint32 record,
							   int number);

/* Changes one field that is passed by reference.  The value may point into the batch. */
extern void record_replace_field(const Layout *layout, Cbt *tree, uint32 record, int number,
								 Datum value);

/* Fails unless the values of one record, of so many bytes, fit a body. */
extern void check_body_size(size_t size);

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

/* Whether VARDATA_ANY() has the value's own bytes. */
static inline bool
is_plain_varlena(const void *value)
{
	return VARATT_IS_1B(value) ? !VARATT_IS_1B_E(value) : !VARATT_IS_4B_C(value);
}

static inline void
reset_if_used(MemoryContext memory)
{
	if (!memory->isReset || memory->firstchild != NULL)
		MemoryContextReset(memory);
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

/* Writes a value that prepare_value() has seen, and returns its end. */
static inline char *
write_value(const Field *field, char *out, Datum datum)
{
	const char *value = DatumGetPointer(datum);
	size_t size;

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
	return out + size;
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
