/*
 * The CbtHost callbacks by which the tree gets memory and a file, and checks for interrupts.
 * store_init() and grouper_init() install them.
 *
 * The file comes from OpenTemporaryFile(), so temp_tablespaces, temp_file_limit and the statistics
 * apply.  It is not a BufFile, which would read a whole block for each short header of a fragment.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "agg/records/storage.h"

static size_t
memory_used(void *context)
{
	const Storage *storage = context;

	return MemoryContextMemAllocated(storage->memory, false) + storage->exported_memory;
}

void
storage_note_memory(Storage *storage, size_t besides)
{
	storage->peak_memory = Max(storage->peak_memory, memory_used(storage) + besides);
}

static void *
allocate(void *context, void *old, size_t size)
{
	Storage *storage = context;
	void *memory =
		old != NULL ? repalloc_huge(old, size) : MemoryContextAllocHuge(storage->memory, size);

	storage_note_memory(storage, 0);
	return memory;
}

static void
release(void *context, void *memory)
{
	pfree(memory);
}

static void
write_block(void *context, uint64_t offset, const void *data, size_t size)
{
	Storage *storage = context;

	if (storage->file == 0)
	{
		PrepareTempTablespaces();
		storage->file = OpenTemporaryFile(false);
	}
	for (size_t done = 0; done < size;)
	{
		int written = (int) FileWrite(storage->file, (char *) data + done, (int) (size - done),
									  (off_t) (offset + done), WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", FilePathName(storage->file)));
		done += written;
	}
	pgBufferUsage.temp_blks_written += (int64) ((offset + size) / BLCKSZ - offset / BLCKSZ);
	storage->file_size = Max(storage->file_size, offset + size);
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
storage_init(Storage *storage, CbtHost *host)
{
	/*
	 * aset.c rounds a chunk up to a power of two unless it is large beside the context's blocks.
	 * With small blocks, nearly all fragments are allocated at their exact size.
	 */
	*storage = (Storage){
		.memory = AllocSetContextCreate(CurrentMemoryContext, "CBT", ALLOCSET_SMALL_SIZES),
	};
	*host = (CbtHost){.context = storage,
					  .allocate = allocate,
					  .release = release,
					  .memory_used = memory_used,
					  .write = write_block,
					  .read = read_back,
					  .damaged = damaged,
					  .poll = check_for_interrupts};
}

void
storage_reset(Storage *storage)
{
	if (storage->file != 0)
		FileClose(storage->file);
	MemoryContextReset(storage->memory);
	*storage = (Storage){.memory = storage->memory};
}

static void
add_counts(CbtCounts *total, const CbtCounts *more)
{
	total->height = Max(total->height, more->height);
	total->plain_bytes += more->plain_bytes;
	total->compressed_bytes += more->compressed_bytes;
	total->slow_splits += more->slow_splits;
	total->fast_splits += more->fast_splits;
}

void
storage_add_usage(const Storage *storage, const Cbt *tree, Usage *usage)
{
	if (tree == NULL)
		return;
	usage->memory += storage->peak_memory;
	usage->disk += storage->file_size + storage->exported_disk;
	add_counts(&usage->counts, cbt_counts(tree));
}

void
usage_add(Usage *total, const Usage *more)
{
	total->memory = Max(total->memory, more->memory);
	total->disk = Max(total->disk, more->disk);
	add_counts(&total->counts, &more->counts);
}
