/*
 * Reads the chunks of a log; see reader.h.
 */
#include "postgres.h"

#include "am/log/metapage.h"
#include "am/log/reader.h"

#define FIRST_CAPACITY 1024

LogReader *
log_reader_begin(Relation index, const LogState *log)
{
	LogReader *reader = palloc(sizeof(LogReader));

	memset(reader, 0, offsetof(LogReader, page));
	reader->index = index;
	reader->blocks = log->blocks;
	reader->capacity = FIRST_CAPACITY;
	reader->buffer = palloc(reader->capacity);
	reader->body = palloc(reader->capacity);
	return reader;
}

void
log_reader_end(LogReader *reader)
{
	if (reader->strategy != NULL)
		FreeAccessStrategy(reader->strategy);
	pfree(reader->buffer);
	pfree(reader->body);
	pfree(reader);
}

void
log_reader_seek(LogReader *reader, const LogCursor *from, const LogChain *chain)
{
	reader->at = *from;
	reader->end = chain->end;
	reader->has_page = false;
	reader->chunk.count = 0;
}

/*
 * Copies the rest of the page at the cursor.  Continuing the cursor's CRC over those bytes must
 * give the page's own, or on the last page the metapage's.  That vouches for the cursor too.
 */
static bool
load_page(LogReader *reader)
{
	const LogCursor *at = &reader->at;
	uint32 offset = at->bytes % LOG_PAGE_CAPACITY;
	uint32 size = Min(reader->end.bytes - at->bytes, LOG_PAGE_CAPACITY - offset);
	pg_crc32c crc = at->crc;
	LogPageHead head;
	Buffer buffer;

	if (at->block == LOG_METAPAGE || at->block >= reader->blocks)
		return false;
	buffer =
		ReadBufferExtended(reader->index, MAIN_FORKNUM, at->block, RBM_NORMAL, reader->strategy);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	head = *log_page_head(BufferGetPage(buffer));
	memcpy(reader->page + offset, BufferGetPage(buffer) + LOG_PAGE_DATA + offset, size);
	UnlockReleaseBuffer(buffer);
	COMP_CRC32C(crc, reader->page + offset, size);
	reader->next_block = head.next;
	reader->has_page = crc == (offset + size == LOG_PAGE_CAPACITY ? head.crc : reader->end.crc);
	return reader->has_page;
}

static bool
take_bytes(LogReader *reader, char *into, uint32 size)
{
	LogCursor *at = &reader->at;

	if (size > reader->end.bytes - at->bytes)
		return false;
	while (size > 0)
	{
		uint32 offset = at->bytes % LOG_PAGE_CAPACITY;
		uint32 piece = Min(size, LOG_PAGE_CAPACITY - offset);

		if (!reader->has_page && !load_page(reader))
			return false;
		memcpy(into, reader->page + offset, piece);
		COMP_CRC32C(at->crc, into, piece);
		at->bytes += piece;
		into += piece;
		size -= piece;
		if (offset + piece == LOG_PAGE_CAPACITY)
		{
			at->block = reader->next_block;
			reader->has_page = false;
		}
	}
	return true;
}

static bool
take_chunk(LogReader *reader)
{
	Chunk chunk;

	if (!take_bytes(reader, reader->buffer, CHUNK_HEAD_SIZE))
		return false;
	chunk = chunk_open(reader->buffer);
	if (chunk.capacity + ENTRY_OVERHEAD > reader->capacity)
	{
		reader->capacity = pg_nextpower2_32(chunk.capacity + ENTRY_OVERHEAD);
		chunk.bytes = reader->buffer = repalloc(reader->buffer, reader->capacity);
		reader->body = repalloc(reader->body, reader->capacity);
	}
	if (!take_bytes(reader, reader->buffer + CHUNK_HEAD_SIZE, chunk.capacity - CHUNK_HEAD_SIZE))
		return false;
	if (chunk.kind == CHUNK_ENTRIES)
		reader->at.entries += chunk.count;
	reader->chunk = chunk;
	return true;
}

bool
log_read_chunk(LogReader *reader)
{
	if (reader->is_broken)
		return false;
	if (reader->at.bytes >= reader->end.bytes)
	{
		reader->is_broken = !cursors_are_equal(&reader->at, &reader->end);
		return false;
	}
	reader->is_broken = !take_chunk(reader);
	return !reader->is_broken;
}

void
log_require_compacted(const LogReader *reader, const LogState *log)
{
	if (log_state(reader->index).compactions == log->compactions)
		log_raise_damage(reader->index, reader->at.block);
}
