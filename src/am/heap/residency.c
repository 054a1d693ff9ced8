/*
 * Samples shared buffers and the page cache; see residency.h.  The samples are evenly spaced, so
 * the same state of the caches always gives the same answer.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "storage/buf_internals.h"
#include "storage/fd.h"

#include "am/heap/residency.h"
#include "common/compat.h"

#define SAMPLES 16
#define SEGMENT_BYTES ((size_t) RELSEG_SIZE * BLCKSZ)

static uint64
sampled(uint64 length, int sample)
{
	return length * (2 * sample + 1) / (2 * SAMPLES);
}

Buffer
find_shared_buffer(Relation table, BlockNumber block)
{
	BufferTag tag;
	uint32 hash;
	LWLock *partition;
	int number;

	if (RelationUsesLocalBuffers(table))
		return InvalidBuffer;
	set_main_fork_tag(tag, table, block);
	hash = BufTableHashCode(&tag);
	partition = BufMappingPartitionLock(hash);
	LWLockAcquire(partition, LW_SHARED);
	number = BufTableLookup(&tag, hash);
	LWLockRelease(partition);
	return number < 0 ? InvalidBuffer : number + 1;
}

double
share_in_shared_buffers(Relation table, BlockNumber pages)
{
	int found = 0;

	for (int i = 0; i < SAMPLES; i++)
		found += BufferIsValid(find_shared_buffer(table, (BlockNumber) sampled(pages, i)));
	return (double) found / SAMPLES;
}

static bool
byte_is_in_memory(const char *byte)
{
	size_t page_size = (size_t) sysconf(_SC_PAGESIZE);
	unsigned char state = 0;

	return mincore((void *) (byte - (uintptr_t) byte % page_size), 1, &state) == 0 && (state & 1);
}

double
share_of_mapping_in_memory(const char *start, uint64 length)
{
	int found = 0;

	for (int i = 0; i < SAMPLES; i++)
		found += byte_is_in_memory(start + sampled(length, i));
	return (double) found / SAMPLES;
}

/* One file of a table, mapped only to ask mincore() about it. */
typedef struct Segment
{
	BlockNumber number;
	char *start; /* MAP_FAILED if there is none */
} Segment;

static void
unmap_segment(Segment *segment)
{
	if (segment->start != MAP_FAILED)
		munmap(segment->start, SEGMENT_BYTES);
	segment->start = MAP_FAILED;
}

static void
map_segment(Segment *segment, Relation table, BlockNumber number)
{
	const char *first;
	int file;

	unmap_segment(segment);
	segment->number = number;
	first = relation_path(table);
	file =
		BasicOpenFile(number == 0 ? first : psprintf("%s.%u", first, number), O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return;
	segment->start = mmap(NULL, SEGMENT_BYTES, PROT_READ, MAP_SHARED, file, 0);
	close(file);
}

double
share_in_memory(Relation table, BlockNumber pages)
{
	Segment segment = {InvalidBlockNumber, MAP_FAILED};
	int found = 0;

	for (int i = 0; i < SAMPLES; i++)
	{
		BlockNumber block = (BlockNumber) sampled(pages, i);

		if (BufferIsValid(find_shared_buffer(table, block)))
		{
			found++;
			continue;
		}
		if (segment.number != block / RELSEG_SIZE)
			map_segment(&segment, table, block / RELSEG_SIZE);
		found += segment.start != MAP_FAILED &&
				 byte_is_in_memory(segment.start + (size_t) (block % RELSEG_SIZE) * BLCKSZ);
	}
	unmap_segment(&segment);
	return (double) found / SAMPLES;
}
