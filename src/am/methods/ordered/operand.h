/*
 * An operand is a scan key's argument, converted once to a form that compares quickly with the
 * column's stored values.  conditions.c makes them, and it, rules.c and ranges.c compare them.
 */
#ifndef PMACCEL_ORDERED_OPERAND_H
#define PMACCEL_ORDERED_OPERAND_H

#include "am/methods/ordered/column.h"

/* For a word column this is a word, and else a Datum. */
typedef uint64 Operand;

typedef enum Conversion
{
	CONVERT_NOTHING,
	CONVERT_TO_WORD,
	CONVERT_NAME_TO_TEXT,
	CONVERT_DATETIME, /* may give only a range in which the argument lies */
	CONVERT_IMPOSSIBLE
} Conversion;

/* How arguments of one type meet one column. */
typedef struct OperandType
{
	const Column *column;
	Oid type;
	Conversion conversion;
	ColumnKind kind;         /* of the argument, for CONVERT_TO_WORD */
	bool is_exact;           /* an operand stands for its argument in every comparison */
	FmgrInfo *versus_stored; /* NULL if operands are of the column's own type */
	FmgrInfo *versus_own;
	FmgrInfo *versus_argument; /* only for a member of a row comparison */
} OperandType;

/* An operand that knows its type, or an SQL NULL if that is NULL. */
typedef struct TypedOperand
{
	const OperandType *type;
	Operand operand;
} TypedOperand;

#define NULL_OPERAND ((TypedOperand){NULL, 0})

extern void operand_type_init(OperandType *type, const Column *column, Oid argument_type);

/* Also finds the function that compares a stored value with the argument as it is. */
extern void operand_type_init_member(OperandType *type, const Column *column, Oid argument_type);

/*
 * Stored values below "low" are less than the argument, and those above "high" greater.  The two
 * are the same if the type is exact.  Not for CONVERT_IMPOSSIBLE.
 */
extern void operand_convert(const OperandType *type, Datum argument, Operand *low, Operand *high);

extern int operand_compare_datums(const OperandType *type, Datum stored, Operand operand);

/* These compare in ascending order. */
static inline int
operand_compare_stored(const OperandType *type, Datum stored, Operand operand)
{
	if (kind_is_word(type->column->kind))
		return compare_words(word_of(type->column->kind, stored), operand);
	return operand_compare_datums(type, stored, operand);
}

extern int operand_compare(const OperandType *type, Operand a, Operand b);

/* We have no function for two types of which neither is the column's own. */
static inline bool
operand_types_compare(const OperandType *a, const OperandType *b)
{
	return a->versus_own == NULL || b->versus_own == NULL || a->type == b->type;
}

/* For two operands of one column, neither NULL.  Returns operand_types_compare(). */
extern bool operands_compare(TypedOperand a, TypedOperand b, int *order);

#endif
