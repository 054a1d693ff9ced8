/*
 * The file is one of the server's temporary files, so temp_tablespaces, temp_file_limit and the
 * statistics apply.  It is not a BufFile, which would read a whole block for each short header.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "agg/storage.h"

/* Writes are gathered up to this part of the memory limit, but at least a block. */
#define PENDING_DIVISOR 64
#define MAX_PENDING ((size_t) 128 << 10)

static size_t
memory_used(void *context)
{
	return MemoryContextMemAllocated(((Storage *) context)->memory, false);
}

static void *
allocate(void *context, void *old, size_t size)
{
	Storage *storage = context;
	void *memory =
		old != NULL ? repalloc_huge(old, size) : MemoryContextAllocHuge(storage->memory, size);

	storage->peak_memory = Max(storage->peak_memory, memory_used(storage));
	return memory;
}

static void
release(void *context, void *memory)
{
	pfree(memory);
}

static void
write_pending(Storage *storage)
{
	int size = (int) storage->pending_size;
	uint64 end = storage->file_size + size;

	for (int done = 0; done < size;)
	{
		int written = (int) FileWrite(storage->file, storage->pending + done, size - done,
									  (off_t) storage->file_size + done, WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", FilePathName(storage->file)));
		done += written;
	}
	pgBufferUsage.temp_blks_written += (int64) (end / BLCKSZ - storage->file_size / BLCKSZ);
	storage->file_size = end;
	storage->pending_size = 0;
}

static uint64_t
append(void *context, const void *data, size_t size)
{
	Storage *storage = context;
	uint64 start = storage->file_size + storage->pending_size;

	if (storage->pending == NULL)
	{
		PrepareTempTablespaces();
		storage->file = OpenTemporaryFile(false);
		storage->pending = allocate(storage, NULL, storage->pending_capacity);
	}
	for (size_t done = 0; done < size;)
	{
		size_t piece = Min(size - done, storage->pending_capacity - storage->pending_size);

		memcpy(storage->pending + storage->pending_size, (const char *) data + done, piece);
		storage->pending_size += piece;
		done += piece;
		if (storage->pending_size == storage->pending_capacity)
			write_pending(storage);
	}
	return start;
}

static void
damaged(void *context)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("temporary data of CBT Aggregate is damaged"));
}

static void
read_back(void *context, uint64_t offset, void *data, size_t size)
{
	Storage *storage = context;
	uint64 total = storage->bytes_read + size;

	if (offset + size > storage->file_size)
		write_pending(storage);
	for (size_t done = 0; done < size;)
	{
		int got = (int) FileRead(storage->file, (char *) data + done, (int) (size - done),
								 (off_t) (offset + done), WAIT_EVENT_BUFFILE_READ);

		if (got < 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read file \"%s\": %m", FilePathName(storage->file)));
		if (got == 0)
			damaged(storage);
		done += got;
	}
	pgBufferUsage.temp_blks_read += (int64) (total / BLCKSZ - storage->bytes_read / BLCKSZ);
	storage->bytes_read = total;
}

static void
check_for_interrupts(void *context)
{
	CHECK_FOR_INTERRUPTS();
}

void
storage_init(Storage *storage, CbtHost *host, size_t memory_limit)
{
	/* With small blocks, all but the least fragments are allocated at their exact size. */
	*storage = (Storage){
		.memory = AllocSetContextCreate(CurrentMemoryContext, "CBT", ALLOCSET_SMALL_SIZES),
		.pending_capacity =
			Max(BLCKSZ, TYPEALIGN_DOWN(BLCKSZ, Min(memory_limit / PENDING_DIVISOR, MAX_PENDING))),
	};
	*host = (CbtHost){.context = storage,
					  .allocate = allocate,
					  .release = release,
					  .memory_used = memory_used,
					  .append = append,
					  .read = read_back,
					  .damaged = damaged,
					  .poll = check_for_interrupts};
}

void
storage_reset(Storage *storage)
{
	if (storage->pending != NULL)
		FileClose(storage->file);
	MemoryContextReset(storage->memory);
	*storage = (Storage){.memory = storage->memory, .pending_capacity = storage->pending_capacity};
}
