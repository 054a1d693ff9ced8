/*
 * Tests all the items of a node against a window, with no branch that depends on them.
 */
#include "index/fbrtree/geometry.h"

#ifdef __SSE2__
#include <immintrin.h>

/* Every x86-64 has these.  A lane is all ones where a comparison failed. */
typedef __m128d Faults;

#define NO_FAULTS _mm_setzero_pd()

static ALWAYS_INLINE Faults
note_excess(Faults faults, const double *small, const double *large, int count)
{
	int i = 0;

#pragma GCC unroll 2
	for (; i + 2 <= count; i += 2)
		faults = _mm_or_pd(faults, _mm_cmpnle_pd(_mm_loadu_pd(small + i), _mm_loadu_pd(large + i)));
	if (i < count)
		faults = _mm_or_pd(faults, _mm_cmpnle_pd(_mm_load_sd(small + i), _mm_load_sd(large + i)));
	return faults;
}

static ALWAYS_INLINE uint64_t
is_faultless(Faults faults)
{
	return _mm_movemask_pd(faults) == 0;
}

#else

typedef bool Faults;

#define NO_FAULTS false

static ALWAYS_INLINE Faults
note_excess(Faults faults, const double *small, const double *large, int count)
{
	for (int i = 0; i < count; i++)
		faults |= !(small[i] <= large[i]);
	return faults;
}

static ALWAYS_INLINE uint64_t
is_faultless(Faults faults)
{
	return !faults;
}

#endif

static ALWAYS_INLINE uint64_t
items_within(const double *items, int count, int length, const double *least, const double *most)
{
	uint64_t mask = 0;

	for (const double *item = items + count * (length + 1); item > items;)
	{
		item -= length + 1;
		mask = 2 * mask + is_faultless(note_excess(note_excess(NO_FAULTS, least, item, length),
												   item, most, length));
	}
	return mask;
}

uint64_t
fbr_items_within(const double *items, int count, int length, const double *least,
				 const double *most)
{
	if (length == 2)
		return items_within(items, count, 2, least, most);
	if (length == 4)
		return items_within(items, count, 4, least, most);
	if (length == 6)
		return items_within(items, count, 6, least, most);
	return items_within(items, count, length, least, most);
}

static ALWAYS_INLINE uint64_t
boxes_reaching(const double *items, int count, int dimensions, const double *reach)
{
	uint64_t mask = 0;

	for (const double *item = items + count * (2 * dimensions + 1); item > items;)
	{
		item -= 2 * dimensions + 1;
		mask =
			2 * mask + is_faultless(note_excess(note_excess(NO_FAULTS, item, reach, dimensions),
												reach + dimensions, item + dimensions, dimensions));
	}
	return mask;
}

#ifdef __SSE2__

/* Four boxes in the plane at a time.  With its highs negated, a box takes one comparison. */
__attribute__((target("avx"))) static uint64_t
boxes_reaching_avx(const double *items, int count, const double *reach)
{
	const int stride = 5;
	const __m256d signs = _mm256_setr_pd(0.0, 0.0, -0.0, -0.0);
	__m256d bounds = _mm256_xor_pd(_mm256_loadu_pd(reach), signs);
	int first = count - count % 4;
	uint64_t mask = boxes_reaching(items + first * stride, count % 4, 2, reach);

	while ((first -= 4) >= 0)
	{
		__m256d sides[4];
		__m256d pairs[2];

#pragma GCC unroll 4
		for (int i = 0; i < 4; i++)
			sides[i] =
				_mm256_cmp_pd(_mm256_xor_pd(_mm256_loadu_pd(items + (first + i) * stride), signs),
							  bounds, _CMP_LE_OQ);
#pragma GCC unroll 2
		for (int i = 0; i < 2; i++)
			pairs[i] = _mm256_and_pd(_mm256_unpacklo_pd(sides[2 * i], sides[2 * i + 1]),
									 _mm256_unpackhi_pd(sides[2 * i], sides[2 * i + 1]));
		mask = mask << 4 | (uint64_t) _mm256_movemask_pd(
							   _mm256_and_pd(_mm256_permute2f128_pd(pairs[0], pairs[1], 0x21),
											 _mm256_blend_pd(pairs[0], pairs[1], 0xc)));
	}
	return mask;
}

#endif

uint64_t
fbr_boxes_reaching(const double *items, int count, int dimensions, const double *reach)
{
#ifdef __SSE2__
	if (dimensions == 2 && __builtin_cpu_supports("avx"))
		return boxes_reaching_avx(items, count, reach);
#endif
	if (dimensions == 2)
		return boxes_reaching(items, count, 2, reach);
	if (dimensions == 3)
		return boxes_reaching(items, count, 3, reach);
	return boxes_reaching(items, count, dimensions, reach);
}
