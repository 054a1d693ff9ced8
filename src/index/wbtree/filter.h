/*
 * The Bloom filter of a run.  A hash sets one bit in each word of one cache line, so a test costs
 * one cache miss (Putze, Sanders and Singler, 2007).
 */
#ifndef PMACCEL_WBTREE_FILTER_H
#define PMACCEL_WBTREE_FILTER_H

#include "pmem/pool.h"

/* One absent hash in 350 then passes.  With the offset index, a key's share is 14 bits. */
#define WB_FILTER_BITS_PER_HASH 13

#define WB_FILTER_WORDS 8

typedef struct WbFilterLine
{
	uint64_t words[WB_FILTER_WORDS];
} WbFilterLine;

STORED_SIZE(WbFilterLine, CACHE_LINE);

static inline uint32_t
wb_filter_lines(uint32_t hashes)
{
	return (uint32_t) ((uint64_t) hashes * WB_FILTER_BITS_PER_HASH / (UINT64_C(8) * CACHE_LINE)) +
		   1;
}

/* The hashes of a run share their high bits, so those alone must not choose the line. */
static inline uint32_t
wb_filter_line_of(uint64_t hash, uint32_t lines)
{
	return (uint32_t) (((hash * GOLDEN_WORD) >> 32) * lines >> 32);
}

static ALWAYS_INLINE void
wb_filter_add(WbFilterLine *line, uint64_t hash)
{
	uint64_t bits = mix_word(hash);

#pragma GCC unroll 8
	for (int i = 0; i < WB_FILTER_WORDS; i++)
		line->words[i] |= UINT64_C(1) << ((bits >> 6 * i) % 64);
}

/* The bits that a hash sets in its line of any filter. */
static inline WbFilterLine
wb_filter_pattern(uint64_t hash)
{
	WbFilterLine pattern = {{0}};

	wb_filter_add(&pattern, hash);
	return pattern;
}

static inline bool
wb_filter_passes(const WbFilterLine *line, const WbFilterLine *pattern)
{
	uint64_t missing = 0;

	for (int i = 0; i < WB_FILTER_WORDS; i++)
		missing |= pattern->words[i] & ~line->words[i];
	return missing == 0;
}

#endif
