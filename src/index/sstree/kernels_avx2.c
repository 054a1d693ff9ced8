/*
 * The inner loops for AVX2.
 */
#if defined(__x86_64__)

#include <immintrin.h>

#define KERNEL __attribute__((target("avx2")))
#define KERNEL_TABLE ss_avx2_kernels
#define WIDTH 4

#include "index/sstree/kernel_loops.h"

/* Of 32-bit sums in a register. */
#define LANES 8
#define HALVES (CODE_LANES / LANES)

typedef uint32_t Sums __attribute__((vector_size(sizeof(__m256i)), aligned(4), may_alias));

#define LOAD(address) _mm256_loadu_si256((const __m256i *) (address))

KERNEL static ALWAYS_INLINE Doubles
load_floats(const float *floats)
{
	return _mm256_cvtps_pd(_mm_loadu_ps(floats));
}

KERNEL static ALWAYS_INLINE void
store_rounded(Doubles values, int16_t *rounded)
{
	__m128i integers = _mm256_cvtpd_epi32(values);

	_mm_storel_epi64((__m128i *) rounded, _mm_packs_epi32(integers, integers));
}

KERNEL static ALWAYS_INLINE int32_t
detail_product(const Detail *detail, const int16_t *query)
{
	__m256i sums = _mm256_setzero_si256();
	__m128i half;

	UNROLLED
	for (size_t i = 0; i < sizeof(Detail) / sizeof(__m128i); i++)
	{
		__m256i codes = _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *) detail + i));

		sums = _mm256_add_epi32(sums, _mm256_madd_epi16(codes, LOAD((const __m256i *) query + i)));
	}
	half = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
	half = _mm_add_epi32(half, _mm_unpackhi_epi64(half, half));
	return _mm_cvtsi128_si32(_mm_add_epi32(half, _mm_srli_epi64(half, 32)));
}

/* What one word of each code adds to its lane. */
KERNEL static ALWAYS_INLINE __m256i
word_products(__m256i words, uint32_t bits, const int16_t *query)
{
	__m256i sums = _mm256_setzero_si256();

	UNROLLED
	for (uint32_t i = 0; i < coordinates_per_word(bits); i += 2)
	{
		__m256i pairs = _mm256_srli_epi16(words, (int) code_shift(bits, i));

		if (i + 2 < coordinates_per_word(bits))
			pairs &= _mm256_set1_epi16((int16_t) ((1 << bits) - 1));
		sums =
			_mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi32(pair_at(query + i))));
	}
	return sums;
}

KERNEL static ALWAYS_INLINE uint32_t
score_group(const CodeGroup *group, size_t width, uint32_t bits, int32_t start, const Sieve *sieve,
			const float *lengths, float *scores)
{
	__m256i sums[HALVES] = {_mm256_set1_epi32(start), _mm256_set1_epi32(start)};
	const uint32_t *line = group->codes;
	uint32_t passed = 0;

	for (size_t i = 0; i < width; i += coordinates_per_word(bits), line += CODE_LANES)
	{
		__builtin_prefetch((const char *) line + PREFETCH_DISTANCE);
		UNROLLED
		for (size_t half = 0; half < HALVES; half++)
			sums[half] = _mm256_add_epi32(
				sums[half], word_products(LOAD(line + half * LANES), bits, sieve->query + i));
	}
	UNROLLED
	for (size_t half = 0; half < HALVES; half++)
	{
		__m256 values = _mm256_loadu_ps(group->squares + half * LANES) +
						sieve->weight * _mm256_cvtepi32_ps(sums[half]);

		_mm256_storeu_ps(scores + half * LANES, values);
		if (lengths != NULL)
		{
			__m256 length = _mm256_loadu_ps(lengths + half * LANES);

			values -= length * (length + sieve->slope);
		}
		values = _mm256_cmp_ps(values, _mm256_set1_ps(sieve->limit), _CMP_NGT_UQ);
		passed |= (uint32_t) _mm256_movemask_ps(values) << (half * LANES);
	}
	return passed;
}

/* The sums fill eight registers, so more vectors mean more passes over narrower strips. */
KERNEL static ALWAYS_INLINE void
multiply_some(const int16_t *block, const int16_t *vectors, size_t length, size_t count,
			  int32_t *sums)
{
	size_t strip = COMPONENT_BLOCK / LANES / count;

	for (size_t first = 0; first < COMPONENT_BLOCK / LANES; first += strip)
	{
		Sums totals[COMPONENT_BLOCK / LANES] = {0};

		for (size_t i = 0; i < length; i += 2)
		{
			const __m256i *pairs = (const __m256i *) (block + i * COMPONENT_BLOCK) + first;

			UNROLLED
			for (size_t j = 0; j < COMPONENT_BLOCK / LANES; j++)
				totals[j] += (Sums) _mm256_madd_epi16(
					LOAD(pairs + j % strip),
					_mm256_set1_epi32(pair_at(vectors + j / strip * length + i)));
		}
		UNROLLED
		for (size_t j = 0; j < COMPONENT_BLOCK / LANES; j++)
			((Sums *) (sums + j / strip * COMPONENT_BLOCK))[first + j % strip] = totals[j];
	}
}

#endif
