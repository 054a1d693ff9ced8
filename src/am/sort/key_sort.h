/*
 * Sorts entries that are all in memory.  Private to sorter.c, which calls it for each run.
 */
#ifndef PMACCEL_KEY_SORT_H
#define PMACCEL_KEY_SORT_H

#include "am/sort/sorter.h"

/*
 * An IndexEntry in 24 bytes.  From the top bit down, "tail" holds the flag, the row, the body's
 * size and "alive", so that comparing tails orders by flag and then by row.
 */
typedef struct SortItem
{
	uint64 prefix;
	uint64 tail;
	const void *body;
} SortItem;

#define SORT_FLAG_SHIFT 63
#define SORT_ROW_SHIFT (SORT_FLAG_SHIFT - ROW_BITS)

static inline uint64
sort_tail_of(const IndexEntry *entry, bool alive)
{
	return (uint64) entry->flag << SORT_FLAG_SHIFT | entry->row << SORT_ROW_SHIFT |
		   entry->size << 1 | alive;
}

static inline uint32
sort_item_size(const SortItem *item)
{
	return (uint32) (item->tail & ((1U << SORT_ROW_SHIFT) - 1)) >> 1;
}

static inline IndexEntry
sort_item_entry(const SortItem *item)
{
	return (IndexEntry){
		.row = item->tail << 1 >> (SORT_ROW_SHIFT + 1),
		.prefix = item->prefix,
		.flag = item->tail >> SORT_FLAG_SHIFT,
		.size = sort_item_size(item),
		.body = item->body,
	};
}

static inline bool
sort_item_is_alive(const SortItem *item)
{
	return item->tail & 1;
}

/*
 * Bodies are scattered in memory, so a comparison would wait for each.  NULL is skipped, because to
 * prefetch it costs a walk of the page table each time.
 */
static inline void
sort_item_prefetch(const SortItem *item)
{
	if (item->body != NULL)
	{
		__builtin_prefetch(item->body);
		__builtin_prefetch((const char *) item->body + CACHE_LINE);
	}
}

static inline int
sort_item_compare(const SortOrder *order, const SortItem *a, const SortItem *b)
{
	if (a->prefix != b->prefix)
		return a->prefix < b->prefix ? -1 : 1;
	if (order->compare_bodies != NULL && a->body != NULL &&
		(a->tail ^ b->tail) >> SORT_FLAG_SHIFT == 0)
	{
		int result = order->compare_bodies(order->context, a->body, b->body);

		if (result != 0)
			return result;
	}
	return (a->tail > b->tail) - (a->tail < b->tail);
}

/* "scratch" has room for as many items. */
extern void key_sort(const SortOrder *order, SortItem *items, SortItem *scratch, size_t count);

#endif
