/*
 * A round asks the structure for the next so many neighbours of one or more queries, on whichever
 * device serves them.  scan.c and pmaccel_knn() call this.
 */
#ifndef PMACCEL_SSTREE_ROUND_H
#define PMACCEL_SSTREE_ROUND_H

#include "am/heap/heap_lookahead.h"
#include "am/pools/handle.h"
#include "index/sstree/sstree.h"

/* The setting pmaccel.knn_traversal: an SstreeTraversal. */
extern int sstree_traversal;

/* The setting pmaccel.knn_recall. */
extern double sstree_recall;

/*
 * One round of each scan, as sstree_search_batch() has it.  Call it outside any epoch, in a memory
 * context that is soon reset.
 */
extern void search_round(IndexHandle *handle, Relation index, SstreeScan *scans, uint32 count,
						 uint32 wanted, SstreeNeighbor *found, uint32 *found_counts);

/* The most neighbours that all scans of a round should want together. */
extern uint32 round_size_limit(void);

/* What a scan should want after a round of this size was not enough. */
extern uint32 next_round_size(uint32 size);

/* What a first round should want, if its caller needs so many. */
static inline uint32
calibrated_round_size(uint32 size, double miss_rate)
{
	return miss_rate > 0 ? Max(size, SSTREE_CALIBRATED_NEIGHBORS + 1) : size;
}

/* Brings the table's rows for the first few neighbours into the CPU's cache. */
extern void prefetch_neighbors(HeapLookahead *lookahead, Relation heap,
							   const SstreeNeighbor *neighbors, uint64 count);

#endif
