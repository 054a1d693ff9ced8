/*
 * The parts of b3tree's Method that have files of their own.  b3tree_method.c puts them together.
 */
#ifndef PMACCEL_B3TREE_CALLBACKS_H
#define PMACCEL_B3TREE_CALLBACKS_H

#include "nodes/pathnodes.h"

#include "am/pools/method.h"

typedef struct B3Options
{
	int32 varlena_header;
	int fillfactor;
	bool deduplicate_items;
} B3Options;

extern SortOrder b3tree_load_order(const void *shape);
extern void *b3tree_load_begin(PoolIndex *target, Relation index, const IndexInfo *info,
							   uint64 count);
extern PoolStatus b3tree_load_add(void *state, const IndexEntry *entry, bool alive);
extern PoolStatus b3tree_load_finish(void *state);

extern void b3tree_estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count,
								 Cost *startup, Cost *total, Selectivity *selectivity,
								 double *correlation, double *pages);

extern const struct UniqueKeys b3tree_unique_keys;

extern const struct LookupOps b3tree_lookup_ops;
extern const struct ScanOps b3tree_scan_ops;
extern void b3tree_describe_scans(IndexAmRoutine *routine);

#endif
