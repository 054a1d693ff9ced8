/*
 * What pool.c, growth.c and mapping.c share about a pool's file.  Private to src/pmem.
 *
 * A session may use more pools than it may hold descriptors, so none stays open.  Whoever needs one
 * opens the path again, and must make sure that it still names the file that is mapped.
 */
#ifndef PMACCEL_POOL_FILE_H
#define PMACCEL_POOL_FILE_H

#include <unistd.h>

#include "pmem/pool.h"

static inline uint64_t
memory_page_size(void)
{
	return (uint64_t) sysconf(_SC_PAGESIZE);
}

static inline uint64_t
round_up_to_page(uint64_t size)
{
	return (size + memory_page_size() - 1) / memory_page_size() * memory_page_size();
}

/* Records errno as the reason why we could not "verb" the file. */
static inline PoolStatus
pool_file_error(Pool *pool, const char *verb)
{
	return pool_fail(pool, POOL_SYSTEM_ERROR, "could not %s pool file \"%s\"", verb, pool->path);
}

/* Sets Pool.file from an open descriptor, and gives the file's length. */
extern PoolStatus pool_file_identify(Pool *pool, int fd, uint64_t *length);

/* These return POOL_DAMAGED if the path no longer names the file that is mapped. */
extern PoolStatus pool_file_measure(Pool *pool, uint64_t *length);
extern PoolStatus pool_file_reopen(Pool *pool, int *fd);

#endif
