/*
 * Measures of boxes, and the margins of error that make pruning by them safe.
 */
#include "index/fbrtree/measure.h"

#include <float.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Twice what the interface allows distance(), and so far more than the measures' own rounding. */
#define RELATIVE_SLACK 2e-9

/* Squares of distances between these neither overflow nor lose precision. */
#define TINY_DISTANCE 1e-150
#define HUGE_DISTANCE 1e150

static bool
is_by_coordinate(FbrOrder order)
{
	return order == FBR_ASCENDING || order == FBR_DESCENDING;
}

Band
fbr_band_of(const FbrQuery *query, const Tree *tree)
{
	bool prunes = tree->kind != TREE_UNBOUNDED &&
				  (is_by_coordinate(query->order) || all_finite(query->target, tree->inner.length));

	return (Band){query, tree->dimensions, prunes, -INFINITY, INFINITY};
}

static double
measure_of(const Band *band, double distance)
{
	return band->query->order == FBR_EUCLIDEAN ? distance * distance : distance;
}

/* NaN lies past every number. */
void
fbr_band_begin_at(Band *band, double distance)
{
	double least = (lesser(distance, HUGE_DISTANCE) - band->query->slack) * (1 - RELATIVE_SLACK);

	if (is_by_coordinate(band->query->order))
		band->inner = lesser(distance, INFINITY);
	else if (least > TINY_DISTANCE)
		band->inner = measure_of(band, least);
}

void
fbr_band_end_at(Band *band, double distance)
{
	double most =
		(greater(distance, 0) + band->query->slack + TINY_DISTANCE) * (1 + RELATIVE_SLACK);

	if (!band->prunes || isnan(distance))
		return;
	if (is_by_coordinate(band->query->order))
		band->outer = distance;
	else if (most < HUGE_DISTANCE)
		band->outer = measure_of(band, most);
}

/* The measure of the nearest point of a box, or of the furthest. */
static ALWAYS_INLINE double
measure_box(const Band *band, FbrOrder order, const double *low, int length, bool furthest)
{
	const FbrQuery *query = band->query;
	int dimensions = band->dimensions;
	const double *high = key_high(low, length, dimensions);
	const double *target_high = query->target + dimensions;
	double measure = 0;
	double pad = 0;

	if (order == FBR_ASCENDING)
		return furthest ? high[query->axis] : low[query->axis];
	if (order == FBR_DESCENDING)
		return furthest ? -low[query->axis] : -high[query->axis];
	if (high != low && query->extent_slack > 0)
		pad = lesser(query->extent_slack * box_margin(low, dimensions), DBL_MAX);
	for (int axis = 0; axis < dimensions; axis++)
	{
		double gap =
			furthest
				? greater(high[axis] - query->target[axis], target_high[axis] - low[axis]) + pad
				: greater(greater(low[axis] - target_high[axis], query->target[axis] - high[axis]),
						  pad) -
					  pad;

		if (order == FBR_CHEBYSHEV)
			measure = greater(gap, measure);
		else
			measure += order == FBR_EUCLIDEAN ? gap * gap : gap;
	}
	return measure;
}

static ALWAYS_INLINE uint64_t
measure_each(const Band *band, FbrOrder order, const double *items, int length, uint64_t slots,
			 double *measures)
{
	uint64_t near = 0;

	FOR_EACH_SLOT(slot, slots)
	{
		measures[slot] = measure_box(band, order, items + slot * (length + 1), length, false);
		near |= (uint64_t) (measures[slot] <= band->outer) << slot;
	}
	return near;
}

#ifdef __SSE2__

/* measure_box() for the Euclidean plane, where a corner is one vector, and with no branch. */
static ALWAYS_INLINE uint64_t
measure_in_plane(const Band *band, const double *items, int length, bool pads, uint64_t slots,
				 double *measures)
{
	__m128d target_low = _mm_loadu_pd(band->query->target);
	__m128d target_high = _mm_loadu_pd(band->query->target + 2);
	__m128d extent_slack = _mm_set1_pd(band->query->extent_slack);
	__m128d outer = _mm_set1_pd(band->outer);
	uint64_t near = 0;

	for (int slot = 63 - __builtin_clzll(slots); slot >= 0; slot--)
	{
		__m128d low = _mm_loadu_pd(items + slot * (length + 1));
		__m128d high = _mm_loadu_pd(items + slot * (length + 1) + length - 2);
		__m128d gap = _mm_max_pd(low - target_high, target_low - high);

		if (pads)
			gap -= extent_slack * (high - low + _mm_shuffle_pd(high - low, high - low, 1));
		gap = _mm_max_pd(gap, _mm_setzero_pd());
		gap *= gap;
		gap += _mm_shuffle_pd(gap, gap, 1);
		_mm_store_sd(&measures[slot], gap);
		near = 2 * near + (uint64_t) _mm_ucomige_sd(outer, gap);
	}
	return near & slots;
}

#endif

static uint64_t
slots_within_outer(const Band *band, const double *items, int length, uint64_t slots,
				   double *measures)
{
	if (band->query->order != FBR_EUCLIDEAN)
		return measure_each(band, band->query->order, items, length, slots, measures);
#ifdef __SSE2__
	if (band->dimensions == 2 && length == 2)
		return measure_in_plane(band, items, 2, false, slots, measures);
	if (band->dimensions == 2)
		return band->query->extent_slack > 0
				   ? measure_in_plane(band, items, 4, true, slots, measures)
				   : measure_in_plane(band, items, 4, false, slots, measures);
#endif
	return measure_each(band, FBR_EUCLIDEAN, items, length, slots, measures);
}

uint64_t
fbr_band_slots(const Band *band, const double *items, int length, uint64_t slots, double *measures)
{
	if (!band->prunes || slots == 0)
	{
		FOR_EACH_SLOT(slot, slots)
			measures[slot] = 0;
		return slots;
	}
	slots = slots_within_outer(band, items, length, slots, measures);
	FOR_EACH_SLOT(slot, band->inner > -INFINITY ? slots : 0)
		if (measure_box(band, band->query->order, items + slot * (length + 1), length, true) <
			band->inner)
			slots &= ~slot_bit(slot);
	return slots;
}
