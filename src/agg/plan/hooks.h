/*
 * The entry point of src/agg. _PG_init() calls it to install the planner hooks that offer a CBT
 * Aggregate for GROUP BY and SELECT DISTINCT.
 */
#ifndef PMACCEL_AGG_HOOKS_H
#define PMACCEL_AGG_HOOKS_H

/* This defines pmaccel.cbt, so it must be called before MarkGUCPrefixReserved(). */
extern void aggregate_hooks_init(void);

#endif
