/*
 * The memory and the temporary file that a Store or the Grouper provides to its tree, through
 * CbtHost.
 */
#ifndef PMACCEL_AGG_STORAGE_H
#define PMACCEL_AGG_STORAGE_H

#include "storage/fd.h"

#include "agg/cbt/cbt.h"

/* Memory, disk and height are the most that one scan took; the rest add up over all scans. */
typedef struct Usage
{
	uint64 memory;
	uint64 disk;
	CbtCounts counts;
} Usage;

/*
 * CbtHost.context points to this.  It is the first member of Store and of Grouper, whose callbacks
 * cast it.
 */
typedef struct Storage
{
	MemoryContext memory;
	size_t peak_memory;
	size_t exported_memory; /* what this process holds in an Exchange; it counts as the tree's */
	uint64 exported_disk;

	File file; /* zero until the first write */
	uint64 file_size;
	uint64 bytes_read;
} Storage;

/* Sets the host's context, and its callbacks for memory, the file and cancelling. */
extern void storage_init(Storage *storage, CbtHost *host);

/* Raises peak_memory to what the tree holds now, and so many bytes that are held beside it. */
extern void storage_note_memory(Storage *storage, size_t besides);

/* Frees all memory, and removes the file.  After an error, transaction abort does both. */
extern void storage_reset(Storage *storage);

/* Adds what a tree has taken to what other trees took at the same time. */
extern void storage_add_usage(const Storage *storage, const Cbt *tree, Usage *usage);

/* Adds the usage of another scan or process. */
extern void usage_add(Usage *total, const Usage *more);

#endif
