/*
 * The memory and the temporary file that a Grouper provides to its tree, through CbtHost.
 */
#ifndef PMACCEL_AGG_STORAGE_H
#define PMACCEL_AGG_STORAGE_H

#include "storage/fd.h"

#include "agg/cbt/cbt.h"

/* CbtHost.context points to this.  It is the first member of Grouper, whose callbacks cast it. */
typedef struct Storage
{
	MemoryContext memory;
	size_t peak_memory;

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

#endif
