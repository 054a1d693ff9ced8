/*
 * Tests all the items of a node against a window, with no branch that depends on them.
 */
#include "index/fbrtree/geometry.h"

#ifdef __SSE2__
#include <emmintrin.h>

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

uint64_t
fbr_boxes_reaching(const double *items, int count, int dimensions, const double *reach)
{
	if (dimensions == 2)
		return boxes_reaching(items, count, 2, reach);
	return boxes_reaching(items, count, dimensions, reach);
}
