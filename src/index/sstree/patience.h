/*
 * Searches that may miss a neighbour.  Such a search takes the leaves nearest first, as any does,
 * and stops once it has scanned so many codes in a row without getting nearer.  That number is its
 * patience.  The builder calibrates it for each large tree, and nearest_first.c applies it.
 */
#ifndef PMACCEL_SSTREE_PATIENCE_H
#define PMACCEL_SSTREE_PATIENCE_H

#include "index/sstree/query.h"

/* How long a search has gone without getting nearer. */
typedef struct Drought
{
	double codes;
	uint32_t rung;    /* of a ladder: the first that "codes" has never reached */
	uint64_t scanned; /* these two are the search's counters when last seen */
	uint64_t gains;
} Drought;

extern Drought ss_drought_make(void);

/* Call after each node.  At each new rung, it has the search read what it has in the running. */
extern PoolStatus ss_drought_update(Drought *drought, Search *search);

/* The codes that this tree adds to a search's patience, or zero if the search must not stop early
 * in it.
 */
extern double ss_tree_patience(const Search *search, const Pack *pack);

/* Sets the patience of a tree that has been probed, if stopping early would save much there. */
extern PoolStatus ss_calibrate_tree(Probing *probing, Pack *pack);

#endif
