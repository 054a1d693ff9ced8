/*
 * Fetches rows that were announced ahead; see heap_fetcher.h.  It does what
 * heapam_index_fetch_tuple() does, and keeps the same statistics.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "storage/buf_internals.h"
#include "utils/memutils.h"
#include "utils/spccache.h"

#include "am/heap/heap_fetcher.h"
#include "am/heap/row_prefetch.h"
#include "am/heap/residency.h"
#include "common/compat.h"

/* The hints start few, so that a short join does not pay for clearing many. */
#define FIRST_HINTS 256
#define HINT_GROWTH 16
#define MOST_HINTS (1 << 18)

/* After so many misses, and each doubling of that, we look whether the kernel has the table. */
#define MISSES_BEFORE_SAMPLING 64

/* Above this, the system calls that ask for pages would cost more than the waits that they save. */
#define COLD_SHARE 0.9

void
heap_fetcher_init(HeapFetcher *fetcher, Relation heap, Snapshot snapshot)
{
	Assert(IsMVCCSnapshot(snapshot));
	*fetcher = (HeapFetcher){.heap = heap,
							 .snapshot = snapshot,
							 .hints = palloc0(FIRST_HINTS * sizeof(BufferHint)),
							 .hint_mask = FIRST_HINTS - 1};
}

static void
grow_hints(HeapFetcher *fetcher)
{
	uint32 old_count = fetcher->hint_mask + 1;
	uint32 most = pg_prevpower2_32(Min(work_mem * (Size) 1024 / sizeof(BufferHint), MOST_HINTS));
	uint32 count = Min(old_count * HINT_GROWTH, most);
	BufferHint *old = fetcher->hints;

	fetcher->hints_made = 0;
	if (count <= old_count)
		return;
	fetcher->hints = MemoryContextAllocZero(GetMemoryChunkContext(old), count * sizeof(BufferHint));
	fetcher->hint_mask = count - 1;
	for (uint32 i = 0; i < old_count; i++)
		if (BufferIsValid(old[i].buffer))
			fetcher->hints[old[i].block & fetcher->hint_mask] = old[i];
	pfree(old);
}

static inline void
remember(HeapFetcher *fetcher, BlockNumber block, Buffer buffer)
{
	if (BufferIsLocal(buffer))
		return;
	fetcher->hints[block & fetcher->hint_mask] = (BufferHint){block, buffer};
	if (unlikely(++fetcher->hints_made > fetcher->hint_mask && block > fetcher->hint_mask))
		grow_hints(fetcher);
}

static void
note_miss(HeapFetcher *fetcher, BlockNumber block)
{
	Relation heap = fetcher->heap;
	uint64 misses = ++fetcher->misses;

	if (misses >= MISSES_BEFORE_SAMPLING && (misses & (misses - 1)) == 0)
		fetcher->is_cold = get_tablespace_io_concurrency(heap->rd_rel->reltablespace) > 0 &&
						   share_in_memory(heap, RelationGetNumberOfBlocks(heap)) < COLD_SHARE;
	if (fetcher->is_cold)
		PrefetchBuffer(heap, MAIN_FORKNUM, block);
}

static pg_noinline Buffer
find_without_hint(HeapFetcher *fetcher, BlockNumber block)
{
	Buffer buffer = find_shared_buffer(fetcher->heap, block);

	if (BufferIsValid(buffer))
		remember(fetcher, block, buffer);
	else
		note_miss(fetcher, block);
	return buffer;
}

Buffer
heap_fetcher_ask_for_page(HeapFetcher *fetcher, RowId row)
{
	BlockNumber block = row_block(row);
	BufferHint hint = fetcher->hints[block & fetcher->hint_mask];

	if (unlikely(hint.block != block || !BufferIsValid(hint.buffer)))
		hint.buffer = find_without_hint(fetcher, block);
	if (BufferIsValid(hint.buffer))
		prefetch_page_of_row(hint.buffer, row);
	return hint.buffer;
}

void
heap_fetcher_ask_for_tuple(Buffer buffer, RowId row)
{
	if (BufferIsValid(buffer))
		prefetch_tuple_of_row(BufferGetPage(buffer), row);
}

/* ReadRecentBuffer() leaves the usage count alone, which would have a busy page evicted. */
static inline void
count_use(Relation heap, Buffer buffer)
{
	BufferDesc *descriptor = GetBufferDescriptor(buffer - 1);
	uint32 state = pg_atomic_read_u32(&descriptor->state);

	pgstat_count_buffer_read(heap);
	pgstat_count_buffer_hit(heap);
	if (BUF_STATE_GET_USAGECOUNT(state) >= BM_MAX_USAGE_COUNT)
		return;
	state = LockBufHdr(descriptor);
	if (BUF_STATE_GET_USAGECOUNT(state) < BM_MAX_USAGE_COUNT)
		state += BUF_USAGECOUNT_ONE;
	UnlockBufHdr(descriptor, state);
}

static inline Buffer
pin_block(HeapFetcher *fetcher, BlockNumber block, Buffer buffer)
{
	if (BufferIsValid(buffer) &&
		ReadRecentBuffer(relation_locator(fetcher->heap), MAIN_FORKNUM, block, buffer))
	{
		count_use(fetcher->heap, buffer);
		return buffer;
	}
	buffer = ReadBuffer(fetcher->heap, block);
	remember(fetcher, block, buffer);
	return buffer;
}

/* The slot has the only pin, so the next row of the same page needs no other. */
bool
heap_fetcher_fetch(HeapFetcher *fetcher, RowId row, Buffer likely_buffer, TupleTableSlot *slot,
				   bool *all_dead)
{
	BufferHeapTupleTableSlot *heap_slot = (BufferHeapTupleTableSlot *) slot;
	HeapTuple tuple = &heap_slot->base.tupdata;
	Buffer buffer = heap_slot->buffer;
	bool is_pinned = BufferIsValid(buffer) && BufferGetBlockNumber(buffer) == row_block(row);
	ItemPointerData tid;
	bool is_found;

	Assert(TTS_IS_BUFFERTUPLE(slot));
	if (!is_pinned)
	{
		buffer = pin_block(fetcher, row_block(row), likely_buffer);
		heap_page_prune_opt(fetcher->heap, buffer);
	}
	row_to_tid(row, &tid);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	is_found = heap_hot_search_buffer(&tid, fetcher->heap, buffer, fetcher->snapshot, tuple,
									  all_dead, true);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (!is_found)
	{
		if (!is_pinned)
			ReleaseBuffer(buffer);
		return false;
	}
	tuple->t_self = tid;
	if (is_pinned)
		ExecStoreBufferHeapTuple(tuple, slot, buffer);
	else
		ExecStorePinnedBufferHeapTuple(tuple, slot, buffer);
	return true;
}
