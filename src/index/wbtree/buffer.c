/*
 * Opens, begins and appends to root buffers; see buffer.h.
 */
#include "index/wbtree/buffer.h"

#include <inttypes.h>

static uint64_t
chains_size(uint32_t size)
{
	return size / WB_BUFFER_BYTES_PER_CHAIN * sizeof(WbLink);
}

static WbBuffer
buffer_in(Pool *pool, uint32_t unit, WbBufferHead *head, uint32_t size)
{
	uint64_t keys_start = sizeof(WbBufferHead) + chains_size(size);

	return (WbBuffer){.pool = pool,
					  .head = head,
					  .chains = (_Atomic WbLink *) (head + 1),
					  .keys = (WbKey *) ((char *) head + keys_start),
					  .chain_count = size / WB_BUFFER_BYTES_PER_CHAIN,
					  .capacity = (uint32_t) ((size - keys_start) / sizeof(WbKey)),
					  .unit = unit};
}

static PoolStatus
report_malformed(Pool *pool, uint32_t unit)
{
	return pool_fail(pool, POOL_DAMAGED, "root buffer %" PRIu64 " is malformed", wb_offset(unit));
}

PoolStatus
wb_buffer_open(Pool *pool, uint32_t unit, WbBuffer *buffer)
{
	WbBufferHead *head = pool_at(pool, wb_offset(unit), sizeof(WbBufferHead));
	uint32_t size;

	if (head == NULL)
		return pool_failure(pool);
	size = head->size;
	if (size < POOL_UNIT || size > WB_MAX_BUFFER_SIZE || (size & (size - 1)) != 0)
		return report_malformed(pool, unit);
	head = pool_at(pool, wb_offset(unit), size);
	if (head == NULL)
		return pool_failure(pool);
	*buffer = buffer_in(pool, unit, head, size);
	return POOL_OK;
}

/* The newest buffer is never spilled, so it is always there once there has been an insert. */
PoolStatus
wb_buffer_newest(Pool *pool, const WbNode *top, WbBuffer *buffer)
{
	uint32_t unit = (uint32_t) pool_root(pool, WB_ROOT_BUFFER);

	if (unit == 0 && top->totals.spilled == 0)
	{
		*buffer = (WbBuffer){.pool = pool};
		return POOL_OK;
	}
	POOL_TRY(wb_buffer_open(pool, unit, buffer));
	return buffer->head->number > top->totals.spilled ? POOL_OK : report_malformed(pool, unit);
}

PoolStatus
wb_buffer_older(const WbNode *top, WbBuffer *buffer)
{
	uint64_t number = buffer->head->number - 1;

	if (number == top->totals.spilled)
	{
		buffer->head = NULL;
		return POOL_OK;
	}
	POOL_TRY(wb_buffer_open(buffer->pool, buffer->head->older, buffer));
	return buffer->head->number == number ? POOL_OK : report_malformed(buffer->pool, buffer->unit);
}

PoolStatus
wb_visit_buffers(Pool *pool, WbBufferVisitor visit, void *context)
{
	uint32_t unit;
	const WbNode *stored = wb_top_node(pool, &unit);
	WbBuffer buffer;
	WbNode top;

	if (stored == NULL)
		return pool_failure(pool);
	top = *stored;
	POOL_TRY(wb_buffer_newest(pool, &top, &buffer));
	while (buffer.head != NULL)
	{
		POOL_TRY(visit(context, &buffer));
		POOL_TRY(wb_buffer_open(pool, buffer.unit, &buffer));
		POOL_TRY(wb_buffer_older(&top, &buffer));
	}
	return POOL_OK;
}

/* A crash before the root's store leaves a block that recovery frees; after it, an empty buffer. */
PoolStatus
wb_buffer_begin(uint32_t size, WbBuffer *newest)
{
	Pool *pool = newest->pool;
	WbBufferHead *head;
	uint32_t unit = 0;

	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_PAGE, 0));
	while ((head = wb_take_block(pool, BLOCK_ADDS, size, &unit)) == NULL)
	{
		if (size == POOL_UNIT || !pool_is_out_of_space(pool, pool_failure(pool)))
			return pool_failure(pool);
		size /= 2;
	}
	head->number = newest->head != NULL ? newest->head->number + 1 : 1;
	head->size = size;
	head->older = newest->unit;
	head->count = 0;
	memset(head + 1, 0, chains_size(size));
	pool_persist(pool, head, sizeof(WbBufferHead));
	pool_commit_root(pool, WB_ROOT_BUFFER, unit);
	*newest = buffer_in(pool, unit, head, size);
	return POOL_OK;
}

static inline uint64_t
link_bits(_Atomic WbLink *chain)
{
	return (uint64_t) atomic_load_explicit(chain, memory_order_relaxed) << WB_LINK_SHIFT;
}

/* The count's store commits the entry.  Lookups see it only afterwards, through its chain. */
void
wb_buffer_append(const WbBuffer *buffer, WbKey key)
{
	_Atomic WbLink *chain = wb_chain_of(buffer, key.hash);
	uint32_t count = wb_buffer_count(buffer);

	CORE_ASSERT(pool_holds_lock(buffer->pool, POOL_LOCK_PAGE, 0) && count < buffer->capacity);
	if (UNLIKELY(buffer->pool->folios.wariness > 0))
	{
		/* Only to split the folios that we are about to dirty. */
		(void) pool_at(buffer->pool, wb_buffer_offset(buffer, (const void *) chain),
					   sizeof(WbLink));
		(void) pool_at(buffer->pool, wb_buffer_offset(buffer, &buffer->keys[count]), sizeof(WbKey));
	}
	buffer->keys[count] = (WbKey){key.hash, key.tail | link_bits(chain)};
	pool_persist(buffer->pool, &buffer->keys[count], sizeof(WbKey));
	atomic_store_explicit(&buffer->head->count, count + 1, memory_order_release);
	pool_persist(buffer->pool, &buffer->head->count, sizeof(uint32_t));
	atomic_store_explicit(chain, (WbLink) (count + 1), memory_order_release);
}

/*
 * A reader that is at the entry still finds the rest of the chain.  A sweep may be marking the
 * previous entry, so we flip only the bits of its link.
 */
static void
unlink_entry(_Atomic WbLink *chain, WbKey *previous, const WbKey *stored)
{
	WbLink next = (WbLink) (wb_stored_tail(stored) >> WB_LINK_SHIFT);
	WbLink old;

	if (previous == NULL)
	{
		atomic_store_explicit(chain, next, memory_order_release);
		return;
	}
	old = (WbLink) (wb_stored_tail(previous) >> WB_LINK_SHIFT);
	__atomic_fetch_xor(&previous->tail, (uint64_t) (old ^ next) << WB_LINK_SHIFT, __ATOMIC_SEQ_CST);
}

void
wb_chains_prune(const WbBuffer *buffer, _Atomic WbLink *chains, uint32_t count)
{
	pool_lock(buffer->pool, POOL_LOCK_PAGE, 0);
	for (_Atomic WbLink *chain = chains; chain < chains + count; chain++)
	{
		WbKey *previous = NULL;

		for (WbKey *stored = wb_chain_first(buffer, chain); stored != NULL;
			 stored = wb_chain_next(buffer, stored))
			if (wb_is_dead(stored))
				unlink_entry(chain, previous, stored);
			else
				previous = stored;
	}
	pool_unlock(buffer->pool, POOL_LOCK_PAGE, 0);
}

void
wb_buffer_relink(const WbBuffer *buffer)
{
	uint32_t count = wb_buffer_count(buffer);

	memset(buffer->head + 1, 0, chains_size(buffer->head->size));
	for (uint32_t i = 0; i < count; i++)
	{
		WbKey *stored = &buffer->keys[i];
		_Atomic WbLink *chain = wb_chain_of(buffer, stored->hash);

		if (wb_is_dead(stored))
			continue;
		stored->tail = (stored->tail & WB_LAST_TAIL) | link_bits(chain);
		atomic_store_explicit(chain, (WbLink) (i + 1), memory_order_relaxed);
	}
}
