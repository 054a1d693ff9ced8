/*
 * Sorts any number of keys within maintenance_work_mem.  PostgreSQL's own sort cannot serve:
 * on version 15 it takes index tuples from btree only, and it does not sort by radix.
 */
#ifndef PMACCEL_B3TREE_SORTER_H
#define PMACCEL_B3TREE_SORTER_H

#include "am/b3tree/key_sort.h"

typedef struct Sorter Sorter;

/* The sorter lives in the current memory context, and has no end but that context's. */
extern Sorter *sorter_begin(const KeyLayout *layout, size_t most_expected);
extern void sorter_add(Sorter *sorter, const SortItem *item);

/* Shows the items in order.  Each is valid during its call only. */
typedef void (*SortedVisitor)(void *context, const SortItem *item);
extern void sorter_drain(Sorter *sorter, SortedVisitor visit, void *context);

#endif
