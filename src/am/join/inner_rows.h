/*
 * Returns the inner rows of a Batched Index Join, for node.c.  It does the work of the loop's Index
 * Scan or Index Only Scan, with that node's own slots, conditions, projection and counters.
 */
#ifndef PMACCEL_INNER_ROWS_H
#define PMACCEL_INNER_ROWS_H

#include "am/heap/heap_fetcher.h"
#include "am/join/window.h"

/* What the two kinds of scan node have in common. */
typedef struct InnerScan
{
	ScanState *node;
	bool is_index_only;
	Relation index;
	ScanKey keys;
	int key_count;
	const IndexRuntimeKeyInfo *runtime_keys;
	int runtime_key_count;
	ExprState *recheck;
	TupleTableSlot *heap_slot;
} InnerScan;

typedef struct InnerRows
{
	InnerScan stock;
	bool wants_columns; /* of an index-only scan's tuples */
	HeapFetcher fetcher;

	/* Positions in the window: the next match, and the next to ask for a page and a tuple of. */
	uint32 next;
	uint32 next_page;
	uint32 next_tuple;
	Window window;
} InnerRows;

/* Returns false if we cannot stand in for the node. */
extern bool inner_scan_describe(PlanState *node, InnerScan *scan);

extern InnerRows *inner_rows_begin(const InnerScan *stock, const NestLoopState *loop,
								   const OuterRows *outer);
extern void inner_rows_end(InnerRows *rows);

/* Call when the outer rows are a new batch. */
extern void inner_rows_look_up(InnerRows *rows);

/*
 * The next row that the scan would return for an outer row, or NULL.  The outer rows must come in
 * order, and the loop's parameters must be set.
 */
extern TupleTableSlot *inner_rows_next(InnerRows *rows, uint32 outer_row);

#endif
