/*
 * The parts of sstree's Method that are in scan.c and cost.c.
 */
#ifndef PMACCEL_SSTREE_SCAN_H
#define PMACCEL_SSTREE_SCAN_H

#include "access/amapi.h"

extern const struct ScanOps sstree_scan_ops;

extern void sstree_estimate_cost(struct PlannerInfo *root, struct IndexPath *path,
								 double loop_count, Cost *startup_cost, Cost *total_cost,
								 Selectivity *selectivity, double *correlation, double *pages);

#endif
