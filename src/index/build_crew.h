/*
 * Other processes that help with a structure's bulk build.  The host provides them in
 * PoolIndex.crew.
 *
 * The builder hires a helper, and sends it a *job*: the bytes that describe a part of the
 * structure. The host hands those to the structure's BuildJob function in the helper, which has the
 * same pool mapped.  That writes the part where nothing leads to it, and gives an answer, by which
 * the builder links the part in.  Any of these callbacks may leave by longjmp, as when a helper has
 * failed.
 */
#ifndef PMACCEL_BUILD_CREW_H
#define PMACCEL_BUILD_CREW_H

#include "index/index_ops.h"

#define NO_HELPER (-1)

struct BuildCrew
{
	/* What the helpers may take together.  The builder must leave that unused. */
	size_t memory;

	/*
	 * Gives an idle helper for a job of "size" bytes, which needs "more" besides while it runs.
	 * Gives NO_HELPER if none is idle, or if too little of the memory is left.
	 */
	int (*hire)(BuildCrew *crew, size_t size, size_t more);

	/* Sends the next of the job's bytes.  The last of them starts it. */
	void (*send)(BuildCrew *crew, int helper, const void *bytes, size_t size);

	/* Takes the answer, and so frees the helper.  Unless it waits, it may return false. */
	bool (*collect)(BuildCrew *crew, int helper, void *answer, size_t size, bool waits);
};

typedef struct JobAnswer
{
	void *bytes; /* from PoolHost.allocate */
	size_t size;
} JobAnswer;

/* Runs in an epoch, and the host fences its flushes.  The job is aligned to 8, and may be changed.
 */
typedef PoolStatus (*BuildJob)(PoolIndex *index, void *job, JobAnswer *answer);

static inline size_t
crew_memory(const PoolIndex *index)
{
	return index->crew != NULL ? index->crew->memory : 0;
}

#endif
