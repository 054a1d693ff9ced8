/*
 * Sorts any number of entries within maintenance_work_mem, for builds and for the tail of a
 * log.  PostgreSQL's tuplesort cannot serve: on version 15 it takes index tuples from btree
 * only, and it does not sort by radix.
 */
#ifndef PMACCEL_SORTER_H
#define PMACCEL_SORTER_H

#include "utils/relcache.h"

#include "index/index_ops.h"

#define SORTER_MAX_BODY 16384

/* Entries are ordered by prefix, then flag, then as this says, then by row. */
typedef struct SortOrder
{
	/* Optional.  Entries of equal prefix and flag must all have a body, or all lack one. */
	int (*compare_bodies)(const void *context, const void *a, const void *b);

	/*
	 * Optional, where bodies are ordered first by the bytes of a string, and the prefix is its
	 * first eight.  Returns the string, or NULL if it is not at hand.
	 */
	const char *(*first_string)(const void *context, const void *body, size_t *length);
	bool strings_descend;

	const void *context;
} SortOrder;

/* The sort_order of a method whose entries need no more than their prefixes compared. */
static inline SortOrder
order_by_prefix(const void *shape)
{
	return (SortOrder){0};
}

static inline bool
sorts_before(const SortOrder *order, const IndexEntry *a, const IndexEntry *b)
{
	int by_body = 0;

	if (a->prefix != b->prefix)
		return a->prefix < b->prefix;
	if (a->flag != b->flag)
		return b->flag;
	if (order->compare_bodies != NULL && a->size > 0)
		by_body = order->compare_bodies(order->context, a->body, b->body);
	return by_body != 0 ? by_body < 0 : a->row < b->row;
}

typedef struct Sorter Sorter;

/*
 * Begins a sort of the entries of an index; "order" may be NULL.  The sorter lives in the current
 * memory context, and has no end but that context's.
 */
extern Sorter *sorter_begin(Relation index, const SortOrder *order);

/* The same within so many bytes, for a caller that needs some of maintenance_work_mem itself. */
extern Sorter *sorter_begin_within(Relation index, const SortOrder *order, size_t budget);

/* Copies the entry.  "alive" is only carried along. */
extern void sorter_add(Sorter *sorter, const IndexEntry *entry, bool alive);

/* Optional, after the last sorter_add(): does the sorting that sorter_drain() would begin with. */
extern void sorter_perform(Sorter *sorter);

/* Shows the entries in order.  Each is valid during its call only. */
typedef void (*SortedVisitor)(void *context, const IndexEntry *entry, bool alive);
extern void sorter_drain(Sorter *sorter, SortedVisitor visit, void *context);

/* sorter_add() as a SortedVisitor. */
static inline void
sorter_take(void *sorter, const IndexEntry *entry, bool alive)
{
	sorter_add(sorter, entry, alive);
}

#endif
