/*
 * Appends chunks to a log.
 */
#ifndef PMACCEL_LOG_APPEND_H
#define PMACCEL_LOG_APPEND_H

#include "am/log/chunk.h"
#include "am/log/pages.h"

/*
 * Appends a chunk, whole or not at all, and empties it.  Returns where its WAL ends, if it has any.
 * It cannot be cancelled.
 */
extern XLogRecPtr log_append(Relation index, LogPart part, Chunk *chunk);

/* Appends one of the kinds of chunk that have no entries. */
extern XLogRecPtr log_append_mark(Relation index, ChunkKind kind);

/* Gathers many entries into large chunks, in the memory context in which it began. */
typedef struct BulkAppend
{
	Relation index;
	LogPart part;
	Chunk chunk;

	/* If this is set, it gets each chunk in the log's stead, as in a parallel build. */
	void (*take)(void *taker, Chunk *chunk);
	void *taker;
} BulkAppend;

extern BulkAppend bulk_begin(Relation index, LogPart part, ChunkKind kind);
extern void bulk_make_room(BulkAppend *bulk, const IndexEntry *entry);
extern void bulk_end(BulkAppend *bulk);

static inline void
bulk_add(BulkAppend *bulk, const IndexEntry *entry, bool alive)
{
	if (unlikely(!chunk_has_room(&bulk->chunk, entry)))
		bulk_make_room(bulk, entry);
	chunk_add(&bulk->chunk, entry, alive);
}

#endif
