/*
 * The parts of cceh's Method that have files of their own.  cceh_method.c puts them together.
 */
#ifndef PMACCEL_CCEH_CALLBACKS_H
#define PMACCEL_CCEH_CALLBACKS_H

#include "nodes/pathnodes.h"

#include "am/pools/method.h"

typedef struct CcehOptions
{
	int32 varlena_header;
	int fillfactor;
} CcehOptions;

extern void *cceh_load_begin(PoolIndex *target, Relation index, const IndexInfo *info,
							 uint64 count);
extern PoolStatus cceh_load_add(void *state, const IndexEntry *entry, bool alive);
extern PoolStatus cceh_load_finish(void *state);

extern const struct UniqueKeys cceh_unique_keys;

extern const struct ScanOps cceh_scan_ops;

extern void cceh_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup,
					  Cost *total, Selectivity *selectivity, double *correlation, double *pages);

extern void cceh_check_predicate_locks(const struct Insertion *insertion);

#endif
