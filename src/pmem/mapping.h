/*
 * The address range through which a process sees a pool's file.  Private to src/pmem: pool.c maps
 * and unmaps, and growth.c widens the range.
 */
#ifndef PMACCEL_MAPPING_H
#define PMACCEL_MAPPING_H

#include "pmem/pool.h"

/* Does the range at Pool.base span so many bytes? */
extern bool mapping_spans(const Pool *pool, uint64_t size);

/*
 * Makes it span that many, whether or not the file is that long yet.  This may move Pool.base, but
 * the earlier range stays mapped until pool_leave().  The first call also finds out Pool.medium.
 * The caller raises Pool.mapped, once it knows how long the file is.
 */
extern PoolStatus mapping_widen(Pool *pool, int fd, uint64_t size);

extern void mapping_release(Pool *pool);

#endif
