/*
 * Maps a pool's file through libpmem2.  Private to src/pmem.
 */
#ifndef PMACCEL_MAPPING_H
#define PMACCEL_MAPPING_H

#include "pmem/pool.h"

/* Learns the medium, and its count of unsafe shutdowns. */
extern void mapping_probe(Pool *pool, int fd);

/* Makes pool->base cover the first "size" bytes.  Earlier addresses stay mapped. */
extern PoolStatus mapping_extend(Pool *pool, int fd, uint64_t size);

extern void mapping_release(Pool *pool);

#endif
