/*
 * Sorting of keys in memory.
 */
#ifndef PMACCEL_B3TREE_KEY_SORT_H
#define PMACCEL_B3TREE_KEY_SORT_H

#include "am/b3tree/keys.h"

/* A B3Key whose tail has been moved up a bit, over one that says whether the row is alive. */
typedef B3Key SortItem;

static inline SortItem
sort_item_of(const B3Key *key, bool alive)
{
	return (SortItem){key->prefix, key->tail << 1 | alive, key->body};
}

static inline B3Key
sort_item_key(const SortItem *item)
{
	return (B3Key){item->prefix, item->tail >> 1, item->body};
}

static inline bool
sort_item_is_alive(const SortItem *item)
{
	return item->tail & 1;
}

/* Bodies lie scattered.  A prefetch of NULL would cost a walk of the page table each time. */
static inline void
sort_item_prefetch(const SortItem *item)
{
	if (item->body != NULL)
	{
		__builtin_prefetch(item->body);
		__builtin_prefetch((const char *) item->body + CACHE_LINE);
	}
}

/* Compares all but the rows. */
static inline int
sort_item_compare_keys(const KeyLayout *layout, const SortItem *a, const SortItem *b)
{
	if (a->prefix != b->prefix)
		return a->prefix < b->prefix ? -1 : 1;
	if ((a->tail ^ b->tail) >> (ROW_BITS + 1) != 0)
		return compare_words(a->tail, b->tail);
	return layout->shape.compare != NULL && a->body != NULL
			   ? keys_compare_bodies(layout, a->body, b->body)
			   : 0;
}

static inline int
sort_item_compare(const KeyLayout *layout, const SortItem *a, const SortItem *b)
{
	int order = sort_item_compare_keys(layout, a, b);

	return order != 0 ? order : compare_words(a->tail, b->tail);
}

/* "scratch" has room for as many items. */
extern void key_sort(const KeyLayout *layout, SortItem *items, SortItem *scratch, size_t count);

#endif
