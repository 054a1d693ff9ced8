/*
 * The strategy and support numbers of an sstree operator family, and their validation.  PostgreSQL
 * calls sstree_validate() as amvalidate, and every backend checks an index's class before it uses
 * the index.
 */
#ifndef PMACCEL_SSTREE_VALIDATE_H
#define PMACCEL_SSTREE_VALIDATE_H

#include "access/amapi.h"

#include "am/methods/sstree/vector.h"

/* First come the distances, for ORDER BY, and then their balls, for WHERE. */
#define DISTANCE_STRATEGY(metric) ((int16) (1 + (metric)))
#define BALL_STRATEGY(metric) ((int16) (1 + METRICS + (metric)))
#define STRATEGY_METRIC(strategy) ((SstreeMetric) (((strategy) + METRICS - 1) % METRICS))
#define SSTREE_STRATEGIES (2 * METRICS)

/* The one support function, which is optional: see sort_key.c. */
#define MET_MISFIT_SUPPORT 1

extern bool sstree_validate(Oid operator_class);

/* Raises an error unless the index's class is valid. */
extern void sstree_require_valid(Relation index);

#endif
