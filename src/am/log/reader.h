/*
 * Reads the chunks of one chain of a log, and tests their CRC.
 *
 * A reader holds no lock or pin between two calls, and nobody waits for it: on a standby, replay
 * could not.  So a compaction may recycle the pages ahead of it.  The reader is then *broken*, as
 * it is by damage, and log_require_compacted() tells which it was.
 */
#ifndef PMACCEL_LOG_READER_H
#define PMACCEL_LOG_READER_H

#include "storage/buf.h"
#include "utils/rel.h"

#include "am/log/chunk.h"
#include "am/log/format.h"

typedef struct LogReader
{
	Relation index;
	BufferAccessStrategy strategy; /* NULL at first */
	uint32 blocks;
	LogCursor at; /* after the current chunk */
	LogCursor end;
	bool is_broken;

	Chunk chunk;
	char *buffer; /* holds the chunk */
	char *body;   /* holds the current entry's */
	uint32 capacity;

	/* A copy of the page at the cursor, once it has passed its test. */
	bool has_page;
	BlockNumber next_block;
	char page[LOG_PAGE_CAPACITY];
} LogReader;

/* The reader lives in the current memory context. */
extern LogReader *log_reader_begin(Relation index, const LogState *log);
extern void log_reader_end(LogReader *reader);

/* Prepares to read from a cursor up to the end of a chain. */
extern void log_reader_seek(LogReader *reader, const LogCursor *from, const LogChain *chain);

/* Returns false at the end, or if the reader is broken. */
extern bool log_read_chunk(LogReader *reader);

/* The next entry of the current chunk, valid until the next call. */
static inline bool
log_read_entry(LogReader *reader, IndexEntry *entry, bool *alive)
{
	return chunk_next(&reader->chunk, reader->body, entry, alive);
}

/*
 * For a broken reader that began at a cursor of "log": raises an error unless the log has been
 * compacted since.
 */
extern void log_require_compacted(const LogReader *reader, const LogState *log);

#endif
