/*
 * Checks uniqueness during the bulk build of a cceh or wbtree index.  The method's build_add()
 * shows it each entry, in the order of their hashes.
 */
#ifndef PMACCEL_HASHED_UNIQUE_BUILD_H
#define PMACCEL_HASHED_UNIQUE_BUILD_H

#include "am/pools/method.h"

typedef struct UniqueBuild UniqueBuild;

/* The state of a method's build. */
typedef struct HashedLoad
{
	void *builder;       /* the structure's */
	UniqueBuild *unique; /* NULL if there is nothing to check */
} HashedLoad;

/* The later arguments are build_begin()'s. */
extern HashedLoad *hashed_load_begin(void *builder, PoolIndex *target, Relation index,
									 const IndexInfo *info);

extern void unique_build_add(UniqueBuild *build, const IndexEntry *entry);

/* Raises an error if this row and an earlier one are alive with one key.  May leave the epoch. */
static inline void
hashed_load_check(HashedLoad *load, const IndexEntry *entry, bool alive)
{
	if (load->unique != NULL && alive)
		unique_build_add(load->unique, entry);
}

#endif
