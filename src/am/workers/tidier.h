/*
 * The workers that tidy indexes while writers go on: MPR-tree's evaluators, and the workers that
 * spill a wbtree.  There is one for each database and NUMA node that has such writers, for as long
 * as it does.
 */
#ifndef PMACCEL_TIDIER_H
#define PMACCEL_TIDIER_H

#include "am/pools/handle.h"

/* Have this backend's inserts left a request for tidier_keep_up()? */
static inline bool
tidier_is_wanted(const IndexHandle *handle)
{
	return handle->index.wants_tidy || handle->index.wants_worker != WORKER_UNNEEDED ||
		   handle->index.writer_delay != 0;
}

/*
 * For a writer, outside any epoch.  As the structure has asked, it tidies a little, calls a worker,
 * or sleeps so that the worker catches up.  "statement_bytes" is as for tidy_briefly().
 */
extern void tidier_keep_up(IndexHandle *handle, Relation index, uint64 statement_bytes);

#endif
