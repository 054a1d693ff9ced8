/*
 * The floating-point loops are written once, on the compiler's generic vectors, and compiled for
 * each instruction set.  The order of their operations is thus the same everywhere.
 */
#include "index/sstree/kernels.h"

#include <math.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define WIDTH 4

typedef double Doubles __attribute__((vector_size(WIDTH * sizeof(double)), aligned(8), may_alias));

/* Macros, because a function that returned a vector would depend on the instruction set. */
#define WIDEN(floats) ((Doubles){(floats)[0], (floats)[1], (floats)[2], (floats)[3]})
#define SQUARE(x) ((x) * (x))

/* No square of a difference of floats overflows or underflows a double. */
static ALWAYS_INLINE double
float_distance(const float *a, const float *b, uint32_t dimensions)
{
	Doubles low = {0};
	Doubles high = {0};
	size_t i = 0;
	double sum;

	for (; i + WIDTH + WIDTH <= dimensions; i += WIDTH + WIDTH)
	{
		low += SQUARE(WIDEN(a + i) - WIDEN(b + i));
		high += SQUARE(WIDEN(a + i + WIDTH) - WIDEN(b + i + WIDTH));
	}
	low += high;
	sum = (low[0] + low[1]) + (low[2] + low[3]);
	for (; i < dimensions; i++)
		sum += SQUARE((double) a[i] - (double) b[i]);
	return sqrt(sum);
}

/* Each product is exact. */
static ALWAYS_INLINE double
float_product(const float *a, const float *b, uint32_t dimensions)
{
	Doubles low = {0};
	Doubles high = {0};
	size_t i = 0;
	double sum;

	for (; i + WIDTH + WIDTH <= dimensions; i += WIDTH + WIDTH)
	{
		low += WIDEN(a + i) * WIDEN(b + i);
		high += WIDEN(a + i + WIDTH) * WIDEN(b + i + WIDTH);
	}
	low += high;
	sum = (low[0] + low[1]) + (low[2] + low[3]);
	for (; i < dimensions; i++)
		sum += (double) a[i] * (double) b[i];
	return sum;
}

static ALWAYS_INLINE void
widen(const float *vector, uint32_t dimensions, double *wide)
{
	size_t i = 0;

	for (; i + WIDTH <= dimensions; i += WIDTH)
		*(Doubles *) (wide + i) = WIDEN(vector + i);
	for (; i < dimensions; i++)
		wide[i] = vector[i];
}

static ALWAYS_INLINE void
centre_squares(const double *centres, uint32_t groups, const double *vector, uint32_t dimensions,
			   double *squares)
{
	const Doubles *next = (const Doubles *) centres;
	Doubles *result = (Doubles *) squares;

	for (uint32_t group = 0; group < groups; group++)
	{
		Doubles even_low = {0};
		Doubles even_high = {0};
		Doubles odd_low = {0};
		Doubles odd_high = {0};

		for (uint32_t i = 0; i < dimensions; i += 2, next += 4)
		{
			even_low += SQUARE(next[0] - vector[i]);
			even_high += SQUARE(next[1] - vector[i]);
			odd_low += SQUARE(next[2] - vector[i + 1]);
			odd_high += SQUARE(next[3] - vector[i + 1]);
		}
		*result++ = even_low + odd_low;
		*result++ = even_high + odd_high;
	}
}

static const CodeGroup *
next_group(const CodeGroup *group, uint32_t dimensions)
{
	return (const CodeGroup *) ((const char *) group + code_group_size(dimensions));
}

/* Unsigned, so that a damaged square wraps as it does in a vector register. */
static uint32_t
portable_scan_codes(const CodeGroup *first, uint32_t groups, const int16_t *query,
					uint32_t dimensions, int32_t limit, CodeHit *hits)
{
	const CodeGroup *group = first;
	uint32_t count = 0;

	for (uint32_t base = 0; base < groups * LANES; base += LANES)
	{
		const int8_t *codes = group->codes;
		int32_t products[LANES] = {0};

		for (uint32_t i = 0; i < dimensions; i += 2, codes += code_slot(0, 2))
			for (size_t lane = 0; lane < LANES; lane++)
				products[lane] += codes[2 * lane] * query[i] + codes[2 * lane + 1] * query[i + 1];
		for (uint32_t lane = 0; lane < LANES; lane++)
		{
			int32_t score =
				(int32_t) ((uint32_t) group->squares[lane] - 2 * (uint32_t) products[lane]);

			if (score <= limit)
				hits[count++] = (CodeHit){base + lane, score};
		}
		group = next_group(group, dimensions);
	}
	return count;
}

static const Kernels portable_kernels = {float_distance, float_product, widen, centre_squares,
										 portable_scan_codes};

const Kernels *ss_kernels = &portable_kernels;

#if defined(__x86_64__)

#define AVX2 __attribute__((target("avx2")))

/* The hardware's prefetcher stops at the end of each memory page. */
#define PREFETCH_DISTANCE 1024

AVX2 static double
avx2_float_distance(const float *a, const float *b, uint32_t dimensions)
{
	return float_distance(a, b, dimensions);
}

AVX2 static double
avx2_float_product(const float *a, const float *b, uint32_t dimensions)
{
	return float_product(a, b, dimensions);
}

AVX2 static void
avx2_widen(const float *vector, uint32_t dimensions, double *wide)
{
	widen(vector, dimensions, wide);
}

AVX2 static void
avx2_centre_squares(const double *centres, uint32_t groups, const double *vector,
					uint32_t dimensions, double *squares)
{
	centre_squares(centres, groups, vector, dimensions, squares);
}

/* What one pair of coordinates adds to the inner product in each lane. */
AVX2 static ALWAYS_INLINE __m256i
avx2_pair_products(const int8_t *codes, const int16_t *query, size_t coordinate)
{
	const __m128i *pairs = (const __m128i *) (codes + coordinate * LANES);
	int32_t query_pair;

	memcpy(&query_pair, query + coordinate, sizeof(query_pair));
	return _mm256_madd_epi16(_mm256_cvtepi8_epi16(_mm_loadu_si128(pairs)),
							 _mm256_set1_epi32(query_pair));
}

AVX2 static ALWAYS_INLINE __m256i
avx2_scores(const CodeGroup *group, const int16_t *query, uint32_t dimensions)
{
	const int8_t *codes = group->codes;
	__m256i sum = _mm256_setzero_si256();
	size_t i = 0;

	/* A cache line at a time. */
	for (; i + 8 <= dimensions; i += 8)
	{
		__m256i front = _mm256_add_epi32(avx2_pair_products(codes, query, i),
										 avx2_pair_products(codes, query, i + 2));
		__m256i back = _mm256_add_epi32(avx2_pair_products(codes, query, i + 4),
										avx2_pair_products(codes, query, i + 6));

		__builtin_prefetch(codes + i * LANES + PREFETCH_DISTANCE);
		sum = _mm256_add_epi32(sum, _mm256_add_epi32(front, back));
	}
	for (; i < dimensions; i += 2)
		sum = _mm256_add_epi32(sum, avx2_pair_products(codes, query, i));
	return _mm256_sub_epi32(_mm256_loadu_si256((const __m256i *) group->squares),
							_mm256_add_epi32(sum, sum));
}

AVX2 static uint32_t
avx2_scan_codes(const CodeGroup *first, uint32_t groups, const int16_t *query, uint32_t dimensions,
				int32_t limit, CodeHit *hits)
{
	const CodeGroup *group = first;
	__m256i limits = _mm256_set1_epi32(limit);
	uint32_t count = 0;

	for (uint32_t base = 0; base < groups * LANES; base += LANES)
	{
		__m256i scores = avx2_scores(group, query, dimensions);
		int beyond = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(scores, limits)));
		int32_t lanes[LANES];

		_mm256_storeu_si256((__m256i *) lanes, scores);
		for (uint32_t within = (uint8_t) ~beyond; within != 0; within &= within - 1)
		{
			uint32_t lane = (uint32_t) __builtin_ctz(within);

			hits[count++] = (CodeHit){base + lane, lanes[lane]};
		}
		group = next_group(group, dimensions);
	}
	return count;
}

static const Kernels avx2_kernels = {avx2_float_distance, avx2_float_product, avx2_widen,
									 avx2_centre_squares, avx2_scan_codes};

#endif

void
sstree_allow_simd(bool allow)
{
	ss_kernels = &portable_kernels;
#if defined(__x86_64__)
	if (allow && __builtin_cpu_supports("avx2"))
		ss_kernels = &avx2_kernels;
#endif
}

double
sstree_float_distance(const void *a, const void *b, uint32_t dimensions)
{
	return ss_kernels->float_distance(a, b, dimensions);
}

double
sstree_float_cosine_distance(const void *a, const void *b, uint32_t dimensions)
{
	double squares =
		ss_kernels->float_product(a, a, dimensions) * ss_kernels->float_product(b, b, dimensions);
	double cosine = ss_kernels->float_product(a, b, dimensions) / sqrt(squares);

	if (isnan(cosine))
		return NAN;
	return 1 - (cosine > 1 ? 1 : cosine < -1 ? -1 : cosine);
}

double
sstree_float_negative_product(const void *a, const void *b, uint32_t dimensions)
{
	return 0 - ss_kernels->float_product(a, b, dimensions);
}
