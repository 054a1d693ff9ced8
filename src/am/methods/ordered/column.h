/*
 * One key column of a b3tree or buckethash index: how its values compare, and how each becomes an
 * 8-byte prefix that orders as it does.  keys.c and operand.c build on this.
 *
 * A "word" is such a prefix that holds the whole value, as for an integer or a float.
 */
#ifndef PMACCEL_ORDERED_COLUMN_H
#define PMACCEL_ORDERED_COLUMN_H

#include <math.h>

#include "access/stratnum.h"
#include "fmgr.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"

#include "common/equality.h"
#include "am/sort/byte_prefix.h"

/* The operator classes have btree's first five strategies and its comparison function. */
#define COMPARE_PROC 1

/* Pattern classes also have these, from which a scan derives a range. */
enum
{
	LIKE_STRATEGY = BTMaxStrategyNumber + 1,
	REGEX_STRATEGY,
	STARTS_WITH_STRATEGY
};

/*
 * A column's kind follows from its comparison function and not from its type, so any operator class
 * that is built on a known function gets the fast path.
 */
typedef enum ColumnKind
{
	/* Words: the prefix is the whole value. */
	KIND_UINT8,
	KIND_INT16,
	KIND_INT32,
	KIND_UINT32,
	KIND_INT64,
	KIND_UINT64,
	KIND_FLOAT4,
	KIND_FLOAT8,

	/* The prefix orders values where it differs. */
	KIND_UUID,
	KIND_BYTES,        /* a varlena in the order of its bytes */
	KIND_PADDED_BYTES, /* the same without trailing spaces */
	KIND_NUMERIC,

	/*
	 * The prefix is always zero, and every comparison calls the function.  Collated text has none,
	 * because strxfrm() does not always agree with strcoll().
	 */
	KIND_COLLATED_TEXT,
	KIND_OTHER
} ColumnKind;

typedef struct Column
{
	ColumnKind kind;
	bool descending;
	bool nulls_first;
	Oid family;
	Oid type; /* that its operator class is declared for */
	Oid collation;
	uint16 offset;         /* in a tuple of KeyLayout.word_tuple_size */
	SortSupportData order; /* ascending */
	Equality equality;     /* not set for words */
} Column;

extern void column_describe(Column *column, Relation index, int number);

/* For amvalidate: does an operator class have all that a column needs? */
extern bool column_validate_class(Oid class);

/* Words whose equal values are also equal in their bits. */
static inline bool
kind_is_integral(ColumnKind kind)
{
	return kind <= KIND_UINT64;
}

static inline bool
kind_is_word(ColumnKind kind)
{
	return kind <= KIND_FLOAT8;
}

static inline bool
kind_is_bytes(ColumnKind kind)
{
	return kind == KIND_BYTES || kind == KIND_PADDED_BYTES;
}

#define WORD_SIGN (UINT64_C(1) << 63)

static inline uint64
word_of_integer(int64 value)
{
	return (uint64) value ^ WORD_SIGN;
}

/* As in SQL, both zeros are one value, and all NaNs another that follows infinity. */
static inline uint64
word_of_float(double value)
{
	uint64 bits;

	if (isnan(value))
		return UINT64_MAX;
	if (value == 0)
		return WORD_SIGN;
	memcpy(&bits, &value, sizeof(bits));
	return bits & WORD_SIGN ? ~bits : bits | WORD_SIGN;
}

/* Words order as their values do, across the integer kinds and across the float kinds. */
static inline uint64
word_of(ColumnKind kind, Datum value)
{
	switch (kind)
	{
		case KIND_UINT8:
			return (uint8) value;
		case KIND_INT16:
			return word_of_integer(DatumGetInt16(value));
		case KIND_INT32:
			return word_of_integer(DatumGetInt32(value));
		case KIND_UINT32:
			return DatumGetUInt32(value);
		case KIND_INT64:
			return word_of_integer(DatumGetInt64(value));
		case KIND_FLOAT4:
			return word_of_float(DatumGetFloat4(value));
		case KIND_FLOAT8:
			return word_of_float(DatumGetFloat8(value));
		default:
			return DatumGetUInt64(value);
	}
}

/* The same for a value that lies in a tuple. */
static inline uint64
word_at(ColumnKind kind, const char *value)
{
	if (kind == KIND_UINT8)
		return *(const uint8 *) value;
	if (kind == KIND_INT16)
		return word_of_integer(*(const int16 *) value);
	if (kind == KIND_INT32 || kind == KIND_UINT32 || kind == KIND_FLOAT4)
		return word_of(kind, Int32GetDatum(*(const int32 *) value));
	return word_of(kind, *(const Datum *) value);
}

/* The inverse of word_of(). */
extern Datum word_value(ColumnKind kind, uint64 word);

/* The length of a string that is not toasted, without trailing spaces that do not count. */
extern size_t column_significant_length(const Column *column, const struct varlena *value);

/* In ascending order. */
extern uint64 column_prefix(const Column *column, Datum value);
extern int column_compare(const Column *column, Datum a, Datum b);

static inline int
compare_words(uint64 a, uint64 b)
{
	return (a > b) - (a < b);
}

/* Turns an ascending comparison, or a difference in nullness, into the index's order. */
static inline int
column_direct(const Column *column, int order)
{
	return column->descending ? (order < 0) - (order > 0) : order;
}

static inline int
column_compare_nulls(const Column *column, bool a_is_null, bool b_is_null)
{
	return column->nulls_first ? b_is_null - a_is_null : a_is_null - b_is_null;
}

#endif
