/*
 * Trees and hashes for the Write Buffer tree's tests.  The hashes are those of CCEH's.
 */
#ifndef PMACCEL_TEST_WBTREE_KEYS_H
#define PMACCEL_TEST_WBTREE_KEYS_H

#include "cceh_keys.h"
#include "index/wbtree/wbtree.h"

typedef struct WbForm
{
	WbShape shape; /* first, so that it can be cast */
	const HashForm *hashes;
} WbForm;

/* A few hundred entries give these three or four levels. */
extern const WbForm wb_tiny_random;
extern const WbForm wb_tiny_repeated;
extern const WbForm wb_tiny_colliding;
extern const WbForm wb_tiny_one_key;

/* Its runs have several extents, and its buffers several sizes. */
extern const WbForm wb_middling;

extern const WbForm wb_as_in_use;
extern const WbForm wb_one_key_as_in_use;

extern IndexEntry wb_test_entry(const void *form, RowId row, uint64_t *body);

/* Sorts the entries, and builds from them. */
extern PoolStatus wb_test_build(PoolIndex *index, IndexEntry *entries, size_t count);

/* Is the entry among those of its hash?  For an even row, wbtree_look_up() is asked first. */
extern PoolStatus wb_test_search(PoolIndex *index, const IndexEntry *entry, bool *found);

#endif
