/*
 * Puts a pool on tmpfs in huge pages.  mapping.c and growth.c call this.
 *
 * A search of a large pool waits about as long for each address translation as for the data.  Huge
 * pages spare most of that, and most page faults.  On a disk they would make each small change a
 * large write (see folios.h), but tmpfs writes nothing.
 *
 * A mount gives huge pages only with an option, which can cost a small pool 2 MB.  So we ask for
 * each with MADV_COLLAPSE, once the file covers it and the allocator reaches it.  If the kernel has
 * none to give, the pool is merely slower.
 */
#ifndef PMACCEL_HUGE_PAGES_H
#define PMACCEL_HUGE_PAGES_H

#include "pmem/pool.h"

/* That of x86-64, and of ARM with pages of 4 kB.  With another size, the kernel refuses. */
#define HUGE_PAGE_BYTES ((uint64_t) 2 << 20)

static inline uint64_t
round_up_to_huge_page(uint64_t size)
{
	return (size + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
}

extern bool file_is_in_memory(int fd);

/* mmap() of such a file, at an address where its huge pages can be mapped whole. */
extern void *huge_pages_map(int fd, uint64_t span);

/* pool_prepare_fresh() for such a pool.  The range is mapped. */
extern void huge_pages_prepare(Pool *pool, PoolOffset offset, uint64_t size);

#endif
