/*
 * Divides vectors into the children of one node.
 */
#ifndef PMACCEL_SSTREE_KMEANS_H
#define PMACCEL_SSTREE_KMEANS_H

#include "index/sstree/geometry.h"

typedef const StoredRecord *Member;

/* Members lie scattered in memory, so ask for them this far ahead. */
#define PREFETCH_MEMBERS 4
#define PREFETCH_MEMBER_BYTES 320

static ALWAYS_INLINE void
prefetch_member(Member member)
{
	for (size_t at = 0; at < PREFETCH_MEMBER_BYTES; at += CACHE_LINE)
		__builtin_prefetch((const char *) member + at);
}

/* Working memory, for one division at a time. */
typedef struct Clusterer
{
	const PoolHost *host;
	const SstreeShape *shape;
	uint32_t dimensions;
	uint64_t random;
	double *wide;    /* one vector */
	double *sums;    /* one vector for each part */
	double *centres; /* of the last division, as an inner node holds them */
	uint8_t *labels; /* each member's part in the last division */
	Member *spare;
} Clusterer;

/* What the working memory takes for each member. */
#define CLUSTERER_BYTES_PER_MEMBER (sizeof(Member) + 1)

/* What it takes besides. */
static inline size_t
clusterer_bytes(uint32_t dimensions)
{
	return (2 * FANOUT + 1) * wide_length(dimensions) * sizeof(double);
}

/* Some parts may be empty. */
typedef struct Division
{
	uint32_t parts;
	uint32_t counts[FANOUT];
	double radii[FANOUT]; /* these four are as in an inner node */
	double spreads[FANOUT];
	double longest[FANOUT];
	double centre_lengths[FANOUT];
} Division;

extern void ss_clusterer_begin(Clusterer *clusterer, const PoolHost *host, const SstreeShape *shape,
							   uint32_t dimensions, uint32_t most_members);
extern void ss_clusterer_end(Clusterer *clusterer);

/* Lloyd's algorithm on a sample, seeded by k-means++; then each member joins its nearest centre. */
extern Division ss_divide_by_kmeans(Clusterer *clusterer, const Member *members, uint32_t count,
									uint32_t parts);

/* For members that k-means cannot tell apart.  Give at least as many members as parts. */
extern Division ss_divide_evenly(Clusterer *clusterer, const Member *members, uint32_t count,
								 uint32_t parts);

/* Puts the members in the order of their parts in the last division. */
extern void ss_division_apply(Clusterer *clusterer, const Division *division, Member *members,
							  uint32_t count);

#endif
