/*
 * Chains of pages, and the records and nodes in them.
 */
#ifndef PMACCEL_SSTREE_CHAIN_H
#define PMACCEL_SSTREE_CHAIN_H

#include "index/sstree/layout.h"

/* Long loops over records look up this often. */
#define RECORDS_BETWEEN_PAUSES 1024

/* The least of the few block sizes in use that is at least this large. */
extern uint64_t ss_block_size(uint64_t size);

/* Has the allocator keep the room with which a sweep can rewrite any page of so long a chain. */
extern void ss_chain_ask_for_spare(Pool *pool, uint64_t chain_bytes);

/* Allocates a page that is empty and linked to nothing. */
extern PoolStatus ss_page_create(Pool *pool, uint64_t size, PoolOffset *offset, ChainPage **page);

/* A place in a chain.  It holds no pointer, and so outlasts pool_pause(). */
typedef struct ChainCursor
{
	Pool *pool;
	PoolStatus status;
	PoolOffset next;
	PoolOffset last; /* stop after this page, unless zero */
	uint64_t walked;

	PoolOffset page;
	uint64_t page_size;
	PoolOffset position;
	PoolOffset end;
} ChainCursor;

static inline ChainCursor
chain_cursor(Pool *pool, PoolOffset first)
{
	return (ChainCursor){.pool = pool, .next = first};
}

/* These return false at the end, or after a failure, which is left in the cursor's status. */
extern bool ss_chain_next_page(ChainCursor *cursor);
extern bool ss_chain_find_content(ChainCursor *cursor);

/* Good after ss_chain_next_page(). */
static inline ChainPage *
cursor_page(const ChainCursor *cursor)
{
	return (ChainPage *) (cursor->pool->base + cursor->page);
}

/* A record as it was when read. */
typedef struct Record
{
	PoolOffset offset;
	StoredRecord *stored;
	bool removed;
	IndexEntry entry;
} Record;

static inline PoolStatus
record_read(Pool *pool, PoolOffset offset, Record *record)
{
	uint64_t word;
	uint32_t size;

	*record = (Record){.offset = offset};
	if (UNLIKELY(offset % sizeof(word) != 0 || offset >= POOL_MAX_SIZE))
		return pool_fail(pool, POOL_DAMAGED, "a record is out of place");
	record->stored = pool_at(pool, offset, sizeof(word));
	if (UNLIKELY(record->stored == NULL))
		return pool_failure(pool);
	word = atomic_load_explicit(&record->stored->word, memory_order_relaxed);
	size = (word & ~RECORD_REMOVED) / RECORD_SIZE_UNIT;
	record->stored = pool_at(pool, offset, record_size(size));
	if (UNLIKELY(record->stored == NULL))
		return pool_failure(pool);
	record->removed = (word & RECORD_REMOVED) != 0;
	record->entry =
		(IndexEntry){.row = word & RECORD_ROW_MASK, .size = size, .body = record->stored->body};
	return POOL_OK;
}

static inline void
record_write(StoredRecord *stored, const IndexEntry *entry)
{
	atomic_store_explicit(&stored->word, entry->row + entry->size * RECORD_SIZE_UNIT,
						  memory_order_relaxed);
	if (entry->size > 0)
		memcpy(stored->body, entry->body, entry->size);
}

/* The caller must then count the removal in the first page of the record's chain. */
static inline void
record_remove(Pool *pool, StoredRecord *stored)
{
	/* A crash before this store leaves the entry in, and one after it leaves it out. */
	atomic_fetch_or(&stored->word, RECORD_REMOVED);
	pool_persist(pool, &stored->word, sizeof(uint64_t));
}

/* As ss_chain_next_page(). */
static inline bool
chain_next_record(ChainCursor *cursor, Record *record)
{
	if (cursor->position == cursor->end && !ss_chain_find_content(cursor))
		return false;
	cursor->status = record_read(cursor->pool, cursor->position, record);
	if (UNLIKELY(cursor->status != POOL_OK))
		return false;
	cursor->position += record_size(record->entry.size);
	if (LIKELY(cursor->position <= cursor->end))
		return true;
	cursor->status = pool_fail(cursor->pool, POOL_DAMAGED, "a record overruns its page");
	return false;
}

/* A node whose header was copied and checked, and which is mapped in full. */
typedef struct NodeView
{
	Node node;
	Space space;
	size_t size;
	const InnerNode *inner; /* one of these two is NULL */
	const Leaf *leaf;
} NodeView;

/* Takes the plain space, and the projected one, whose width is zero if there is none. */
extern PoolStatus ss_node_read(Pool *pool, PoolOffset offset, const Space spaces[2],
							   NodeView *view);

/* A CopyList whose count was checked, and which is mapped in full. */
typedef struct CopyView
{
	uint32_t count;
	const PoolOffset *records;
} CopyView;

/* Takes an offset with LEADS_TO_COPIES. */
extern PoolStatus ss_copy_list_read(Pool *pool, PoolOffset listed, CopyView *view);

/* Turns what a leaf lists into the offset of a record. */
static inline PoolStatus
first_copy(Pool *pool, PoolOffset *listed)
{
	CopyView view;

	if (LIKELY((*listed & LEADS_TO_COPIES) == 0))
		return POOL_OK;
	POOL_TRY(ss_copy_list_read(pool, *listed, &view));
	*listed = view.records[0];
	return POOL_OK;
}

/* Makes a chain that nobody else can see.  Its pages are scrap until a manifest names them. */
typedef struct ChainWriter
{
	PoolOffset first;
	PoolOffset last;
	uint64_t room;  /* left in the last page */
	uint64_t bytes; /* appended so far */
	PoolOffset position;
} ChainWriter;

extern PoolStatus ss_chain_append(Pool *pool, ChainWriter *writer, uint64_t size,
								  PoolOffset *offset);

/* Goes on with the pages of another such chain, which is not empty and is mapped. */
extern void ss_chain_join(Pool *pool, ChainWriter *writer, const ChainWriter *next);

/* Flushes all that a chain holds, without a fence. */
extern PoolStatus ss_chain_flush(Pool *pool, PoolOffset first);

/* Makes a cursor stop after the first pages that hold "budget" bytes, and says how many they hold.
 */
extern PoolStatus ss_chain_shorten(ChainCursor *cursor, uint64_t budget, uint64_t *bytes);

/* Each does the rest of the cursor's chain. */
extern PoolStatus ss_chain_measure(ChainCursor cursor, uint64_t *bytes);
extern PoolStatus ss_chain_free(ChainCursor cursor);
extern PoolStatus ss_chain_mark(ChainCursor cursor, PoolMarks *marks);

/* As ss_chain_free(), but leaves the page "kept" and those after it. */
extern PoolStatus ss_chain_free_before(ChainCursor cursor, PoolOffset kept);

/* What a failed or cancelled packing left behind. */
extern PoolStatus ss_scrap_free(Pool *pool);
extern PoolStatus ss_scrap_mark(Pool *pool, PoolMarks *marks);

/* Frees the scrap and pauses, which lets its pages be used again at once. */
extern PoolStatus ss_scrap_reclaim(Pool *pool);

/* The scrap is in use now, or recovery is about to free it. */
extern void ss_scrap_forget(Pool *pool);

#endif
