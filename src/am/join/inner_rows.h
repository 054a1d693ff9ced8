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

/* After a row that the join has accepted: could another one be of use for the same outer row? */
static inline bool
inner_rows_wants_more(const InnerRows *rows, uint32 outer_row)
{
	const Window *window = &rows->window;

	if (window->wants_first_only)
		return false;
	return rows->next < window->count ? window->matches[rows->next].outer_row == outer_row
									  : outer_row >= window->complete_rows;
}

/*
 * For an index-only scan whose columns are not wanted.  From *outer_row on, passes over matches
 * that need neither the table nor a recheck, and returns how many joined rows they make.  Sets
 * *outer_row to the first that may have further ones.
 */
extern uint32 inner_rows_count_visible(InnerRows *rows, uint32 *outer_row);

#endif
