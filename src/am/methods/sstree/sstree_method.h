/*
 * The access method sstree, an index for the exact nearest neighbours of a vector.  _PG_init()
 * registers it, and pmaccel_knn() and alter.c ask about its indexes.
 */
#ifndef PMACCEL_SSTREE_METHOD_H
#define PMACCEL_SSTREE_METHOD_H

#include "am/pools/method.h"

#define DIMENSIONS_OPTION "dimensions"

extern const Method sstree_method;

static inline bool
is_sstree_index(Relation index)
{
	return method_of(index) == &sstree_method;
}

/* The option's value, or zero. */
extern uint32 declared_dimensions(Relation index);

#endif
