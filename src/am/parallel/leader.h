/*
 * The leader's state in a parallel build.  Private to this folder.
 */
#ifndef PMACCEL_PARALLEL_LEADER_H
#define PMACCEL_PARALLEL_LEADER_H

#include "access/parallel.h"

#include "am/parallel/messages.h"
#include "am/parallel/parallel_build.h"
#include "index/build_crew.h"

/* The leader's view of one worker. */
typedef struct Helper
{
	shm_mq_handle *to;
	shm_mq_handle *from;

	/* Its sorted stream.  The chunk lies in the queue, until the next is received. */
	Chunk chunk;
	bool has_entry;
	IndexEntry entry; /* the next */
	bool alive;
	void *body;

	/* Its job. */
	bool is_hired;
	size_t room; /* for its largest so far, which it keeps */
	size_t more; /* that the one under way needs besides */
	size_t unsent;
} Helper;

struct ParallelBuild
{
	BuildCrew crew; /* first, so that it can be cast */
	size_t memory_in_use;

	ParallelContext *context;
	IndexHandle *handle;
	IndexInfo *info;
	BuildPlan *plan;
	SharedScan *scan;
	SortOrder order;
	int helper_count;
	Helper helpers[FLEXIBLE_ARRAY_MEMBER];
};

/* Raises the error of a worker that has left its queue.  Returns whether the call got through. */
extern bool leader_check(shm_mq_result result);

/* Fills in the callbacks of the crew. */
extern void crew_begin(ParallelBuild *build, size_t memory);

#endif
