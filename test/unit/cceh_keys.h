/*
 * Hash functions for CCEH's tests, some of which collide on purpose.
 */
#ifndef PMACCEL_TEST_CCEH_KEYS_H
#define PMACCEL_TEST_CCEH_KEYS_H

#include "index/cceh/cceh.h"

typedef struct HashForm
{
	CcehShape shape; /* first, so that it can be cast */
	uint64_t (*hash)(RowId row);
} HashForm;

/* All but the first have the smallest segments, which split and merge most often. */
extern const HashForm hashes_as_in_use; /* random */
extern const HashForm hashes_random;
extern const HashForm hashes_repeated;  /* from one row for each hash to thousands */
extern const HashForm hashes_colliding; /* in their high bits, in their low ones, or in all */

extern IndexEntry hashed_entry(const void *form, RowId row, uint64_t *body);

/* By hash, flag and row. */
extern void hashed_sort(IndexEntry *entries, size_t count);

/* Sorts the entries, and builds from them. */
extern PoolStatus hashed_build(PoolIndex *index, IndexEntry *entries, size_t count);

/* Reads all entries of the hash, and says whether this one was among them. */
extern PoolStatus hashed_search(PoolIndex *index, const IndexEntry *entry, bool *found);

#endif
