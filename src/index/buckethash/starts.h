/*
 * The places at which buckets start.  table_layout.c makes lookup tables from them, and tables.c
 * checks the tables by them.  They are shown one at a time, because an array of all would take
 * memory in proportion to the index.
 */
#ifndef PMACCEL_BUCKETHASH_STARTS_H
#define PMACCEL_BUCKETHASH_STARTS_H

#include "index/buckethash/tables.h"

typedef struct BhStart
{
	BhPlace place;
	BhLink bucket;
} BhStart;

/* Where to read the starts.  The reader holds the structure lock, or nobody is writing. */
typedef struct BhSource
{
	Pool *pool;
	BhCell cell;      /* the tables under it, or the list if it is the top cell and has none */
	BhPlace extra;    /* unless zero, its bucket is shown again as if it also started here */
	BhLink hint;      /* unless zero, a walk along the list may begin at this bucket */
	PoolMarks *marks; /* unless NULL, each table on the way is marked */
} BhSource;

typedef PoolStatus (*BhStartVisitor)(void *context, BhStart start);

/*
 * Shows the bucket that a range begins in, as if it started with the range, and then in order those
 * that start inside the range.
 */
extern PoolStatus bh_visit_starts(const BhSource *source, BhRange range, BhStartVisitor visit,
								  void *context);

/*
 * Writes new tables for the source's cell.  Even after a failure, *top leads to every table that
 * was allocated.
 */
extern PoolStatus bh_tables_lay_out(BhSource *source, BhLink *top);

#endif
