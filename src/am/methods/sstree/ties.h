/*
 * Orders one round of an sstree scan by all of its ORDER BY keys.  scan.c uses this when there is
 * more than one, because the structure searches by the first key alone.
 */
#ifndef PMACCEL_SSTREE_TIES_H
#define PMACCEL_SSTREE_TIES_H

#include "am/methods/sstree/scan_keys.h"

typedef struct TieBreaker TieBreaker;

/*
 * Call after a round has moved keys->search on from "from".  Reads the round's entries again, with
 * every entry that ties with its last, and moves keys->search past them all.  The result lives in
 * the current memory context.
 */
extern TieBreaker *ties_begin(IndexHandle *handle, Relation index, ScanKeys *keys,
							  const SstreeScan *from);

/*
 * Gives the next row, or returns false at the end.  Its rank is by the first key, or else
 * SSTREE_RANK_MISFIT if the row's length differs from that of any key.
 */
extern bool ties_next(TieBreaker *ties, SstreeNeighbor *next);

extern void ties_end(TieBreaker *ties);

#endif
