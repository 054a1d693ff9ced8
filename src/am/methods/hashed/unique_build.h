/*
 * Checks uniqueness during the bulk build of a cceh or wbtree index.  The method's build_add()
 * shows it each entry, in the order of their hashes.
 */
#ifndef PMACCEL_HASHED_UNIQUE_BUILD_H
#define PMACCEL_HASHED_UNIQUE_BUILD_H

#include "am/pools/method.h"

typedef struct UniqueBuild UniqueBuild;

/* The arguments are build_begin()'s.  Returns NULL if there is nothing to check. */
extern UniqueBuild *unique_build_begin(PoolIndex *target, Relation index, const IndexInfo *info);

/* For a live row: raises an error if an earlier one has its key.  It may leave the epoch a while.
 */
extern void unique_build_add(UniqueBuild *build, const IndexEntry *entry);

#endif
