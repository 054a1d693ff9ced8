/*
 * The operations of IndexOps that walk the whole structure.
 */
#ifndef PMACCEL_SSTREE_VERIFY_H
#define PMACCEL_SSTREE_VERIFY_H

#include "index/sstree/basis.h"
#include "index/sstree/chain.h"

#define REQUIRE(pool, condition, ...)                                                              \
	do                                                                                             \
	{                                                                                              \
		if (!(condition))                                                                          \
			return pool_fail(pool, POOL_DAMAGED, __VA_ARGS__);                                     \
	} while (0)

extern PoolStatus ss_recover(PoolIndex *index, PoolMarks *marks);
extern PoolStatus ss_verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context);

/* Its records have been checked to suit the tree, and the basis to be sound. */
extern PoolStatus ss_verify_tree(PoolIndex *index, const Pack *pack, const BasisView *basis);

#endif
