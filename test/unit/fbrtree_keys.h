/*
 * Keys and queries for an FBR-tree, made from a row number, for the core's tests.
 */
#ifndef PMACCEL_TEST_FBRTREE_KEYS_H
#define PMACCEL_TEST_FBRTREE_KEYS_H

#include "index/fbrtree/fbrtree.h"

#define FBR_TEST_SPAN 1000.0

/*
 * Stretches of rows take turns at scattered, clustered, ascending, equal and coarse keys, mostly
 * from zero to FBR_TEST_SPAN.  A few are NULL, inside out, or hold a NaN or another extreme.
 */
extern IndexEntry fbr_test_entry(const void *shape, RowId row, uint64_t *body);

/* An entry whose body is a key. */
extern IndexEntry fbr_test_key_entry(const FbrShape *shape, RowId row, const double *key);

/* With so little memory that all but the smallest builds take several loads. */
extern PoolStatus fbr_test_build(PoolIndex *index, IndexEntry *entries, size_t count);

/* Goes by turns through the one-pass search, an unordered cursor and an ordered one. */
extern PoolStatus fbr_test_search(PoolIndex *index, const IndexEntry *entry, bool *found);

/* FbrQuery.distance for any order.  The query's context is the shape. */
extern double fbr_test_distance(const FbrQuery *query, const double *key);

/* Asks for all entries, NULLs too, in an order. */
extern FbrQuery fbr_test_query(const FbrShape *shape, FbrOrder order);

#endif
