/*
 * The matches of one fbrtree scan, in batches that fit work_mem.  scan.c returns them to the
 * executor, or lets reorder.c put them in exact order first.
 */
#ifndef PMACCEL_FBRTREE_MATCHES_H
#define PMACCEL_FBRTREE_MATCHES_H

#include "am/methods/fbrtree/search.h"
#include "am/pools/handle.h"
#include "am/sort/word_sort.h"

typedef struct Matches
{
	IndexScanDesc scan;
	IndexHandle *handle;
	MemoryContext memory;
	MemoryContext search_memory; /* lasts until the next search starts */
	bool has_window;             /* the search's current window is still to be finished */
	FbrCursor *cursor;           /* made when first needed */

	FbrBatch batch;
	uint32 batch_sweeps; /* sweeps_finished() when the batch was known to be in the index */

	/* While this is set, batches come from it and not from the cursor. */
	WordSort *sorted;
	uint32 sorted_sweeps; /* sweeps_finished() when it was filled */
	FbrMatch *sorted_batch;
	double *sorted_keys;

	Search search;
} Matches;

/* "matches" must be zeroed.  All that it allocates goes in "memory". */
extern void matches_init(Matches *matches, IndexScanDesc scan, MemoryContext memory);

/* Reads the scan's keys into matches->search.  That is enough for a bitmap scan. */
extern void matches_start_search(Matches *matches);

/* Does the same, and goes back to before the first batch. */
extern void matches_start(Matches *matches);

/* Replaces the batch, perhaps by an empty one.  Returns false at the end.  Validates no TID. */
extern bool matches_next_batch(Matches *matches);

/* Is this match of the batch still in the index?  Also drops the later ones that are not. */
extern bool matches_recheck(Matches *matches, uint32 position);

/* Deletes any temporary file.  Call it before "memory" is deleted. */
extern void matches_end(Matches *matches);

#endif
