/*
 * Brings the rows that a scan is about to return into the CPU's cache.
 */
#ifndef PMACCEL_HEAP_LOOKAHEAD_H
#define PMACCEL_HEAP_LOOKAHEAD_H

#include "am/pools/method.h"

/* Starts zeroed. */
typedef struct HeapLookahead
{
	const char *page; /* of the last row announced, if it is still to be asked for */
	RowId row;
	bool has_missed;
} HeapLookahead;

/* Announces the row after next, or else a lone row, whose first waits then overlap. */
extern void heap_look_ahead(HeapLookahead *lookahead, Relation heap, RowId row);

#define HEAP_LOOKAHEAD_GROUP 16

/* Announces up to that many rows that come next.  Their waits overlap each other. */
extern void heap_look_ahead_group(HeapLookahead *lookahead, Relation heap, const RowId *rows,
								  int count);

#endif
