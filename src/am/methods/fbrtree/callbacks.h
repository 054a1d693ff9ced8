/*
 * The parts of fbrtree's Method that have files of their own.  fbrtree_method.c puts them together.
 */
#ifndef PMACCEL_FBRTREE_CALLBACKS_H
#define PMACCEL_FBRTREE_CALLBACKS_H

#include "am/methods/fbrtree/types.h"
#include "am/pools/method.h"

typedef struct FbrOptions
{
	int32 vl_len_;
	int fillfactor;
	bool futures;
} FbrOptions;

extern void *fbrtree_load_begin(PoolIndex *target, Relation index, const IndexInfo *info,
								uint64 count);
extern PoolStatus fbrtree_load_add(void *state, const IndexEntry *entry, bool alive);
extern PoolStatus fbrtree_load_finish(void *state);

extern void fbrtree_cost(struct PlannerInfo *root, struct IndexPath *path, double loop_count,
						 Cost *startup, Cost *total, Selectivity *selectivity, double *correlation,
						 double *pages);

extern const struct ScanOps fbrtree_scan_ops;

#endif
