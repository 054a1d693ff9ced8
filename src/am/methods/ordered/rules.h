/*
 * Boils a scan's conditions down to one rule for each column: a list of values, or two limits.
 * ranges.c makes its ranges from these.  A condition that they imply is marked, so that the scan
 * need not test it.
 */
#ifndef PMACCEL_ORDERED_RULES_H
#define PMACCEL_ORDERED_RULES_H

#include "am/methods/ordered/conditions.h"

/* In the index's order. */
typedef enum Side
{
	LOWER,
	UPPER
} Side;

typedef struct Limits
{
	const Condition *sides[2]; /* either may be NULL */
	bool exclude_nulls;
} Limits;

typedef struct ColumnRule
{
	const Condition *list; /* TEST_EQUAL or TEST_IS_NULL; if there is none, the limits count */
	int choice;            /* the element that ranges.c has reached */
	Limits limits;         /* those without a guard */
	OperandType own_type;  /* for values from the index */
} ColumnRule;

typedef struct Rules
{
	const KeyLayout *layout;
	const Conditions *conditions;
	ColumnRule *columns;
	int depth; /* no later column has a rule without a guard */
	bool is_impossible;
	bool is_single;    /* there is only one range */
	bool needs_filter; /* some conditions are not implied */
} Rules;

/* Allocates in the current memory context, until rules_free(). */
extern void rules_init(Rules *rules, const KeyLayout *layout);

static inline void
rules_free(Rules *rules)
{
	pfree(rules->columns);
}

/* May shorten the conditions' lists. */
extern void rules_set(Rules *rules, Conditions *conditions);

extern int rules_guarded_depth(const Rules *rules, const TypedOperand *chosen, int count);
extern Limits rules_guarded_limits(const Rules *rules, const TypedOperand *chosen, int column);

/* How many columns matter, where the first "count" have these values. */
static inline int
rules_depth(const Rules *rules, const TypedOperand *chosen, int count)
{
	return rules->conditions->has_guards ? rules_guarded_depth(rules, chosen, count) : rules->depth;
}

/* The limits on a column, where those before it have these values. */
static inline Limits
rules_limits(const Rules *rules, const TypedOperand *chosen, int column)
{
	return rules->conditions->has_guards ? rules_guarded_limits(rules, chosen, column)
										 : rules->columns[column].limits;
}

static inline bool
limit_is_inclusive(const Condition *limit)
{
	return limit->test == TEST_AT_MOST || limit->test == TEST_AT_LEAST;
}

/* Is a value known to pass a limit, which may be NULL? */
extern bool limit_admits(const Condition *limit, TypedOperand value);

#endif
