/*
 * The ghost ring.  It is used in halves: on entering one, the log must be durable past all that
 * the half holds.  If it is not, the ring grows, or if it cannot the log is flushed.
 */
#include "pmem/ghost_ring.h"

#include <string.h>

/* Short transactions flush the log long before they fill the smallest ring. */
#define SMALLEST_BITS 12

/* Lets a bulk load go 21,000 rows between log flushes, and bounds the work of recovery. */
#define LARGEST_BITS 20

#define GROWTH_BITS 2

/* The header's word is the block's offset, with the logarithm of its size in the low bits. */
#define BITS_MASK (POOL_UNIT - 1)

typedef struct RingBlock
{
	PoolBlock block;
	_Alignas(CACHE_LINE) GhostSlot slots[];
} RingBlock;

STORED_SIZE(RingBlock, 64);

typedef struct Ring
{
	PoolOffset offset; /* zero if there is no ring */
	int bits;
	uint32_t capacity;
	GhostSlot *slots;
} Ring;

static PoolStatus
ring_at(Pool *pool, PoolOffset offset, int bits, Ring *ring)
{
	RingBlock *block;

	if (bits < SMALLEST_BITS || bits > LARGEST_BITS)
		return pool_fail(pool, POOL_DAMAGED, "the ghost ring has an impossible size");
	block = pool_at(pool, offset, UINT64_C(1) << bits);
	if (block == NULL)
		return pool_failure(pool);
	*ring =
		(Ring){offset, bits, ((1U << bits) - sizeof(RingBlock)) / sizeof(GhostSlot), block->slots};
	return POOL_OK;
}

static inline PoolStatus
ring_load(Pool *pool, Ring *ring)
{
	uint64_t word = checked_word_value(pool_header(pool)->ring);

	*ring = (Ring){0};
	if (word == 0)
		return POOL_OK;
	return ring_at(pool, word & ~(uint64_t) BITS_MASK, (int) (word & BITS_MASK), ring);
}

/* Before this store a crash leaves the old ring, and after it the new one, if any. */
static PoolStatus
ring_replace(Pool *pool, const Ring *old, uint64_t word)
{
	PoolHeader *header = pool_header(pool);

	header->ring = checked_word(word);
	pool_persist(pool, &header->ring, sizeof(header->ring));
	return old->offset == 0 ? POOL_OK : pool_free(pool, old->offset, UINT64_C(1) << old->bits);
}

/* The old slots all land in the first half of the new ring. */
static PoolStatus
ring_grow(Pool *pool, Ring *ring)
{
	Ring old = *ring;
	int bits = old.offset == 0 ? SMALLEST_BITS : old.bits + GROWTH_BITS;
	PoolLive *live;
	PoolOffset offset;

	/* A first ring replaces the one that ghost_ring_clear() freed. */
	POOL_TRY(pool_allocate_for(pool, old.offset == 0 ? BLOCK_REPLACES : BLOCK_OPTIONAL,
							   UINT64_C(1) << bits, &offset));
	POOL_TRY(ring_at(pool, offset, bits, ring));
	memset(ring->slots, 0, ring->capacity * sizeof(GhostSlot));
	if (old.offset != 0)
		memcpy(ring->slots, old.slots, old.capacity * sizeof(GhostSlot));
	pool_persist(pool, ring->slots, ring->capacity * sizeof(GhostSlot));

	live = &pool_header(pool)->live;
	live->ring_next = old.capacity;
	if (live->ring_newest[1] > live->ring_newest[0])
		live->ring_newest[0] = live->ring_newest[1];
	live->ring_newest[1] = 0;
	return ring_replace(pool, &old, offset | (uint64_t) bits);
}

static void
raise_watermark(Pool *pool, uint64_t position)
{
	PoolHeader *header = pool_header(pool);

	if (position <= header->watermark)
		return;

	/* The log is durable this far already, so a crash may leave either value. */
	header->watermark = position;
	pool_persist(pool, &header->watermark, sizeof(header->watermark));
}

void
ghost_ring_raise_watermark(Pool *pool, uint64_t position)
{
	pool_lock(pool, POOL_LOCK_RING, 0);
	raise_watermark(pool, position);
	pool_unlock(pool, POOL_LOCK_RING, 0);
}

/* Readies the half that starts at ring_next for overwriting. */
static PoolStatus
ring_enter_half(Pool *pool, Ring *ring)
{
	PoolHeader *header = pool_header(pool);
	uint64_t newest = header->live.ring_newest[header->live.ring_next != 0];

	if (ring->offset == 0)
		return ring_grow(pool, ring);
	if (newest > pool->host->flushed_log())
	{
		if (ring->bits + GROWTH_BITS <= LARGEST_BITS)
		{
			PoolStatus status = ring_grow(pool, ring);

			if (status != POOL_SYSTEM_ERROR)
				return status;
		}
		pool->host->flush_log(newest);
	}

	/* Beside a log that ends before this, the pool would hold ghosts that no slot names. */
	raise_watermark(pool, newest);
	return POOL_OK;
}

static PoolStatus
note_locked(Pool *pool, GhostSlot slot, uint64_t logged_at)
{
	PoolLive *live = &pool_header(pool)->live;
	uint64_t *newest;
	GhostSlot *place;
	Ring ring;

	POOL_TRY(ring_load(pool, &ring));
	if (live->ring_next >= ring.capacity)
		live->ring_next = 0;
	if (UNLIKELY(live->ring_next == 0 || live->ring_next == ring.capacity / 2))
		POOL_TRY(ring_enter_half(pool, &ring));

	newest = &live->ring_newest[live->ring_next >= ring.capacity / 2];
	if (logged_at > *newest)
		*newest = logged_at;

	/* A torn slot does no harm: its entry is not in yet, and the one it replaces is no ghost. */
	place = &ring.slots[live->ring_next++];
	*place = slot;
	pool_flush(pool, place, sizeof(*place));
	return POOL_OK;
}

PoolStatus
ghost_ring_note(Pool *pool, GhostSlot slot, uint64_t logged_at)
{
	PoolStatus status;

	pool_lock(pool, POOL_LOCK_RING, 0);
	status = note_locked(pool, slot, logged_at);
	pool_unlock(pool, POOL_LOCK_RING, 0);
	return status;
}

PoolStatus
ghost_ring_read(PoolMarks *marks, const GhostSlot **slots, uint32_t *count)
{
	Ring ring;

	POOL_TRY(ring_load(marks->pool, &ring));
	if (slots != NULL)
	{
		*slots = ring.slots;
		*count = ring.capacity;
	}
	return ring.offset == 0 ? POOL_OK : marks_add(marks, ring.offset, UINT64_C(1) << ring.bits);
}

PoolStatus
ghost_ring_clear(Pool *pool)
{
	Ring ring;

	POOL_TRY(ring_load(pool, &ring));
	return ring.offset == 0 ? POOL_OK : ring_replace(pool, &ring, 0);
}
