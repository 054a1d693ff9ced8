/*
 * Packs and unpacks one column of a fragment, for fragment.c.
 *
 * A column is stored as differences from its least value.  The low bits that all of them share are
 * left out, and each takes as many bits as the greatest needs.  If values repeat, and it is shorter
 * so, each stretch of equal values is stored once, followed by the positions at which the stretches
 * end.
 */
#include <string.h>

#include "agg/cbt/packing.h"
#include "agg/cbt/tree.h"

/* A wider value could straddle nine bytes, so it is stored whole. */
#define MAX_PACKED_WIDTH 56
#define RUN_END_WIDTH 10
#define AT_ONCE 4

/* The loops are compiled into each of the variants at the end of this file. */
#define INLINED static inline __attribute__((always_inline))

_Static_assert(MAX_FRAGMENT_RECORDS < 1 << RUN_END_WIDTH, "a run's end must fit its width");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bits are packed a word at a time");

typedef struct __attribute__((packed)) Packing
{
	uint64_t base;
	uint8_t width;
	uint8_t shift;
	uint16_t runs; /* zero if every value is stored */
} Packing;

static const Packing run_end_packing = {.width = RUN_END_WIDTH};

static size_t
packed_size(uint32_t count, unsigned width)
{
	return ((size_t) count * width + 7) / 8;
}

size_t
packed_column_bound(uint32_t count)
{
	return sizeof(Packing) + count * sizeof(uint64_t) + 1;
}

/* "pending" has the "filled" bits of the byte at "out" that have been put so far. */
INLINED char *
put_bits(char *out, uint64_t *pending, unsigned *filled, uint64_t bits, unsigned width)
{
	unsigned total = *filled + width;

	*pending |= bits << *filled;
	memcpy(out, pending, sizeof(*pending));
	*pending >>= total & ~7U;
	*filled = total % 8;
	return out + total / 8;
}

INLINED char *
pack_bits(char *out, const uint64_t *values, uint32_t count, Packing packing)
{
	char *end = out + packed_size(count, packing.width);
	uint64_t pending = 0;
	unsigned filled = 0;
	uint32_t i = 0;

	if (packing.width > MAX_PACKED_WIDTH)
		memcpy(out, values, count * sizeof(uint64_t));
	if (packing.width > MAX_PACKED_WIDTH || packing.width == 0)
		return end;

	/* Each step of the last loop waits for the one before, so put narrow values together first. */
	for (; packing.width <= MAX_PACKED_WIDTH / AT_ONCE && i + AT_ONCE <= count; i += AT_ONCE)
	{
		uint64_t several = 0;

#pragma GCC unroll 4
		for (unsigned j = 0; j < AT_ONCE; j++)
			several |= (values[i + j] - packing.base) >> packing.shift << j * packing.width;
		out = put_bits(out, &pending, &filled, several, AT_ONCE * packing.width);
	}
	for (; i < count; i++)
		out = put_bits(out, &pending, &filled, (values[i] - packing.base) >> packing.shift,
					   packing.width);
	return end;
}

INLINED void
unpack_bits(const char *in, uint32_t from, uint32_t to, uint64_t *values, Packing packing)
{
	uint64_t mask;

	if (packing.width > MAX_PACKED_WIDTH)
	{
		memcpy(values, in + from * sizeof(uint64_t), (to - from) * sizeof(uint64_t));
		return;
	}
	if (packing.width == 0)
	{
		for (uint32_t i = 0; i < to - from; i++)
			values[i] = packing.base;
		return;
	}
	mask = ((uint64_t) 1 << packing.width) - 1;
#pragma GCC unroll 4
	for (size_t i = from; i < to; i++)
	{
		size_t bit = i * packing.width;
		uint64_t word;

		memcpy(&word, in + bit / 8, sizeof(word));
		*values++ = packing.base + ((word >> bit % 8 & mask) << packing.shift);
	}
}

INLINED Packing
choose_packing(const uint64_t *values, uint32_t count)
{
	int64_t least = (int64_t) values[0];
	int64_t most = least;
	uint64_t changed_bits = 0;
	uint64_t runs = 1;
	Packing packing = {.base = values[0]};

	for (size_t i = 1; i < count; i++)
	{
		int64_t value = (int64_t) values[i];
		uint64_t change = values[i] ^ values[i - 1];

		least = value < least ? value : least;
		most = value > most ? value : most;
		changed_bits |= change;
		runs += change != 0;
	}
	if (changed_bits == 0)
		return packing;
	packing.base = (uint64_t) least;
	packing.shift = __builtin_ctzll(changed_bits);
	packing.width = 64 - __builtin_clzll(((uint64_t) most - packing.base) >> packing.shift);
	if (packing.width > MAX_PACKED_WIDTH)
		packing.width = 64;
	if (runs * (packing.width + RUN_END_WIDTH) < count * packing.width)
		packing.runs = runs;
	return packing;
}

INLINED char *
pack(char *out, uint64_t *values, uint32_t count)
{
	Packing packing = choose_packing(values, count);
	uint64_t ends[MAX_FRAGMENT_RECORDS];
	uint32_t run = 0;

	memcpy(out, &packing, sizeof(packing));
	out += sizeof(packing);
	if (packing.runs == 0)
		return pack_bits(out, values, count, packing);
	for (uint32_t i = 0; i < count; i++)
	{
		run += i > 0 && values[i] != values[i - 1];
		values[run] = values[i];
		ends[run] = i + 1;
	}
	out = pack_bits(out, values, run + 1, packing);
	return pack_bits(out, ends, run + 1, run_end_packing);
}

INLINED const char *
unpack(const char *in, uint32_t count, uint32_t from, uint32_t to, uint64_t *values)
{
	uint64_t run_values[MAX_FRAGMENT_RECORDS];
	uint64_t ends[MAX_FRAGMENT_RECORDS];
	Packing packing;

	memcpy(&packing, in, sizeof(packing));
	in += sizeof(packing);
	if (packing.runs == 0)
	{
		unpack_bits(in, from, to, values, packing);
		return in + packed_size(count, packing.width);
	}
	unpack_bits(in, 0, packing.runs, run_values, packing);
	in += packed_size(packing.runs, packing.width);
	unpack_bits(in, 0, packing.runs, ends, run_end_packing);
	for (uint32_t run = 0; run < packing.runs; run++)
		for (; from < to && from < ends[run]; from++)
			*values++ = run_values[run];
	return in + packed_size(packing.runs, RUN_END_WIDTH);
}

/* The same code, where the compiler may take four words at once, and shift by any register. */
#if defined(__x86_64__) && !defined(__clang__)
#define FOR_AVX2 static __attribute__((target("avx2,bmi2"), optimize("O3")))
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#else
#define FOR_AVX2 static
#define has_avx2() false
#endif

FOR_AVX2 char *
pack_with_avx2(char *out, uint64_t *values, uint32_t count)
{
	return pack(out, values, count);
}

FOR_AVX2 const char *
unpack_with_avx2(const char *in, uint32_t count, uint32_t from, uint32_t to, uint64_t *values)
{
	return unpack(in, count, from, to, values);
}

char *
pack_column(char *out, uint64_t *values, uint32_t count)
{
	return has_avx2() ? pack_with_avx2(out, values, count) : pack(out, values, count);
}

const char *
unpack_column(const char *in, uint32_t count, uint32_t from, uint32_t to, uint64_t *values)
{
	return has_avx2() ? unpack_with_avx2(in, count, from, to, values)
					  : unpack(in, count, from, to, values);
}
