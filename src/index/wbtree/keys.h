/*
 * The order of keys, their stored form, and sorting them.  Private to src/index/wbtree.
 */
#ifndef PMACCEL_WBTREE_KEYS_H
#define PMACCEL_WBTREE_KEYS_H

#include "index/wbtree/wbtree.h"

STORED_SIZE(WbKey, 16);

/*
 * Set in a stored tail once the entry has been removed.  It stays in its place until a spill or a
 * slow split leaves it behind, so the same key may be stored again beside it.
 */
#define WB_DEAD (UINT64_C(1) << 63)

#define WB_LEAST_KEY ((WbKey){0, 0})

static inline bool
wb_precedes(WbKey a, WbKey b)
{
	return a.hash != b.hash ? a.hash < b.hash : a.tail < b.tail;
}

static inline bool
wb_equal(WbKey a, WbKey b)
{
	return a.hash == b.hash && a.tail == b.tail;
}

/* With the bits above WB_LAST_TAIL, which another process may be changing. */
static inline uint64_t
wb_stored_tail(const WbKey *stored)
{
	return __atomic_load_n(&stored->tail, __ATOMIC_RELAXED);
}

static inline WbKey
wb_stored_key(const WbKey *stored)
{
	return (WbKey){stored->hash, wb_stored_tail(stored) & WB_LAST_TAIL};
}

static inline bool
wb_is_dead(const WbKey *stored)
{
	return (wb_stored_tail(stored) & WB_DEAD) != 0;
}

/* Removes the entry stored at an offset, durably.  This one store commits the removal. */
extern PoolStatus wb_mark_dead(Pool *pool, PoolOffset stored);

/* Copies the entries that are not dead, and returns how many they were. */
extern uint32_t wb_copy_live(const WbKey *stored, uint32_t count, WbKey *copies);

/* The number of sorted keys that precede this one. */
extern uint32_t wb_keys_before(const WbKey *keys, uint32_t count, WbKey key);

/* Puts the right keys at the positions from "first" up to "end", and all lesser ones before. */
extern void wb_sort_part(WbKey *keys, uint32_t count, uint32_t first, uint32_t end);

/* Private memory in which a spill or a slow split merges entries. */
typedef struct WbMerge
{
	Pool *pool;
	uint32_t count;
	WbKey *gathered; /* the caller appends to this, in any order */
	WbKey *sorted;
	uint32_t *places;
} WbMerge;

/* May leave by longjmp, so call it before the first block of a change is allocated. */
extern WbMerge wb_merge_begin(Pool *pool, uint32_t room);
extern void wb_merge_sort(WbMerge *merge);
extern void wb_merge_end(WbMerge *merge);

#endif
