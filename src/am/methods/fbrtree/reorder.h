/*
 * Puts the matches of an ordered fbrtree scan in the order of their true distances.  scan.c uses
 * this for the types whose keys give only a lower bound: polygon, circle, cube and PostGIS's.
 */
#ifndef PMACCEL_FBRTREE_REORDER_H
#define PMACCEL_FBRTREE_REORDER_H

#include "am/methods/fbrtree/matches.h"

typedef struct Reorder Reorder;

/* The result lives in the current memory context, and serves every rescan. */
extern Reorder *reorder_begin(Matches *matches);

/* Call after each matches_start(). */
extern void reorder_start(Reorder *reorder);

/* Returns false at the end.  The executor must still recheck the conditions on the row. */
extern bool reorder_next(Reorder *reorder, RowId *row);

/* Releases the buffer pin and any temporary file. */
extern void reorder_end(Reorder *reorder);

#endif
