/*
 * Private memory for searches and builds: an array that grows, and a set.  Private to this folder.
 * Both start zeroed, and keep their memory until released.
 */
#ifndef PMACCEL_FBRTREE_SCRATCH_H
#define PMACCEL_FBRTREE_SCRATCH_H

#include "index/index_ops.h"

typedef struct Array
{
	void *data;
	size_t size; /* in bytes */
} Array;

/* Keeps as much of the contents as fits. */
extern void fbr_array_resize(Array *array, const PoolHost *host, size_t size);

static inline void *
array_reserve(Array *array, const PoolHost *host, size_t size)
{
	if (UNLIKELY(size > array->size))
		fbr_array_resize(array, host, size + size / 2);
	return array->data;
}

static inline void
array_release(Array *array, const PoolHost *host)
{
	if (array->data != NULL)
		host->release(array->data);
	*array = (Array){0};
}

/* Of words other than zero. */
typedef struct WordSet
{
	Array table;
	size_t count;
	int bits; /* of the part of the table in use, if the count is not zero */
} WordSet;

/* Where the word is, or would go. */
static inline uint64_t *
word_set_place(const WordSet *set, uint64_t word)
{
	uint64_t *table = set->table.data;
	uint64_t at = (word * GOLDEN_WORD) >> (64 - set->bits);

	while (table[at] != word && table[at] != 0)
		at = (at + 1) & ((UINT64_C(1) << set->bits) - 1);
	return &table[at];
}

static inline bool
word_set_has(const WordSet *set, uint64_t word)
{
	return set->count != 0 && *word_set_place(set, word) != 0;
}

extern void fbr_word_set_add(WordSet *set, const PoolHost *host, uint64_t word);

#endif
