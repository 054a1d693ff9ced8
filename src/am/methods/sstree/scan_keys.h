/*
 * What the ORDER BY keys and conditions of an sstree scan ask of the structure.  scan.c reads them
 * after each rescan.
 */
#ifndef PMACCEL_SSTREE_SCAN_KEYS_H
#define PMACCEL_SSTREE_SCAN_KEYS_H

#include "access/relscan.h"

#include "am/pools/handle.h"
#include "index/sstree/sstree.h"

typedef struct QueryVector
{
	SstreeMetric metric;
	const void *coordinates;
	uint32 size;
} QueryVector;

typedef struct ScanKeys
{
	/* The ORDER BY keys, but for the NULL ones, which order nothing. */
	QueryVector *orders;
	int order_count;

	/*
	 * By the first order, or else from the centre of the first ball.  Without either, every entry
	 * ranks as NULL, and so comes in the table's order.
	 */
	SstreeScan search;
	bool needs_recheck; /* there is a ball that the search does not keep to */
	bool adds_nan;      /* after the search's last_rank, the entries at NaN are still to come */
} ScanKeys;

/* Allocates in the current memory context. */
extern void scan_keys_read(IndexScanDesc scan, IndexHandle *handle, ScanKeys *keys);

/* Call once the search has finished.  Returns true if it has made it go on. */
extern bool scan_keys_advance(ScanKeys *keys);

#endif
