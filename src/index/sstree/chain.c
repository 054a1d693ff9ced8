/*
 * Chains of pages.  Whatever is read here may be damaged, and is checked before it is followed.
 */
#include "index/sstree/chain.h"

#include <inttypes.h>

/* The allocator joins blocks only on a full disk, so sizes are few: this, times a power of four. */
#define SMALLEST_BLOCK 4096
#define BLOCK_GROWTH 4

/* A chain's pages grow with it, so that its last one wastes little, until they are this large. */
#define USUAL_PAGE_SIZE (256U << 10)
#define CHAIN_TO_PAGE_RATIO 32

/* Enough to rewrite a page: for a copy of its records, and as much for nodes and a manifest. */
#define SPARE_PAGES 2
#define LEAST_SPARE (128U << 10)

uint64_t
ss_block_size(uint64_t size)
{
	uint64_t block = SMALLEST_BLOCK;

	while (block < size)
		block *= BLOCK_GROWTH;
	return block;
}

static uint64_t
page_size_after(uint64_t chain_bytes)
{
	uint64_t size = chain_bytes / CHAIN_TO_PAGE_RATIO;

	return size < USUAL_PAGE_SIZE ? size : USUAL_PAGE_SIZE;
}

static void
ask_spare_for_page(Pool *pool, uint64_t size)
{
	pool_ask_for_spare(pool, LEAST_SPARE);
	pool_ask_for_spare(pool, SPARE_PAGES * ss_block_size(size));
}

void
ss_chain_ask_for_spare(Pool *pool, uint64_t chain_bytes)
{
	ask_spare_for_page(pool, page_size_after(chain_bytes));
}

static uint64_t
page_check(PoolOffset offset, uint64_t size)
{
	return mix_word(mix_word(offset) + size);
}

static PoolStatus
create_page(Pool *pool, BlockPurpose purpose, uint64_t size, PoolOffset *offset, ChainPage **page)
{
	size = ss_block_size(size);
	POOL_TRY(pool_allocate_for(pool, purpose, size, offset));
	*page = pool_at(pool, *offset, size);
	if (*page == NULL)
		return pool_failure(pool);
	(*page)->size = size;
	(*page)->check = page_check(*offset, size);
	(*page)->older_scrap = 0;
	(*page)->least_row = 0;
	atomic_store_explicit(&(*page)->removals, 0, memory_order_relaxed);
	atomic_store_explicit(&(*page)->next, 0, memory_order_relaxed);
	atomic_store_explicit(&(*page)->used, sizeof(ChainPage), memory_order_relaxed);
	return POOL_OK;
}

PoolStatus
ss_page_create(Pool *pool, uint64_t size, PoolOffset *offset, ChainPage **page)
{
	ask_spare_for_page(pool, size);
	return create_page(pool, BLOCK_ADDS, size, offset, page);
}

static PoolStatus
enter_page(ChainCursor *cursor, PoolOffset offset)
{
	Pool *pool = cursor->pool;
	const ChainPage *page;
	uint64_t size;
	uint64_t used;

	if (offset % POOL_UNIT != 0 || offset >= POOL_MAX_SIZE)
		return pool_fail(pool, POOL_DAMAGED, "a link to a page is out of place");
	page = pool_at(pool, offset, sizeof(ChainPage));
	if (page == NULL)
		return pool_failure(pool);
	size = page->size;
	cursor->next = offset == cursor->last ? 0 : atomic_load(&page->next);
	used = atomic_load(&page->used);
	if (page->check != page_check(offset, size) || size > POOL_MAX_BLOCK || used > size ||
		used < sizeof(ChainPage) || used % sizeof(uint64_t) != 0)
		return pool_fail(pool, POOL_DAMAGED, "page %" PRIu64 " has a damaged header", offset);
	if (pool_at(pool, offset, size) == NULL)
		return pool_failure(pool);
	cursor->walked += size;
	if (cursor->walked > pool->mapped)
		return pool_fail(pool, POOL_DAMAGED, "a chain of pages runs in a circle");
	cursor->page = offset;
	cursor->page_size = size;
	cursor->position = offset + sizeof(ChainPage);
	cursor->end = offset + used;
	return POOL_OK;
}

bool
ss_chain_next_page(ChainCursor *cursor)
{
	if (cursor->next == 0 || cursor->status != POOL_OK)
		return false;
	cursor->status = enter_page(cursor, cursor->next);
	return cursor->status == POOL_OK;
}

bool
ss_chain_find_content(ChainCursor *cursor)
{
	while (cursor->position >= cursor->end)
		if (!ss_chain_next_page(cursor))
			return false;
	return true;
}

PoolStatus
ss_node_read(Pool *pool, PoolOffset offset, const Space spaces[2], NodeView *view)
{
	const Node *node;
	bool is_leaf;

	if (offset % CACHE_LINE != 0 || offset >= POOL_MAX_SIZE)
		return pool_fail(pool, POOL_DAMAGED, "a link to a node is out of place");
	node = pool_at(pool, offset, sizeof(Node));
	if (node == NULL)
		return pool_failure(pool);
	view->node = *node;
	is_leaf = view->node.leaf_number != 0;
	if (view->node.count == 0 || view->node.count > (is_leaf ? MAX_LEAF_COUNT : FANOUT))
		return pool_fail(pool, POOL_DAMAGED, "node %" PRIu64 " has an impossible size", offset);
	if (view->node.projected > 1 || spaces[view->node.projected].width == 0)
		return pool_fail(pool, POOL_DAMAGED, "node %" PRIu64 " has no basis", offset);
	if (is_leaf && view->node.code_bits != FINE_BITS &&
		(view->node.code_bits != COARSE_BITS || view->node.projected))
		return pool_fail(pool, POOL_DAMAGED, "leaf %" PRIu64 " has impossible codes", offset);
	view->space = spaces[view->node.projected];
	view->size = node_size(view->space, view->node);
	node = pool_at(pool, offset, view->size);
	if (node == NULL)
		return pool_failure(pool);
	view->inner = is_leaf ? NULL : (const InnerNode *) node;
	view->leaf = is_leaf ? (const Leaf *) node : NULL;
	return POOL_OK;
}

PoolStatus
ss_copy_list_read(Pool *pool, PoolOffset listed, CopyView *view)
{
	PoolOffset offset = listed - LEADS_TO_COPIES;
	const CopyList *list;
	uint64_t count;

	if (offset % CACHE_LINE != 0 || offset >= POOL_MAX_SIZE)
		return pool_fail(pool, POOL_DAMAGED, "a list of copies is out of place");
	list = pool_at(pool, offset, sizeof(CopyList));
	if (list == NULL)
		return pool_failure(pool);
	count = list->count;
	if (count == 0 || count > MOST_COPIES)
		return pool_fail(pool, POOL_DAMAGED, "a list of copies has an impossible size");
	list = pool_at(pool, offset, copy_list_size(count));
	if (list == NULL)
		return pool_failure(pool);
	*view = (CopyView){(uint32_t) count, list->records};
	return POOL_OK;
}

/* Growth of the mapping keeps what was mapped, so a page that we made needs no check. */
static ChainPage *
own_page(const Pool *pool, PoolOffset offset)
{
	return (ChainPage *) (pool->base + offset);
}

static PoolStatus
add_page(Pool *pool, ChainWriter *writer, uint64_t needed)
{
	uint64_t size = page_size_after(writer->bytes);
	PoolOffset offset;
	ChainPage *page;

	if (size < sizeof(ChainPage) + 2 * needed)
		size = sizeof(ChainPage) + 2 * needed;
	POOL_TRY(create_page(pool, BLOCK_REPLACES, size, &offset, &page));

	/* A first build that fails loses its whole pool.  No flush: recovery ignores these links. */
	if (pool_root(pool, ROOT_MANIFEST) != 0)
	{
		page->older_scrap = pool_root(pool, ROOT_SCRAP);
		pool_commit_root(pool, ROOT_SCRAP, offset);
	}

	if (writer->first == 0)
		writer->first = offset;
	else
		atomic_store_explicit(&own_page(pool, writer->last)->next, offset, memory_order_relaxed);
	writer->last = offset;
	writer->position = offset + sizeof(ChainPage);
	writer->room = ss_block_size(size) - sizeof(ChainPage);
	return POOL_OK;
}

PoolStatus
ss_chain_append(Pool *pool, ChainWriter *writer, uint64_t size, PoolOffset *offset)
{
	if (size > writer->room)
		POOL_TRY(add_page(pool, writer, size));
	CORE_ASSERT(size <= writer->room && size % sizeof(uint64_t) == 0);
	*offset = writer->position;
	writer->position += size;
	writer->room -= size;
	writer->bytes += size;
	atomic_store_explicit(&own_page(pool, writer->last)->used, writer->position - writer->last,
						  memory_order_relaxed);
	return POOL_OK;
}

void
ss_chain_join(Pool *pool, ChainWriter *writer, const ChainWriter *next)
{
	ChainWriter joined = *next;

	if (writer->first != 0)
	{
		atomic_store_explicit(&own_page(pool, writer->last)->next, next->first,
							  memory_order_relaxed);
		joined.first = writer->first;
		joined.bytes += writer->bytes;
	}
	*writer = joined;
}

PoolStatus
ss_chain_flush(Pool *pool, PoolOffset first)
{
	ChainCursor cursor = chain_cursor(pool, first);

	while (ss_chain_next_page(&cursor))
		pool_flush(pool, cursor_page(&cursor), cursor.end - cursor.page);
	return cursor.status;
}

PoolStatus
ss_chain_measure(ChainCursor cursor, uint64_t *bytes)
{
	*bytes = 0;
	while (ss_chain_next_page(&cursor))
		*bytes += cursor.end - cursor.position;
	return cursor.status;
}

PoolStatus
ss_chain_shorten(ChainCursor *cursor, uint64_t budget, uint64_t *bytes)
{
	ChainCursor walk = *cursor;

	*bytes = 0;
	while (*bytes < budget && ss_chain_next_page(&walk))
	{
		*bytes += walk.end - walk.position;
		cursor->last = walk.page;
	}
	return walk.status;
}

/* Marks the pages, or frees them if there are no marks. */
static PoolStatus
account_for_pages(ChainCursor cursor, bool is_scrap, PoolMarks *marks)
{
	while (ss_chain_next_page(&cursor))
	{
		if (is_scrap)
			cursor.next = cursor_page(&cursor)->older_scrap;
		POOL_TRY(marks != NULL ? marks_add(marks, cursor.page, cursor.page_size)
							   : pool_free(cursor.pool, cursor.page, cursor.page_size));
	}
	return cursor.status;
}

PoolStatus
ss_chain_free_before(ChainCursor cursor, PoolOffset kept)
{
	while (cursor.next != kept && ss_chain_next_page(&cursor))
		POOL_TRY(pool_free(cursor.pool, cursor.page, cursor.page_size));
	return cursor.status;
}

PoolStatus
ss_chain_free(ChainCursor cursor)
{
	return ss_chain_free_before(cursor, 0);
}

PoolStatus
ss_chain_mark(ChainCursor cursor, PoolMarks *marks)
{
	return account_for_pages(cursor, false, marks);
}

PoolStatus
ss_scrap_free(Pool *pool)
{
	ChainCursor scrap = chain_cursor(pool, pool_root(pool, ROOT_SCRAP));

	/* Once the root is cleared, a page that we failed to map would be lost. */
	if (scrap.next != 0)
		POOL_TRY(pool_map_growth(pool));
	ss_scrap_forget(pool);
	return account_for_pages(scrap, true, NULL);
}

PoolStatus
ss_scrap_reclaim(Pool *pool)
{
	POOL_TRY(ss_scrap_free(pool));
	pool_pause(pool);
	return POOL_OK;
}

PoolStatus
ss_scrap_mark(Pool *pool, PoolMarks *marks)
{
	return account_for_pages(chain_cursor(pool, pool_root(pool, ROOT_SCRAP)), true, marks);
}

void
ss_scrap_forget(Pool *pool)
{
	if (pool_root(pool, ROOT_SCRAP) != 0)
		pool_commit_root(pool, ROOT_SCRAP, 0);
}
