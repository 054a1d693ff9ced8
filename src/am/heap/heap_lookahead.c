/*
 * Fetching a row from shared buffers waits for memory four times in a row: for the buffer's
 * descriptor, the page's header, the line pointer and the tuple.  Asked for over the two calls
 * before, they are there in time.
 */
#include "postgres.h"

#include "am/heap/heap_lookahead.h"
#include "am/heap/row_prefetch.h"

/* A smaller table is likely to be in the CPU's cache, and the extra buffer lookup would not pay. */
#define MIN_TABLE_PAGES ((8 << 20) / BLCKSZ)

/* InvalidBuffer if the row's page is not worth asking for. */
static inline Buffer
find_buffer(HeapLookahead *lookahead, Relation heap, RowId row)
{
	bool is_new_block = row_block(row) != row_block(lookahead->row);
	Buffer buffer;

	lookahead->row = row;
	if (!is_new_block || lookahead->has_missed || heap->rd_rel->relpages < MIN_TABLE_PAGES)
		return InvalidBuffer;

	/* For a page that is not in shared buffers this is a system call, so it is made only once. */
	buffer = PrefetchBuffer(heap, MAIN_FORKNUM, row_block(row)).recent_buffer;
	lookahead->has_missed = !BufferIsValid(buffer);
	return buffer;
}

void
heap_look_ahead(HeapLookahead *lookahead, Relation heap, RowId row)
{
	Buffer buffer;

	if (lookahead->page != NULL)
		prefetch_tuple_of_row(lookahead->page, lookahead->row);
	buffer = find_buffer(lookahead, heap, row);
	lookahead->page = BufferIsValid(buffer) ? prefetch_page_of_row(buffer, row) : NULL;
}

/* A lookup takes a lock, which waits for earlier loads.  So all the lookups come first. */
void
heap_look_ahead_group(HeapLookahead *lookahead, Relation heap, const RowId *rows, int count)
{
	Buffer buffers[HEAP_LOOKAHEAD_GROUP];

	Assert(count <= HEAP_LOOKAHEAD_GROUP);
	lookahead->page = NULL;
	for (int i = 0; i < count; i++)
		buffers[i] = find_buffer(lookahead, heap, rows[i]);
	for (int i = 0; i < count; i++)
		if (BufferIsValid(buffers[i]))
			prefetch_page_of_row(buffers[i], rows[i]);
	for (int i = 0; i < count; i++)
		if (BufferIsValid(buffers[i]))
			prefetch_tuple_of_row(BufferGetPage(buffers[i]), rows[i]);
}
