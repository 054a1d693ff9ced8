/*
 * Epochs let readers go without locks.  pool_enter() and pool_leave() bracket each use of a pool
 * with these functions, and the allocator asks them when it may reuse a block.
 *
 * A process announces the clock's value for as long as it holds pointers into a pool.  A writer
 * that has unlinked a block advances the clock, and notes the tick in the block.  The allocator
 * reuses the block only when no process announces that tick or an earlier one.  An announcement
 * carries the pool's tag, so a slow reader of one pool holds up no other.
 */
#ifndef PMACCEL_EPOCH_H
#define PMACCEL_EPOCH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "pmem/assertion.h"
#include "pmem/flush.h"

typedef struct EpochSlot
{
	/* The tag above the low half of the clock; zero outside an epoch. */
	_Alignas(CACHE_LINE) _Atomic uint64_t announced;
} EpochSlot;

/* Lives in ordinary shared memory, and starts zeroed but for slot_count. */
typedef struct EpochTable
{
	_Atomic uint64_t clock;
	int slot_count;
	EpochSlot slots[];
} EpochTable;

static inline size_t
epoch_table_size(int slot_count)
{
	return sizeof(EpochTable) + sizeof(EpochSlot) * (size_t) slot_count;
}

/*
 * The announcement must be visible before we load any link.  That orders a store before a load,
 * which takes a sequentially consistent store.  epoch_horizon() then either sees us, or read our
 * slot before the store, in which case we see every unlinking that came before that call.
 *
 * The clock may advance between our load and our store.  We then announce too early a tick, which
 * only makes a block wait longer.
 */
static inline void
epoch_enter(EpochTable *table, int slot, uint32_t tag)
{
	uint32_t now = (uint32_t) atomic_load(&table->clock);

	CORE_ASSERT(tag != 0 && slot >= 0 && slot < table->slot_count);
	atomic_store(&table->slots[slot].announced, (uint64_t) tag << 32 | now);
	atomic_signal_fence(memory_order_seq_cst);
}

/* The release store keeps our reads of a block ahead of the writes of whoever reuses it. */
static inline void
epoch_leave(EpochTable *table, int slot)
{
	atomic_store_explicit(&table->slots[slot].announced, 0, memory_order_release);
}

static inline bool
epoch_announces(EpochTable *table, int slot, uint32_t tag)
{
	return atomic_load_explicit(&table->slots[slot].announced, memory_order_relaxed) >> 32 == tag;
}

/* Call after unlinking something.  It is out of everyone's reach once the horizon passes this. */
static inline uint64_t
epoch_tick(EpochTable *table)
{
	return atomic_fetch_add(&table->clock, 1);
}

/* The earliest tick that a user of the tag may still be in. */
extern uint64_t epoch_horizon(EpochTable *table, uint32_t tag);

#endif
