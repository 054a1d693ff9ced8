/*
 * Shares a build with parallel workers, as many as the planner would give a btree.  draft.c calls
 * this in the leader, which alone runs the method's build_add().
 *
 * - For a method with a sort_order, every process reads a part of the table and sorts it.  The
 * leader fills the pool as it merges their streams.
 * - For another, the leader reads the table, and the structure hires the workers to write parts of
 *   itself; see index/build_crew.h.
 * - For both, the first worker writes the log's base, from chunks that the leader sends it.
 *
 * Either way, build_add() gets the entries in the order of a build without workers.  The processes
 * talk through small queues, so a build needs next to no dynamic shared memory.
 */
#ifndef PMACCEL_PARALLEL_BUILD_H
#define PMACCEL_PARALLEL_BUILD_H

#include "am/heap/table_entries.h"
#include "am/log/append.h"

typedef struct ParallelBuild ParallelBuild;

/*
 * Enters parallel mode and starts the workers.  Returns NULL, outside that mode, if the build is to
 * get none or none could be had.  From here on, a worker logs what is added to "base".
 */
extern ParallelBuild *parallel_build_begin(IndexHandle *handle, Relation heap, Relation index,
										   IndexInfo *info, BulkAppend *base);

/* The leader's part of maintenance_work_mem, in bytes. */
extern size_t parallel_build_sort_memory(const ParallelBuild *build);

/* The scan for the leader to take part in, or NULL if it is to leave the table to the workers. */
extern SharedScan *parallel_build_scan(const ParallelBuild *build);

/* Waits for the workers to read and sort their rows, and adds their counts to the leader's. */
extern void parallel_build_await_scan(ParallelBuild *build, IndexBuildResult *result);

/* sorter_drain() of the leader's own entries, merged with those of the workers. */
extern void parallel_build_drain(ParallelBuild *build, Sorter *sorter, SortedVisitor visit,
								 void *context);

/* After bulk_end() of the base: waits until all of it is logged, and leaves parallel mode. */
extern void parallel_build_end(ParallelBuild *build);

#endif
