/*
 * Fetches many scattered rows from a heap, for a caller that knows them some way ahead.  It stands
 * in for table_index_fetch_tuple() in a Batched Index Join.
 *
 * To fetch a row from shared buffers waits for memory six times in a row: twice in the table of
 * buffers, and then for the descriptor, the page's header, the line pointer and the tuple.  We
 * remember which buffer each block was in, and ask for the rest while earlier rows are returned.
 */
#ifndef PMACCEL_HEAP_FETCHER_H
#define PMACCEL_HEAP_FETCHER_H

#include "executor/tuptable.h"

#include "am/pools/method.h"

typedef struct BufferHint
{
	BlockNumber block;
	Buffer buffer; /* InvalidBuffer in an unused hint */
} BufferHint;

typedef struct HeapFetcher
{
	Relation heap;
	Snapshot snapshot;
	BufferHint *hints; /* by the low bits of the block number */
	uint32 hint_mask;
	uint32 hints_made; /* since the array last grew */
	uint64 misses;     /* of shared buffers */
	bool is_cold;      /* much of the table is not even in the page cache */
} HeapFetcher;

/* Allocates in the current memory context.  The snapshot must be an MVCC one. */
extern void heap_fetcher_init(HeapFetcher *fetcher, Relation heap, Snapshot snapshot);

/*
 * Announce each row by the first of these, and some rows later by the second, with the buffer that
 * the first returned.  That buffer is not pinned, and may be InvalidBuffer.
 */
extern Buffer heap_fetcher_ask_for_page(HeapFetcher *fetcher, RowId row);
extern void heap_fetcher_ask_for_tuple(Buffer buffer, RowId row);

/*
 * Stores the version of a row that the snapshot sees in a slot for the heap's tuples.  If there is
 * none, it returns false, and says whether all versions are dead to everyone.
 */
extern bool heap_fetcher_fetch(HeapFetcher *fetcher, RowId row, Buffer likely_buffer,
							   TupleTableSlot *slot, bool *all_dead);

#endif
