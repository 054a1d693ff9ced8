/*
 * Keys of each form that a B³-tree can hold, made from a row number, for the core's tests.
 */
#ifndef PMACCEL_TEST_B3TREE_KEYS_H
#define PMACCEL_TEST_B3TREE_KEYS_H

#include "index/b3tree/b3tree.h"

typedef struct TestForm
{
	B3Shape shape; /* first, so that it can be cast */
	uint32_t min_body;
	uint32_t max_body;
	bool is_plain;
	bool
		mostly_agree; /* one prefix, and bodies that differ in few bytes, but for some later rows */
} TestForm;

extern const TestForm word_form;   /* the prefix decides; a few keys carry a body along */
extern const TestForm pair_form;   /* a body of fixed size, as a uuid has */
extern const TestForm tuple_form;  /* bodies up to the largest */
extern const TestForm deep_form;   /* a few keys to a page, so the tree is tall */
extern const TestForm plain_form;  /* as pair_form, without compression */
extern const TestForm shared_form; /* packs so well that a few other keys can overfill two leaves */

#define TEST_BODY_WORDS (B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64_t))

/* Stretches of rows take turns at random, ascending, descending, equal and extreme keys. */
extern IndexEntry test_entry(const void *form, RowId row, uint64_t *body);

/* Orders as the tree must, by code of its own. */
extern int test_entry_compare(const void *a, const void *b, void *form);

/* Sorts the entries, and builds from them. */
extern PoolStatus test_build(PoolIndex *index, IndexEntry *entries, size_t count);

extern PoolStatus test_search(PoolIndex *index, const IndexEntry *entry, bool *found);

#endif
