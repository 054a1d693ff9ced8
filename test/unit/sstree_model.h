/*
 * An sstree beside the list of the rows that it should hold.
 */
#ifndef PMACCEL_TEST_SSTREE_MODEL_H
#define PMACCEL_TEST_SSTREE_MODEL_H

#include "sstree_vectors.h"

#define MAX_ROWS 100000
#define METRICS (SSTREE_NEGATIVE_PRODUCT + 1)

typedef struct ForestModel
{
	const VectorForm *form;
	Pool pool;
	PoolIndex index;
	bool present[MAX_ROWS + 1];
	RowId last_row;
} ForestModel;

extern ForestModel model;

/* Builds from the first rows, and leaves the caller in an epoch. */
extern void model_begin(const VectorForm *chosen, RowId rows);

extern PoolStatus model_insert(RowId row);
extern void model_insert_and_tidy(uint64_t count);
extern void model_sweep(uint64_t percent);
extern void model_check_structure(void);

/* A scan by any metric, for a row's vector or one like it.  The body holds VECTOR_WORDS. */
extern SstreeScan model_random_scan(uint64_t *body);

/* All that a scan should return, in order.  The caller frees it. */
extern SstreeNeighbor *model_answer(const SstreeScan *scan, size_t *count);

/* Runs a scan to its end.  Each round has its own size, traversal and instruction set. */
extern void model_check_rounds(SstreeScan scan);

/* The same for a random scan, which may have a radius. */
extern void model_check_scan(void);

/* Puts a host of its own in the pool's place, which tracks memory and can be cancelled. */
extern void model_track_host(void);

/* The most memory held at once since the last call. */
extern size_t model_peak_memory(void);

/* Cancels an operation at this check for interrupts, and releases its memory as a server would. */
extern bool model_completes(void (*operation)(void), int64_t checks);

#endif
