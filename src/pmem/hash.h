/*
 * Non-cryptographic hashing, which all of the core and the adapter use for checksums, fingerprints
 * and lock stripes.  Pools store the results, so a change here needs a new POOL_FORMAT_VERSION.
 */
#ifndef PMACCEL_HASH_H
#define PMACCEL_HASH_H

#include <stdint.h>
#include <string.h>

/* 2^64 divided by the golden ratio.  Its multiples spread evenly in their high bits. */
#define GOLDEN_WORD UINT64_C(0x9e3779b97f4a7c15)

/* A bijection on 64-bit words: the finalizer of SplitMix64 (Steele, Lea and Flood, 2014). */
static inline uint64_t
mix_word(uint64_t x)
{
	x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
	x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
	return x ^ (x >> 31);
}

/* The inverse of mix_word(). */
static inline uint64_t
unmix_word(uint64_t x)
{
	x = (x ^ (x >> 31) ^ (x >> 62)) * 0x319642b2d24d8ec3U;
	x = (x ^ (x >> 27) ^ (x >> 54)) * 0x96de1b173f119089U;
	return x ^ (x >> 30) ^ (x >> 60);
}

static inline uint64_t
mix_bytes(uint64_t seed, const void *data, size_t size)
{
	const char *bytes = data;
	uint64_t hash = mix_word(seed) + size;
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word))
	{
		memcpy(&word, bytes, sizeof(word));
		hash = mix_word(hash ^ word);
	}
	if (size == 0)
		return hash;
	word = 0;
	memcpy(&word, bytes, size);
	return mix_word(hash ^ word);
}

#endif
