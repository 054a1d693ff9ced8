/*
 * Appends chunks to a log; see append.h.
 *
 * A chunk takes one WAL record for each page that it touches.  Only the last of them moves the
 * chain's end in the metapage, and readers stop at that end.  So an error or a crash in between
 * leaves bytes that nobody reads, and that the next append overwrites.
 */
#include "postgres.h"

#include "am/log/append.h"
#include "am/log/metapage.h"

#define BULK_CHUNK_SIZE (32U << 10)

static void
count_chunk(LogState *state, LogPart part, const Chunk *chunk)
{
	if (chunk->kind == CHUNK_ENTRIES)
	{
		chain_of(state, part)->end.entries += chunk->count;

		/* A draft's entries are older than the tail's. */
		if (chunk->live_body_size > 0 && (part == LOG_TAIL || state->body_size == 0))
			state->body_size = chunk->live_body_size;
	}
	else if (chunk->kind == CHUNK_DELETES)
	{
		state->deleted += chunk->count;
		state->has_unreleased = true;
	}
	else if (chunk->kind == CHUNK_RELEASE)
	{
		state->releases++;
		state->has_unreleased = false;
	}
}

/* A cursor never rests at the end of a page, so the next page must exist before one is filled. */
static void
make_room(Relation index, Buffer metapage, LogPart part, uint32 size)
{
	LogChain *chain = chain_of((LogState *) metapage_state(metapage), part);

	while (chain->pages <=
		   (chain->end.bytes + size) / LOG_PAGE_CAPACITY - chain->start.bytes / LOG_PAGE_CAPACITY)
		log_add_page(index, metapage, part);
}

XLogRecPtr
log_append(Relation index, LogPart part, Chunk *chunk)
{
	Buffer metapage = metapage_lock(index, BUFFER_LOCK_EXCLUSIVE);
	XLogRecPtr logged = InvalidXLogRecPtr;
	LogCursor *end;
	LogState state;

	if (metapage_state(metapage)->magic != LOG_MAGIC)
		log_raise_damage(index, LOG_METAPAGE);
	make_room(index, metapage, part, chunk->size);
	state = *metapage_state(metapage);
	end = &chain_of(&state, part)->end;
	count_chunk(&state, part, chunk);
	chunk_write_head(chunk);
	for (uint32 done = 0; done < chunk->size;)
	{
		Buffer buffer = log_page(index, &state, end->block);
		uint32 offset = LOG_PAGE_DATA + end->bytes % LOG_PAGE_CAPACITY;
		uint32 piece = Min(chunk->size - done, BLCKSZ - offset);
		LocationIndex lower = offset + piece;
		LogChange change;

		log_change_begin(&change, RelationNeedsWAL(index));
		log_change_edit(&change, buffer, offset, chunk->bytes + done, piece);
		log_change_edit(&change, buffer, offsetof(PageHeaderData, pd_lower), &lower, sizeof(lower));
		COMP_CRC32C(end->crc, chunk->bytes + done, piece);
		end->bytes += piece;
		done += piece;
		if (offset + piece == BLCKSZ)
		{
			log_change_edit(&change, buffer, LOG_CONTENTS + offsetof(LogPageHead, crc), &end->crc,
							sizeof(end->crc));
			end->block = log_page_head(BufferGetPage(buffer))->next;
		}
		if (done == chunk->size)
			log_change_state(&change, metapage, &state);
		logged = log_change_commit(&change);
		UnlockReleaseBuffer(buffer);
	}

	chunk_reset(chunk);
	UnlockReleaseBuffer(metapage);
	return logged;
}

XLogRecPtr
log_append_mark(Relation index, ChunkKind kind)
{
	char head[CHUNK_HEAD_SIZE];
	Chunk chunk = chunk_begin(kind, head, sizeof(head));

	return log_append(index, LOG_TAIL, &chunk);
}

BulkAppend
bulk_begin(Relation index, LogPart part, ChunkKind kind)
{
	return (BulkAppend){.index = index,
						.part = part,
						.chunk = chunk_begin(kind, palloc(BULK_CHUNK_SIZE), BULK_CHUNK_SIZE)};
}

static void
bulk_flush(BulkAppend *bulk)
{
	if (bulk->chunk.count == 0)
		return;
	if (bulk->take != NULL)
		bulk->take(bulk->taker, &bulk->chunk);
	else
		log_append(bulk->index, bulk->part, &bulk->chunk);
	chunk_reset(&bulk->chunk);
}

void
bulk_make_room(BulkAppend *bulk, const IndexEntry *entry)
{
	Chunk *chunk = &bulk->chunk;

	bulk_flush(bulk);
	if (chunk_size_for(entry) > chunk->capacity)
	{
		chunk->capacity = chunk_size_for(entry);
		chunk->bytes = repalloc(chunk->bytes, chunk->capacity);
	}
}

void
bulk_end(BulkAppend *bulk)
{
	bulk_flush(bulk);
	pfree(bulk->chunk.bytes);
}
