/*
 * Inserts.  One lock covers an append from first store to last fence, so nobody builds on a commit
 * that is not durable.
 */
#include "index/sstree/buffer.h"

/* A page holds at least this many records like its first. */
#define RECORDS_PER_PAGE 16

/* Fewer make for more merging, and more for slower searches. */
#define PAGES_WORTH_PACKING 3

bool
ss_buffer_is_long(ChainCursor buffer)
{
	int pages = 0;

	while (pages < PAGES_WORTH_PACKING && ss_chain_next_page(&buffer))
		pages++;
	return pages == PAGES_WORTH_PACKING;
}

/* Leaves the cursor on the last page, or on page zero if there is none.  Hold the lock. */
static PoolStatus
find_tail(Pool *pool, const ManifestView *manifest, ChainCursor *tail)
{
	_Atomic uint64_t *hint = &pool_header(pool)->live.words[LIVE_BUFFER_TAIL];

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_STRUCTURE, 0));
	*tail = *hint != 0 ? chain_cursor(pool, *hint) : buffer_cursor(pool, manifest);
	while (ss_chain_next_page(tail))
		if (*hint != tail->page)
			*hint = tail->page;
	return tail->status;
}

/* A crash before the store leaves the bytes out of reach, and one after it leaves them whole. */
static void
publish(Pool *pool, const void *bytes, size_t size, _Atomic uint64_t *word, uint64_t value)
{
	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_STRUCTURE, 0));
	pool_persist(pool, bytes, size);
	atomic_store_explicit(word, value, memory_order_release);
	pool_persist(pool, word, sizeof(*word));
}

static uint64_t
buffer_page_size(uint64_t first_record_size)
{
	return ss_block_size(sizeof(ChainPage) + RECORDS_PER_PAGE * first_record_size);
}

/*
 * A sweep on a full disk drops a tree's nodes, and counts on their room for the trees of the
 * pieces. Until it has finished, we take only room that it cannot need, or else it never could.
 */
static PoolStatus
leave_room_for_sweeps(PoolIndex *index, const ManifestView *manifest, uint64_t size)
{
	const Pack *treeless = ss_manifest_find_treeless(index, manifest);
	Pool *pool = index->pool;

	if (manifest->pack_count > 0)
		ss_chain_ask_for_spare(pool, manifest->stored->packs[0].bytes);
	if (treeless == NULL)
		return POOL_OK;
	return pool_keep_free(pool, buffer_page_size(size), treeless->bytes + pool->spare_asked);
}

static PoolStatus
append_in_new_page(Pool *pool, _Atomic PoolOffset *link, const IndexEntry *entry)
{
	uint64_t size = record_size(entry->size);
	PoolOffset offset;
	ChainPage *page;

	POOL_TRY(ss_page_create(pool, buffer_page_size(size), &offset, &page));
	record_write((StoredRecord *) (page + 1), entry);
	page->used = sizeof(ChainPage) + size;
	publish(pool, page, sizeof(ChainPage) + size, link, offset);
	return POOL_OK;
}

static PoolStatus
check_dimensions(PoolIndex *index, const ManifestView *manifest, const IndexEntry *entry)
{
	uint32_t given = entry_dimensions(shape_of(index), entry);
	uint32_t expected;

	if (given == 0)
		return POOL_OK;
	POOL_TRY(ss_manifest_dimensions(index, manifest, &expected));
	if (expected != 0 && given != expected)
		return pool_fail(index->pool, POOL_REJECTED, SSTREE_WRONG_LENGTH, expected, given);
	return POOL_OK;
}

static PoolStatus
append(PoolIndex *index, const IndexEntry *entry)
{
	Pool *pool = index->pool;
	uint64_t size = record_size(entry->size);
	ManifestView manifest;
	ChainCursor tail;

	POOL_TRY(ss_manifest_read(pool, &manifest));
	POOL_TRY(check_dimensions(index, &manifest, entry));
	POOL_TRY(find_tail(pool, &manifest, &tail));
	if (tail.end + size <= tail.page + tail.page_size &&
		tail.page != pool_header(pool)->live.words[LIVE_FROZEN_PAGE])
	{
		StoredRecord *stored = (StoredRecord *) (pool->base + tail.end);

		record_write(stored, entry);
		publish(pool, stored, size, &cursor_page(&tail)->used, tail.end + size - tail.page);
		return POOL_OK;
	}
	POOL_TRY(leave_room_for_sweeps(index, &manifest, size));
	POOL_TRY(append_in_new_page(
		pool, tail.page != 0 ? &cursor_page(&tail)->next : &manifest.stored->buffer, entry));
	if (ss_buffer_is_long(buffer_cursor(pool, &manifest)))
		index->wants_tidy = true;
	return POOL_OK;
}

PoolStatus
ss_insert(PoolIndex *index, const IndexEntry *entry)
{
	PoolStatus status;

	CORE_ASSERT(pool_is_entered(index->pool));
	if (entry_dimensions(shape_of(index), entry) > SSTREE_MAX_DIMENSIONS)
		return pool_fail(index->pool, POOL_REJECTED, "a vector has more than %d dimensions",
						 SSTREE_MAX_DIMENSIONS);
	pool_lock(index->pool, POOL_LOCK_STRUCTURE, 0);
	status = append(index, entry);
	pool_unlock(index->pool, POOL_LOCK_STRUCTURE, 0);
	return status;
}

static PoolStatus
freeze(Pool *pool, ChainCursor *frozen)
{
	ManifestView manifest;
	ChainCursor tail;

	POOL_TRY(ss_manifest_read(pool, &manifest));
	POOL_TRY(find_tail(pool, &manifest, &tail));
	pool_header(pool)->live.words[LIVE_FROZEN_PAGE] = tail.page;
	*frozen = buffer_cursor(pool, &manifest);
	frozen->last = tail.page;
	return POOL_OK;
}

PoolStatus
ss_buffer_freeze(Pool *pool, ChainCursor *frozen)
{
	PoolStatus status;

	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	status = freeze(pool, frozen);
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
	return status;
}

void
ss_buffer_thaw(Pool *pool)
{
	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	pool_header(pool)->live.words[LIVE_FROZEN_PAGE] = 0;
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
}
