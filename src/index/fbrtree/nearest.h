/*
 * One round of an ordered search: the first entries after a place.  Private to this folder.
 */
#ifndef PMACCEL_FBRTREE_NEAREST_H
#define PMACCEL_FBRTREE_NEAREST_H

#include "index/fbrtree/candidates.h"
#include "index/fbrtree/search.h"

typedef struct Round
{
	const FbrQuery *query;
	const WordSet *skipped; /* rows to leave out */
	Candidates *candidates;
	Array *frontier;         /* scratch */
	uint32_t frontier_limit; /* of nodes; beyond it the search goes depth first */
	uint32_t wanted;

	/*
	 * The candidates are all the entries after the floor and up to the ceiling.  That starts at
	 * PLACE_LAST, and falls once there are as many as wanted.
	 */
	Place floor;
	Place ceiling;

	/* If the round may cut ties, and has done so, it lacks some entries at the ceiling's distance.
	 */
	bool may_cut_ties;
	bool has_cut_ties;

	uint64_t examined; /* entries within the window that the round came upon */
} Round;

/* Adds the candidates that a tree has, and those among any items that were copied from lists. */
extern PoolStatus fbr_round_search(Round *round, const Tree *tree, const Listed *listed);

#endif
