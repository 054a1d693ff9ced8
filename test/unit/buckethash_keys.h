/*
 * Keys for Bucket Hash's tests, each made from a row number.
 */
#ifndef PMACCEL_TEST_BUCKETHASH_KEYS_H
#define PMACCEL_TEST_BUCKETHASH_KEYS_H

#include "index/buckethash/buckethash.h"

typedef enum BhPattern
{
	BH_RANDOM,
	BH_ASCENDING,  /* dense, and through zero as signed keys are stored */
	BH_DESCENDING, /* the same */
	BH_DENSE,      /* in no order, and some repeated */
	BH_HIGH_BITS,  /* the low 44 bits are zero */
	BH_ONE_KEY,
	BH_FEW_KEYS,
	BH_MAGNITUDES, /* as many of each length in bits, which makes the lookup tables deep */
	BH_CLUSTERS,   /* ascending runs, far apart */
	BH_EXTREMES,   /* the least and the greatest keys, with and without the flag */
	BH_MIXED,      /* stretches of each of the above */
	BH_PATTERNS
} BhPattern;

extern const char *const bh_pattern_names[BH_PATTERNS];

/* "pattern" points at a BhPattern, and "body" is unused. */
extern IndexEntry bh_test_entry(const void *pattern, RowId row, uint64_t *body);

extern int bh_compare_places(const void *a, const void *b);

extern PoolStatus bh_test_build(PoolIndex *index, IndexEntry *entries, size_t count);
extern PoolStatus bh_test_search(PoolIndex *index, const IndexEntry *entry, bool *found);

#endif
