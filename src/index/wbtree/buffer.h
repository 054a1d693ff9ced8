/*
 * Root buffers.  Inserts append to the newest.  When it is full they begin another, and tidy()
 * spills the full ones, oldest first.  Buffers are numbered, and each leads to the one before it.
 * Those up to WbTotals.spilled are no longer part of the tree, and may have been freed.
 *
 * So that a lookup need not read a whole buffer, its entries are chained by hash, newest first.
 * The chains are not flushed: recovery makes them again.
 */
#ifndef PMACCEL_WBTREE_BUFFER_H
#define PMACCEL_WBTREE_BUFFER_H

#include "index/wbtree/node.h"

#define WB_MAX_BUFFER_SIZE (1U << 20)

/* An eighth of a buffer is the chains' heads. */
#define WB_BUFFER_BYTES_PER_CHAIN 16

/* An entry's position plus one, or zero at a chain's end.  An entry keeps one above its tail. */
typedef uint16_t WbLink;

#define WB_LINK_SHIFT (ROW_BITS + 1)

/* Begins a buffer.  The chains' heads follow, and then the entries. */
typedef struct WbBufferHead
{
	PoolBlock block;
	uint64_t number;
	uint32_t size;
	uint32_t older; /* the unit of the buffer before */

	/* Changed under POOL_LOCK_PAGE.  It has a line of its own, which lookups do not read. */
	_Alignas(CACHE_LINE) _Atomic uint32_t count;
} WbBufferHead;

STORED_SIZE(WbBufferHead, 128);

/* An open buffer, good until the process leaves its epoch. */
typedef struct WbBuffer
{
	Pool *pool;
	WbBufferHead *head; /* NULL past the oldest */
	_Atomic WbLink *chains;
	WbKey *keys;
	uint32_t chain_count;
	uint32_t capacity;
	uint32_t unit;
} WbBuffer;

extern PoolStatus wb_buffer_open(Pool *pool, uint32_t unit, WbBuffer *buffer);

/*
 * These go through the buffers that a version of the tree lacks.  The caller must have loaded that
 * version first, so that every entry is either in it or in one of them.
 */
extern PoolStatus wb_buffer_newest(Pool *pool, const WbNode *top, WbBuffer *buffer);
extern PoolStatus wb_buffer_older(const WbNode *top, WbBuffer *buffer);

/* The same for one who may pause, and beside whom nothing spills.  It opens each buffer anew. */
typedef PoolStatus (*WbBufferVisitor)(void *context, const WbBuffer *buffer);
extern PoolStatus wb_visit_buffers(Pool *pool, WbBufferVisitor visit, void *context);

/* The full buffers that wait to be spilled, given the newest. */
static inline uint64_t
wb_backlog(const WbNode *top, const WbBuffer *newest)
{
	return newest->head == NULL ? 0 : newest->head->number - top->totals.spilled - 1;
}

/* Never more than the capacity, which only the verifier need complain of. */
static inline uint32_t
wb_buffer_count(const WbBuffer *buffer)
{
	uint32_t count = atomic_load_explicit(&buffer->head->count, memory_order_acquire);

	return count < buffer->capacity ? count : buffer->capacity;
}

static inline PoolOffset
wb_buffer_offset(const WbBuffer *buffer, const void *part)
{
	return wb_offset(buffer->unit) + (PoolOffset) ((const char *) part - (char *) buffer->head);
}

static inline _Atomic WbLink *
wb_chain_of(const WbBuffer *buffer, uint64_t hash)
{
	return &buffer->chains[((hash * GOLDEN_WORD) >> 32) * buffer->chain_count >> 32];
}

/*
 * These follow a chain, and give NULL at its end.  A link that does not lead to an earlier entry
 * is damage, and ends the chain too; the verifier reports it.
 */
static inline WbKey *
wb_chain_first(const WbBuffer *buffer, _Atomic WbLink *chain)
{
	uint32_t position = atomic_load_explicit(chain, memory_order_acquire) - 1U;

	return position < buffer->capacity ? &buffer->keys[position] : NULL;
}

static inline WbKey *
wb_chain_next(const WbBuffer *buffer, const WbKey *stored)
{
	uint32_t position = (WbLink) (wb_stored_tail(stored) >> WB_LINK_SHIFT) - 1U;

	return position < (uint32_t) (stored - buffer->keys) ? &buffer->keys[position] : NULL;
}

/* These need POOL_LOCK_PAGE.  The first replaces "newest" with a buffer of up to "size" bytes. */
extern PoolStatus wb_buffer_begin(uint32_t size, WbBuffer *newest);
extern void wb_buffer_append(const WbBuffer *buffer, WbKey key);

/*
 * Takes the dead entries out of some chains, or a key whose rows come and go would get slow to look
 * up.  Call it with no lock held.
 */
extern void wb_chains_prune(const WbBuffer *buffer, _Atomic WbLink *chains, uint32_t count);

/* For recovery. */
extern void wb_buffer_relink(const WbBuffer *buffer);

#endif
