/*
 * Restates the scan keys of b3tree and buckethash as simple conditions on single columns.  rules.c
 * chooses those that bound the scan, and the method's scan tests each entry against the rest.
 *
 * A row comparison such as (a, b) < (1, 2) can be tested whole.  To bound the scan, it gives the
 * limit a <= 1, and the limit b < 2 with the first as its *guard*: that holds only where a = 1.
 */
#ifndef PMACCEL_ORDERED_CONDITIONS_H
#define PMACCEL_ORDERED_CONDITIONS_H

#include "access/skey.h"

#include "am/methods/ordered/keys.h"
#include "am/methods/ordered/operand.h"

/*
 * Before version 18, a row comparison comes as one scan key for each member, with these in place of
 * collations; see b3tree/row_members.c.  No collation has so low an OID.
 */
#define FIRST_MEMBER_MARK ((Oid) 1)
#define LATER_MEMBER_MARK ((Oid) 2)

/* The first five are btree's strategies. */
typedef enum Test
{
	TEST_LESS = BTLessStrategyNumber,
	TEST_AT_MOST,
	TEST_EQUAL, /* to any of the operands, which are sorted and distinct */
	TEST_AT_LEAST,
	TEST_GREATER,
	TEST_IS_NULL,
	TEST_NOT_NULL,
	TEST_OPERATOR, /* the key's own, with any of the operands, which are its arguments */
	TEST_ROW       /* a row comparison, of whose members the key and type are the first */
} Test;

typedef struct Condition
{
	Test test;
	int column;
	const OperandType *type;
	ScanKey key;
	int count;
	Operand *operands;
	Operand lone_operand;
	Operand *table; /* the same as a hash table, for some lists of words; else NULL */
	int table_order;
	bool is_implied; /* by the bounds of the scan */

	bool is_in_limits; /* for TEST_ROW: the limits that were derived from it say all that it does */

	/* For the limits that are derived from a row comparison, and never tested. */
	bool is_derived;
	bool leads_on; /* it is the guard of another */
	const struct Condition *guard;
} Condition;

typedef struct Conditions
{
	const KeyLayout *layout;
	MemoryContext memory; /* of the two arrays, which are made when the keys are first seen */
	OperandType *types;   /* for each key, or each member of a row comparison */
	Condition *items;
	int count;
	bool is_impossible;
	bool has_guards;
} Conditions;

extern void conditions_init(Conditions *conditions, const KeyLayout *layout);
extern void conditions_free(Conditions *conditions);

/* What it allocates in the current context is needed until the next call. */
extern void conditions_set(Conditions *conditions, ScanKey keys, int key_count);

/* Tests a key against the conditions that are not implied, or against all. */
extern bool conditions_hold(const Conditions *conditions, const B3Key *key, bool all);

static inline TypedOperand
condition_operand(const Condition *condition, int number)
{
	if (condition->test == TEST_IS_NULL)
		return NULL_OPERAND;
	return (TypedOperand){condition->type, condition->operands[number]};
}

/* Is a value among the operands of TEST_EQUAL?  Their types must compare. */
extern bool condition_lists(const Condition *list, TypedOperand value);

/* Does a value pass one of btree's tests, given how it compares with the operand? */
static inline bool
test_passes(Test test, int order)
{
	if (order == 0)
		return test >= TEST_AT_MOST && test <= TEST_AT_LEAST;
	return order < 0 ? test < TEST_EQUAL : test > TEST_EQUAL;
}

#endif
