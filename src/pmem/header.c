/*
 * Tests a pool's header.  pool_open() refuses one that has a fault.
 */
#include "pmem/header.h"

#include "pmem/hash.h"

uint64_t
checked_word(uint64_t value)
{
	/* The lowest check bit is always set, so a zeroed word is never valid. */
	return value | (mix_word(value) | 1) << 48;
}

static bool
word_is_sound(uint64_t word)
{
	return checked_word(checked_word_value(word)) == word;
}

const char *
header_fault(const PoolHeader *header)
{
	if (header->magic != POOL_MAGIC)
		return "the pool's header is damaged: wrong magic number";
	if (header->version != POOL_FORMAT_VERSION)
		return "the pool has another format version";
	if (header->condemned != 0)
		return "the pool was found damaged";
	for (int i = 0; i < POOL_ROOTS; i++)
		if (!word_is_sound(header->roots[i]))
			return "the pool's header is damaged: bad root";
	return NULL;
}
