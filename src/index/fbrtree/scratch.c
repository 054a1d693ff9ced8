/*
 * The growth of arrays and sets.
 */
#include "index/fbrtree/scratch.h"

#define SMALLEST_SET_BITS 9

/* Most lookups miss, and so sparse a table lets them stop at the first place. */
#define PLACES_PER_WORD 4

void
fbr_array_resize(Array *array, const PoolHost *host, size_t size)
{
	Array old = *array;

	*array = (Array){host->allocate(size), size};
	if (old.data != NULL)
		memcpy(array->data, old.data, old.size < size ? old.size : size);
	array_release(&old, host);
}

static void
grow_set(WordSet *set, const PoolHost *host)
{
	WordSet grown = {.count = set->count, .bits = set->bits + 1};
	size_t size = sizeof(uint64_t) << grown.bits;
	const uint64_t *words = set->table.data;

	grown.table = (Array){memset(host->allocate(size), 0, size), size};
	for (size_t i = 0; i < (size_t) 1 << set->bits; i++)
		if (words[i] != 0)
			*word_set_place(&grown, words[i]) = words[i];
	array_release(&set->table, host);
	*set = grown;
}

void
fbr_word_set_add(WordSet *set, const PoolHost *host, uint64_t word)
{
	if (set->count == 0)
	{
		size_t size = sizeof(uint64_t) << SMALLEST_SET_BITS;

		memset(array_reserve(&set->table, host, size), 0, size);
		set->bits = SMALLEST_SET_BITS;
	}
	else if (set->count * PLACES_PER_WORD >= (size_t) 1 << set->bits)
		grow_set(set, host);
	*word_set_place(set, word) = word;
	set->count++;
}
