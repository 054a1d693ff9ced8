/*
 * A round of an sstree search with the GPU's help.  search_round() tries this first.
 */
#ifndef PMACCEL_GPU_ROUND_H
#define PMACCEL_GPU_ROUND_H

#include "am/pools/handle.h"
#include "index/sstree/sstree.h"

/*
 * As search_round(), if pmaccel.knn_device chooses the GPU and the worker answers.  Otherwise it
 * returns false, and has changed nothing.
 */
extern bool gpu_knn_round(IndexHandle *handle, Relation index, SstreeScan *scans, uint32 count,
						  uint32 wanted, SstreeNeighbor *found, uint32 *found_counts);

#endif
