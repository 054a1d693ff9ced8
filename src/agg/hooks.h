/*
 * Offers the planner a CBT Aggregate for GROUP BY and SELECT DISTINCT.
 */
#ifndef PMACCEL_AGG_HOOKS_H
#define PMACCEL_AGG_HOOKS_H

/* Defines pmaccel.cbt, so call it before the prefix is reserved. */
extern void aggregate_hooks_init(void);

#endif
