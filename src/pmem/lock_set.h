/*
 * The locks of several objects of one class, for a split or a merge in src/index.
 *
 * Two objects may hash to the same stripe, so a set takes each stripe only once.  Every process
 * takes them in ascending order, so two sets cannot deadlock.
 */
#ifndef PMACCEL_LOCK_SET_H
#define PMACCEL_LOCK_SET_H

#include "pmem/pool.h"

#define STRIPES_PER_WORD 64

typedef struct LockSet
{
	const Pool *pool;
	PoolLockClass lock_class;
	uint64_t stripes[POOL_LOCK_STRIPES / STRIPES_PER_WORD];
} LockSet;

static inline LockSet
lock_set_empty(const Pool *pool, PoolLockClass lock_class)
{
	return (LockSet){.pool = pool, .lock_class = lock_class};
}

static inline void
lock_set_add(LockSet *set, PoolOffset object)
{
	uint32_t stripe = pool_stripe(set->pool, object);

	set->stripes[stripe / STRIPES_PER_WORD] |= UINT64_C(1) << stripe % STRIPES_PER_WORD;
}

static inline void
lock_set_apply(const LockSet *set, void (*action)(PoolLockClass lock_class, uint32_t stripe))
{
	for (uint32_t word = 0; word < POOL_LOCK_STRIPES / STRIPES_PER_WORD; word++)
		for (uint64_t left = set->stripes[word]; left != 0; left &= left - 1)
			action(set->lock_class, word * STRIPES_PER_WORD + (uint32_t) __builtin_ctzll(left));
}

static inline void
lock_set_take(const LockSet *set)
{
	CORE_ASSERT(pool_holds_no_lock_from(set->pool, set->lock_class));
	lock_set_apply(set, set->pool->host->lock);
}

static inline void
lock_set_release(const LockSet *set)
{
	lock_set_apply(set, set->pool->host->unlock);
}

#endif
