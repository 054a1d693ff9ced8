/*
 * Asks the kernel for huge pages on tmpfs; see huge_pages.h.
 */
#include "pmem/huge_pages.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

/* Linux 6.1 has it, but the C library's headers may be older. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

bool
file_is_in_memory(int fd)
{
	struct statfs facts;

	return fstatfs(fd, &facts) == 0 && facts.f_type == TMPFS_MAGIC;
}

/* The kernel aligns a mapping by itself only on a mount that has the option. */
static void *
find_aligned_room(uint64_t span)
{
	uint64_t length = span + HUGE_PAGE_BYTES;
	char *room = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (room == MAP_FAILED)
		return NULL;
	munmap(room, length);
	return room + (round_up_to_huge_page((uintptr_t) room) - (uintptr_t) room);
}

void *
huge_pages_map(int fd, uint64_t span)
{
	bool is_large = span >= HUGE_PAGE_BYTES;
	void *base = mmap(is_large ? find_aligned_room(span) : NULL, span, PROT_READ | PROT_WRITE,
					  MAP_SHARED, fd, 0);

	if (is_large && base != MAP_FAILED)
		(void) madvise(base, span, MADV_HUGEPAGE);
	return base;
}

/* One at a time as they are needed, since the kernel clears and copies each while writers wait. */
void
huge_pages_prepare(Pool *pool, PoolOffset offset, uint64_t size)
{
	uint64_t from = offset - offset % HUGE_PAGE_BYTES;

	for (from = from > pool->prepared ? from : pool->prepared;
		 from < offset + size && from + HUGE_PAGE_BYTES <= pool->mapped; from += HUGE_PAGE_BYTES)
	{
		(void) madvise(pool->base + from, HUGE_PAGE_BYTES, MADV_COLLAPSE);
		pool->prepared = from + HUGE_PAGE_BYTES;
	}
}
