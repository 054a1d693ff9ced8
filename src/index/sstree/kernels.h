/*
 * The inner loops, each for AVX-512, for AVX2 and for any CPU.  All versions give the same bits.
 */
#ifndef PMACCEL_SSTREE_KERNELS_H
#define PMACCEL_SSTREE_KERNELS_H

#include "index/sstree/layout.h"

/* Adding this rounds a double to an integer, and leaves that in the low bits. */
#define INTEGER_ROUNDER 0x1.8p52

/* So many vectors share one pass over a matrix. */
#define MULTIPLIED_TOGETHER 4

/* Rows of floats that deflate() takes are padded to a multiple of this. */
#define ROW_STEP 16

/*
 * What a scan of codes lets through.  A code a scores |a|^2 + weight (a . query), and passes unless
 * that, less its bend, exceeds the limit.
 */
typedef struct Sieve
{
	const int16_t *query;
	float weight;
	float limit;
	float slope;
	const float *lengths; /* NULL if nothing bends */
} Sieve;

static inline float
sieve_bend(const Sieve *sieve, uint32_t position)
{
	if (sieve->lengths == NULL)
		return 0;
	return sieve->lengths[position] * (sieve->lengths[position] + sieve->slope);
}

typedef struct Hits
{
	uint32_t positions[MAX_LEAF_COUNT];
	float scores[MAX_LEAF_COUNT];
} Hits;

/* scan_gaps() takes a query in these fractions of a step, so that a fine code's still fit 15 bits.
 */
#define GAP_FRACTION_BITS 7
#define GAP_FRACTIONS (1 << GAP_FRACTION_BITS)

typedef struct GapHits
{
	uint32_t positions[MAX_LEAF_COUNT];
	int32_t sums[MAX_LEAF_COUNT];
} GapHits;

/* Of the places in two vectors of bits. */
typedef struct BitCounts
{
	uint32_t both;
	uint32_t either;
} BitCounts;

/* One stage of a query of length 1. */
typedef struct QueryStage
{
	int16_t codes[sizeof(Detail)]; /* zeros past the components */
	double unit;
	double allowance; /* for all rounding, in a detail's steps */
	double rest;
} QueryStage;

/* A vector whose point is near enough, and whose details are still to be read. */
typedef struct Suspect
{
	const Detail *detail; /* the next */
	double need; /* out of reach unless what is unread adds this to its product with the query */
	uint16_t stride; /* from one of its details to the next */
	uint16_t position;
	uint32_t visit;
} Suspect;

typedef struct Kernels
{
	/* Sums in double precision. */
	double (*square_distance)(const float *a, const float *b, uint32_t dimensions);
	double (*product)(const float *a, const float *b, uint32_t dimensions);

	void (*widen)(const float *vector, uint32_t dimensions, double *wide);

	/* These two take a wide_length().  The first gives the squared length of its result. */
	double (*shift)(const double *point, double factor, const double *origin, double scale,
					size_t length, double *shifted);
	void (*narrow)(const double *wide, double factor, size_t length, int16_t *rounded);

	/* The squared distances from a point to whole groups of centres, or its products with them. */
	void (*centre_squares)(const double *centres, uint32_t groups, const double *point,
						   uint32_t width, double *results);
	void (*centre_products)(const double *centres, uint32_t groups, const double *point,
							uint32_t width, double *results);

	/* Lists the lanes that pass, unused ones too, from one group up to another, and counts them. */
	uint32_t (*scan_codes)(const LeafArrays *leaf, uint32_t from, uint32_t to, const Sieve *sieve,
						   Hits *hits);

	/* Reads one detail of each suspect, keeps those that may still be in reach, and counts them. */
	uint32_t (*refine)(Suspect *suspects, uint32_t count, const QueryStage *stage, bool is_last);

	/* Multiplies one block of a matrix by vectors of a wide_length(), end to end.  Sums wrap. */
	void (*multiply)(const int16_t *block, const int16_t *vectors, size_t length, size_t count,
					 int32_t *sums);

	/* Takes from a row what it shares with another, of length 1. */
	void (*deflate)(float *row, const float *other, size_t length);

	/* As scan_codes(), by the sum of the absolute differences from a query that is biased too. */
	uint32_t (*scan_gaps)(const LeafArrays *leaf, uint32_t from, uint32_t to, const int16_t *query,
						  int32_t limit, GapHits *hits);

	BitCounts (*count_bits)(const uint8_t *a, const uint8_t *b, size_t bytes);
} Kernels;

extern const Kernels *ss_kernels;

extern const Kernels ss_portable_kernels;
extern const Kernels ss_avx2_kernels;
extern const Kernels ss_avx512_kernels;

#endif
