/*
 * The workers that tidy indexes while writers go on: MPR-tree's evaluators.  There is one for each
 * database and NUMA node that has such writers, for as long as it does.
 */
#ifndef PMACCEL_TIDIER_H
#define PMACCEL_TIDIER_H

#include "am/pools/handle.h"

/* Passes on PoolIndex.wants_worker, and clears it.  Does nothing if no worker can be had. */
extern void tidier_call(IndexHandle *handle, Relation index);

#endif
