/*
 * Restates the scan keys of b3tree and buckethash as simple conditions on single columns.  ranges.c
 * chooses those that bound the scan, and the method's scan.c tests each entry against the rest.
 */
#ifndef PMACCEL_ORDERED_CONDITIONS_H
#define PMACCEL_ORDERED_CONDITIONS_H

#include "access/skey.h"

#include "am/methods/ordered/keys.h"
#include "am/methods/ordered/operand.h"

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
	TEST_OPERATOR /* the key's own, with any of the operands, which are its arguments */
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
	bool is_implied; /* by the bounds of the scan */
} Condition;

typedef struct Conditions
{
	const KeyLayout *layout;
	OperandType *types; /* for each key */
	bool has_types;
	bool is_impossible;
	int count;
	Condition *items; /* in the order of their columns */
} Conditions;

extern void conditions_init(Conditions *conditions, const KeyLayout *layout, int key_count);
extern void conditions_free(Conditions *conditions);

/* What it allocates in the current context is needed until the next call. */
extern void conditions_set(Conditions *conditions, ScanKey keys, int key_count);

/* Tests a key against the conditions that are not implied. */
extern bool conditions_hold(const Conditions *conditions, const B3Key *key);

#endif
