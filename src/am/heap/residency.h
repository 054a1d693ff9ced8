/*
 * Finds out how much of a table is in memory, from a sample of its pages.  The planner prices a
 * batched join by that, and heap_fetcher.c decides whether to read ahead from the disk.
 */
#ifndef PMACCEL_RESIDENCY_H
#define PMACCEL_RESIDENCY_H

#include "storage/buf.h"
#include "utils/rel.h"

/* The shared buffer that has a block just now, or InvalidBuffer.  It is not pinned. */
extern Buffer find_shared_buffer(Relation table, BlockNumber block);

/* Both give a share of the table's first so many pages.  The first takes about a microsecond. */
extern double share_in_shared_buffers(Relation table, BlockNumber pages);

/* In shared buffers or in the kernel's page cache.  This takes some dozens of system calls. */
extern double share_in_memory(Relation table, BlockNumber pages);

/* The share of a file's mapping that is in the page cache; zero if the kernel will not say. */
extern double share_of_mapping_in_memory(const char *start, uint64 length);

#endif
