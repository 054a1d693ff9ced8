/*
 * The inner loops for any CPU, and the choice between them and the others.
 */
#define KERNEL
#define KERNEL_TABLE ss_portable_kernels
#define WIDTH 2

#include "index/sstree/kernel_loops.h"

static ALWAYS_INLINE Doubles
load_floats(const float *floats)
{
	return (Doubles){floats[0], floats[1]};
}

static ALWAYS_INLINE void
store_rounded(Doubles values, int16_t *rounded)
{
	Doubles shifted = values + INTEGER_ROUNDER;
	uint64_t bits[WIDTH];

	memcpy(bits, &shifted, sizeof(bits));
	for (int i = 0; i < WIDTH; i++)
		rounded[i] = (int16_t) bits[i];
}

static ALWAYS_INLINE int32_t
detail_product(const Detail *detail, const int16_t *query)
{
	int32_t sum = 0;

	for (int i = 0; i < DETAIL_COMPONENTS; i++)
		sum += detail->codes[i] * query[i];
	return sum;
}

/* Unsigned, so that sums wrap as they do in a vector register. */
static ALWAYS_INLINE uint32_t
score_group(const CodeGroup *group, size_t width, uint32_t bits, int32_t start, const Sieve *sieve,
			const float *lengths, float *scores)
{
	const uint32_t *line = group->codes;
	uint32_t sums[CODE_LANES] = {0};
	uint32_t passed = 0;

	for (size_t i = 0; i < width; i += coordinates_per_word(bits), line += CODE_LANES)
	{
		UNROLLED
		for (uint32_t j = 0; j < coordinates_per_word(bits); j++)
			for (size_t lane = 0; lane < CODE_LANES; lane++)
				sums[lane] +=
					(uint32_t) ((int16_t) (line[lane] >> code_shift(bits, j) & ((1U << bits) - 1)) *
								sieve->query[i + j]);
	}
	for (uint32_t lane = 0; lane < CODE_LANES; lane++)
	{
		float bend = lengths != NULL ? lengths[lane] * (lengths[lane] + sieve->slope) : 0;
		int32_t sum = (int32_t) (sums[lane] + (uint32_t) start);

		scores[lane] = group->squares[lane] + sieve->weight * (float) sum;
		passed |= (uint32_t) !(scores[lane] - bend > sieve->limit) << lane;
	}
	return passed;
}

static void
multiply_one(const int16_t *block, const int16_t *vector, size_t length, int32_t *sums)
{
	uint32_t wrapping[COMPONENT_BLOCK] = {0};

	for (size_t i = 0; i < length; i += 2)
	{
		const int16_t *pairs = block + i * COMPONENT_BLOCK;

		for (size_t j = 0; j < COMPONENT_BLOCK; j++)
			wrapping[j] += (uint32_t) (pairs[2 * j] * vector[i]) +
						   (uint32_t) (pairs[2 * j + 1] * vector[i + 1]);
	}
	memcpy(sums, wrapping, sizeof(wrapping));
}

static ALWAYS_INLINE void
multiply_some(const int16_t *block, const int16_t *vectors, size_t length, size_t count,
			  int32_t *sums)
{
	for (size_t i = 0; i < count; i++)
		multiply_one(block, vectors + i * length, length, sums + i * COMPONENT_BLOCK);
}

const Kernels *ss_kernels = &ss_portable_kernels;

SstreeSimd
sstree_limit_simd(SstreeSimd most)
{
#if defined(__x86_64__)
	if (most >= SSTREE_AVX512 && __builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512vnni"))
	{
		ss_kernels = &ss_avx512_kernels;
		return SSTREE_AVX512;
	}
	if (most >= SSTREE_AVX2 && __builtin_cpu_supports("avx2"))
	{
		ss_kernels = &ss_avx2_kernels;
		return SSTREE_AVX2;
	}
#endif
	ss_kernels = &ss_portable_kernels;
	return SSTREE_PORTABLE;
}
