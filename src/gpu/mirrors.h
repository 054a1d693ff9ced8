/*
 * The worker's mirrors: one for each part of an index and each distance by which it is searched.
 */
#ifndef PMACCEL_GPU_MIRRORS_H
#define PMACCEL_GPU_MIRRORS_H

#include "gpu/queue.h"

/* Whose mirrors may be evicted to make a new one. */
typedef enum GpuUrgency
{
	GPU_EVICT_IDLE, /* those that nobody has used for a while */
	GPU_EVICT_ANY
} GpuUrgency;

/* Finds a mirror for so many queries, or returns NULL.  It stays until gpu_mirrors_unpin(). */
extern GpuMirror *gpu_mirror_pin(const GpuSource *source, const GpuPart *part, uint32_t queries);
extern void gpu_mirrors_unpin(void);

/* Does nothing if the mirror exists, there is no room for it, or it has just failed to be made. */
extern void gpu_mirror_make(const GpuSource *source, const GpuPart *part, GpuUrgency urgency);

/* Drops the least recently used mirror, and says whether there was one. */
extern bool gpu_mirrors_evict(GpuUrgency urgency);

/* Keeps to the memory limit, and now and then drops the mirrors of parts that are gone. */
extern void gpu_mirrors_tend(void);

#endif
