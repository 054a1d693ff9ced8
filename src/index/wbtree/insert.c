/*
 * An insert appends to the newest root buffer, and reads no list.  It leaves all spills to tidy(),
 * and tells the host how much they are needed:
 *
 *   one full buffer       a worker should come; but a small tree is not worth a worker
 *   two                   no worker keeps up, so the writers should take a step now and then
 *   more than four        writers who cannot take a step should sleep, longer for each further one
 */
#include "index/wbtree/operations.h"

/* With this buffer, a nearly empty index fits a new pool. */
#define FIRST_BUFFER_SIZE 4096

/* A buffer grows up to this share of the bytes in the lists. */
#define BUFFER_SHARE 8

/* About so many of the inserts into a buffer look at the backlog.  A power of two. */
#define LOOKS_PER_BUFFER 32

/* wb_insert_many() asks for the head of a chain so many entries ahead. */
#define PREFETCH_DISTANCE 8

#define WRITERS_BACKLOG 2
#define DELAY_BACKLOG 4
#define DELAY_PER_BUFFER_US 250
#define LONGEST_DELAY_US 5000

/* While spills are behind, buffers double, so that a lookup has fewer of them to search. */
static uint32_t
next_buffer_size(const WbShape *shape, const WbNode *top, const WbBuffer *full)
{
	uint64_t wanted = top->totals.entries / BUFFER_SHARE * sizeof(WbKey);
	uint32_t size = FIRST_BUFFER_SIZE;

	if (wb_backlog(top, full) > 0 && wanted < 2 * (uint64_t) full->head->size)
		wanted = 2 * (uint64_t) full->head->size;
	while (size < shape->buffer_size && 2 * (uint64_t) size <= wanted)
		size *= 2;
	return size < shape->buffer_size ? size : shape->buffer_size;
}

static void
ask_for_spills(PoolIndex *index, const WbNode *top, const WbBuffer *newest)
{
	uint64_t backlog = wb_backlog(top, newest);
	bool is_small = newest->head->size < wb_shape(index)->buffer_size;
	uint64_t *until_retry = wb_inserts_until_retry(index);
	uint64_t since_last_look = newest->chain_count / LOOKS_PER_BUFFER;

	*until_retry -= since_last_look < *until_retry ? since_last_look : *until_retry;

	/* A process that has left work unfinished goes on with it, or it would pile up. */
	if (*until_retry == 0)
		index->wants_tidy |=
			backlog >= (is_small ? 1 : WRITERS_BACKLOG) || index->tidy_is_unfinished;
	if (backlog > 0 && !is_small && wb_buffer_count(newest) == 0)
		index->wants_worker = WORKER_NOW;
	if (backlog > DELAY_BACKLOG && !is_small)
		index->writer_delay = backlog - DELAY_BACKLOG < LONGEST_DELAY_US / DELAY_PER_BUFFER_US
								  ? (uint32_t) (backlog - DELAY_BACKLOG) * DELAY_PER_BUFFER_US
								  : LONGEST_DELAY_US;
}

static PoolStatus
insert_locked(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	uint32_t unit;
	const WbNode *top = wb_top_node(index->pool, &unit);
	WbBuffer newest;

	if (top == NULL)
		return pool_failure(index->pool);
	POOL_TRY(wb_buffer_newest(index->pool, top, &newest));
	for (uint32_t i = 0; i < count; i++)
	{
		CORE_ASSERT(entries[i].size == 0 && entries[i].row != 0);
		if (UNLIKELY(newest.head == NULL || wb_buffer_count(&newest) == newest.capacity))
		{
			wb_ask_for_spare(index);
			POOL_TRY(wb_buffer_begin(next_buffer_size(wb_shape(index), top, &newest), &newest));
		}
		if (UNLIKELY((wb_buffer_count(&newest) & (newest.chain_count / LOOKS_PER_BUFFER - 1)) == 0))
			ask_for_spills(index, top, &newest);
		if (i + PREFETCH_DISTANCE < count)
			__builtin_prefetch(
				(const void *) wb_chain_of(&newest, entries[i + PREFETCH_DISTANCE].prefix), 1);
		wb_buffer_append(&newest, wb_key_of(&entries[i]));
	}
	return POOL_OK;
}

PoolStatus
wb_insert_many(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	PoolStatus status;

	pool_lock(index->pool, POOL_LOCK_PAGE, 0);
	status = insert_locked(index, entries, count);
	pool_unlock(index->pool, POOL_LOCK_PAGE, 0);
	return status;
}

PoolStatus
wb_insert(PoolIndex *index, const IndexEntry *entry)
{
	return wb_insert_many(index, entry, 1);
}
