/*
 * The bounds by which an ordered search prunes.  Private to this folder.
 *
 * A measure is cheap, and grows with distance: for the Euclidean order it is the square.  The
 * caller's distance() alone decides the order of what is not pruned.
 */
#ifndef PMACCEL_FBRTREE_MEASURE_H
#define PMACCEL_FBRTREE_MEASURE_H

#include "index/fbrtree/geometry.h"

/* The measures between which a round's entries lie. */
typedef struct Band
{
	const FbrQuery *query;
	int dimensions;
	bool prunes; /* or else every measure is zero, and within the band */
	double inner;
	double outer;
} Band;

/* A band with no bounds yet. */
extern Band fbr_band_of(const FbrQuery *query, const Tree *tree);

/* These leave out only what is surely nearer, or surely further, than a distance. */
extern void fbr_band_begin_at(Band *band, double distance);
extern void fbr_band_end_at(Band *band, double distance);

/*
 * Of some among 64 items of "length" doubles, gives those that may reach into the band, and the
 * measure of each one's nearest point.  All items up to the last of them must be readable.
 */
extern uint64_t fbr_band_slots(const Band *band, const double *items, int length, uint64_t slots,
							   double *measures);

#endif
