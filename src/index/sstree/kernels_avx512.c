/*
 * The inner loops for AVX-512 with VNNI.
 */
#if defined(__x86_64__)

#include <immintrin.h>

#define KERNEL __attribute__((target("avx512f,avx512bw,avx512vnni")))
#define KERNEL_TABLE ss_avx512_kernels
#define WIDTH 8

#include "index/sstree/kernel_loops.h"

/* Of 32-bit sums in a register. */
#define LANES 16
#define BLOCK_REGISTERS (COMPONENT_BLOCK / LANES)

/* Signed, or the compiler would copy each register to convert it for the instruction. */
typedef int32_t Sums __attribute__((vector_size(sizeof(__m512i)), aligned(4), may_alias));

KERNEL static ALWAYS_INLINE Doubles
load_floats(const float *floats)
{
	return _mm512_cvtps_pd(_mm256_loadu_ps(floats));
}

KERNEL static ALWAYS_INLINE void
store_rounded(Doubles values, int16_t *rounded)
{
	_mm_storeu_si128((__m128i *) rounded,
					 _mm512_cvtepi64_epi16(_mm512_castpd_si512(values + INTEGER_ROUNDER)));
}

KERNEL static ALWAYS_INLINE __m512i
half_products(const Detail *detail, const int16_t *query, size_t half)
{
	__m512i codes = _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *) detail + half));

	return _mm512_madd_epi16(codes, _mm512_loadu_si512((const __m512i *) query + half));
}

KERNEL static ALWAYS_INLINE int32_t
detail_product(const Detail *detail, const int16_t *query)
{
	return _mm512_reduce_add_epi32(
		_mm512_add_epi32(half_products(detail, query, 0), half_products(detail, query, 1)));
}

/* What one cache line of codes adds to each lane. */
KERNEL static ALWAYS_INLINE __m512i
line_products(const uint32_t *line, uint32_t bits, const int16_t *query)
{
	__m512i mask = _mm512_set1_epi16((int16_t) ((1 << bits) - 1));
	__m512i words = _mm512_loadu_si512(line);
	__m512i sums = _mm512_madd_epi16(words & mask, _mm512_set1_epi32(pair_at(query)));

	__builtin_prefetch((const char *) line + PREFETCH_DISTANCE);
	UNROLLED
	for (uint32_t i = 2; i < coordinates_per_word(bits); i += 2)
	{
		words = _mm512_srli_epi16(words, (int) bits);
		sums = _mm512_dpwssd_epi32(
			sums, i + 2 < coordinates_per_word(bits) ? _mm512_and_si512(words, mask) : words,
			_mm512_set1_epi32(pair_at(query + i)));
	}
	return sums;
}

KERNEL static ALWAYS_INLINE uint32_t
score_group(const CodeGroup *group, size_t width, uint32_t bits, int32_t start, const Sieve *sieve,
			const float *lengths, float *scores)
{
	__m512i sums = _mm512_set1_epi32(start);
	const uint32_t *line = group->codes;
	__m512 values;

	for (size_t i = 0; i < width; i += coordinates_per_word(bits), line += CODE_LANES)
		sums = _mm512_add_epi32(sums, line_products(line, bits, sieve->query + i));
	values = _mm512_loadu_ps(group->squares) + sieve->weight * _mm512_cvtepi32_ps(sums);
	_mm512_storeu_ps(scores, values);
	if (lengths != NULL)
		values -= _mm512_loadu_ps(lengths) * (_mm512_loadu_ps(lengths) + sieve->slope);
	return _mm512_cmp_ps_mask(values, _mm512_set1_ps(sieve->limit), _CMP_NGT_UQ);
}

KERNEL static ALWAYS_INLINE void
multiply_some(const int16_t *block, const int16_t *vectors, size_t length, size_t count,
			  int32_t *sums)
{
	Sums totals[MULTIPLIED_TOGETHER * BLOCK_REGISTERS] = {0};

	for (size_t i = 0; i < length; i += 2)
	{
		const __m512i *pairs = (const __m512i *) (block + i * COMPONENT_BLOCK);

		UNROLLED
		for (size_t j = 0; j < count * BLOCK_REGISTERS; j++)
			totals[j] = (Sums) _mm512_dpwssd_epi32(
				(__m512i) totals[j], _mm512_loadu_si512(pairs + j % BLOCK_REGISTERS),
				_mm512_set1_epi32(pair_at(vectors + j / BLOCK_REGISTERS * length + i)));
	}
	UNROLLED
	for (size_t j = 0; j < count * BLOCK_REGISTERS; j++)
		((Sums *) sums)[j] = totals[j];
}

#endif
