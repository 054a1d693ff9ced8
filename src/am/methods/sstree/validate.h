/*
 * The strategy and support numbers of an sstree operator family, and their validation.  PostgreSQL
 * calls sstree_validate() as amvalidate, and every backend checks an index's class before it uses
 * the index.
 */
#ifndef PMACCEL_SSTREE_VALIDATE_H
#define PMACCEL_SSTREE_VALIDATE_H

#include "access/amapi.h"

#include "am/methods/vectors/vector.h"

/* In each set of six, three distances, for ORDER BY, are followed by their balls, for WHERE. */
#define DISTANCE_STRATEGY(metric) ((int16) (1 + (metric) / 3 * 6 + (metric) % 3))
#define BALL_STRATEGY(metric) ((int16) (DISTANCE_STRATEGY(metric) + 3))
#define STRATEGY_METRIC(strategy) ((SstreeMetric) (((strategy) -1) / 6 * 3 + ((strategy) -1) % 3))
#define SSTREE_STRATEGIES (2 * METRICS)

/* The one support function, which is optional: see sort_key.c. */
#define MET_MISFIT_SUPPORT 1

/* A bit for each metric that the index orders by. */
extern uint32 sstree_index_metrics(Relation index);

extern bool sstree_validate(Oid operator_class);

/* Raises an error unless the index's class is valid. */
extern void sstree_require_valid(Relation index);

#endif
