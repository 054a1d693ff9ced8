/*
 * The inner loops, each for AVX2 and for any CPU.  Both versions give the same bits.
 */
#ifndef PMACCEL_SSTREE_KERNELS_H
#define PMACCEL_SSTREE_KERNELS_H

#include "index/sstree/layout.h"

/* The score of a code a for a query's code b is |a - b|^2 - |b|^2, exactly. */
typedef struct CodeHit
{
	uint32_t position;
	int32_t score;
} CodeHit;

typedef struct Kernels
{
	double (*float_distance)(const float *a, const float *b, uint32_t dimensions);
	double (*float_product)(const float *a, const float *b, uint32_t dimensions);

	void (*widen)(const float *vector, uint32_t dimensions, double *wide);

	/* The squared distances from a padded vector to whole groups of centres. */
	void (*centre_squares)(const double *centres, uint32_t groups, const double *vector,
						   uint32_t dimensions, double *squares);

	/* Lists the lanes, unused ones too, whose score is within the limit, and counts them. */
	uint32_t (*scan_codes)(const CodeGroup *first, uint32_t groups, const int16_t *query,
						   uint32_t dimensions, int32_t limit, CodeHit *hits);
} Kernels;

extern const Kernels *ss_kernels;

#endif
