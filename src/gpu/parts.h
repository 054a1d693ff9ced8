/*
 * How the worker reads an sstree.  It enters no epoch that the server sees, so that it can hold up
 * nobody.  A part's pages may thus be reused as it is read, but only once it is no longer listed.
 */
#ifndef PMACCEL_GPU_PARTS_H
#define PMACCEL_GPU_PARTS_H

#include "gpu/queue.h"

/* Says whether the mirror now holds the part's vectors, each with its locator as its tag. */
extern bool gpu_part_copy(const GpuSource *source, const GpuPart *part, GpuMirror *mirror);

/* Calls "note" with the id of each part that the index still has.  None if the pool is gone. */
extern void gpu_parts_list(const GpuSource *source, void (*note)(void *context, uint64_t id),
						   void *context);

#endif
