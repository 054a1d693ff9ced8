/*
 * The matches that one round of a cursor has gathered.  Private to this folder.
 */
#ifndef PMACCEL_FBRTREE_CANDIDATES_H
#define PMACCEL_FBRTREE_CANDIDATES_H

#include "index/fbrtree/scratch.h"

/* An entry's place in the order of a search: the rank of its distance, above its row. */
typedef unsigned __int128 Place __attribute__((aligned(8))); /* as the host's memory is */

#define PLACE_LAST (~(Place) 0)

typedef struct Candidate
{
	RowId row;
	uint64_t rank;
	const double *key; /* good until the epoch ends */
} Candidate;

typedef struct Candidates
{
	Array array;
	uint32_t count;
} Candidates;

static inline Place
place_of(const Candidate *candidate)
{
	return (Place) candidate->rank << 64 | candidate->row;
}

/* Makes room for so many more, and gives the first candidate of all. */
static inline Candidate *
candidates_reserve(Candidates *candidates, const PoolHost *host, uint32_t more)
{
	return array_reserve(&candidates->array, host,
						 ((size_t) candidates->count + more) * sizeof(Candidate));
}

/* Keeps so many of the first by place, in no order, and gives the place of the last. */
extern Place fbr_candidates_keep(Candidates *candidates, uint32_t count);

/* Sorts by place, and drops repeats. */
extern void fbr_candidates_sort(Candidates *candidates);

#endif
