/*
 * Fetching a row from shared buffers waits for memory three times in a row: for the page's header,
 * the line pointer and the tuple.  Asked for over the two calls before, they are there in time.
 */
#include "postgres.h"

#include "storage/bufmgr.h"

#include "am/heap/heap_lookahead.h"

/* A smaller table is likely to be in the CPU's cache, and the extra buffer lookup would not pay. */
#define MIN_TABLE_PAGES ((8 << 20) / BLCKSZ)

void
heap_look_ahead(HeapLookahead *lookahead, Relation heap, RowId row)
{
	bool is_new_block = row_block(row) != row_block(lookahead->row);
	Buffer buffer;

	/* The page is not pinned and may be another by now, which only wastes the prefetch. */
	if (lookahead->page != NULL)
	{
		ItemIdData item = *PageGetItemId((Page) lookahead->page, row_offset(lookahead->row));

		__builtin_prefetch(lookahead->page + ItemIdGetOffset(&item) % BLCKSZ);
		lookahead->page = NULL;
	}
	lookahead->row = row;
	if (!is_new_block || lookahead->has_missed || heap->rd_rel->relpages < MIN_TABLE_PAGES)
		return;

	/* For a page that is not in shared buffers this is a system call, so it is made only once. */
	buffer = PrefetchBuffer(heap, MAIN_FORKNUM, row_block(row)).recent_buffer;
	lookahead->has_missed = !BufferIsValid(buffer);
	if (lookahead->has_missed)
		return;
	lookahead->page = BufferGetPage(buffer);
	__builtin_prefetch(lookahead->page);
	__builtin_prefetch(PageGetItemId((Page) lookahead->page, row_offset(row)));
}
