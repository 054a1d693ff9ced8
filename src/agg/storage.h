/*
 * The memory and the temporary file that the server lends to a tree.
 */
#ifndef PMACCEL_AGG_STORAGE_H
#define PMACCEL_AGG_STORAGE_H

#include "storage/fd.h"

#include "agg/cbt/cbt.h"

/* The host's context points to one of these, which may begin a larger structure. */
typedef struct Storage
{
	MemoryContext memory;
	size_t peak_memory;

	char *pending; /* bytes not yet written; NULL until the file is opened */
	size_t pending_size;
	size_t pending_capacity;
	File file;
	uint64 file_size;
	uint64 bytes_read;
} Storage;

/* Sets the host's context, and its callbacks for memory, the file and cancelling. */
extern void storage_init(Storage *storage, CbtHost *host, size_t memory_limit);

/* Frees all memory, and removes the file.  After an error the server does both. */
extern void storage_reset(Storage *storage);

#endif
