/*
 * Finds the index entries that match a batch of outer rows, for inner_rows.c.
 *
 * First all the batch's keys are looked up together, by the method's LookupOps.  That settles most
 * rows.  For each of the others we run an ordinary scan, through the scan driver.  The entries go
 * into a window, in the order of the outer rows, so that the caller can see which rows of the table
 * it will need next.  A scan with many entries stays open from one window to the next.
 */
#ifndef PMACCEL_WINDOW_H
#define PMACCEL_WINDOW_H

#include "am/join/outer_rows.h"
#include "am/join/read_ahead.h"
#include "am/methods/lookup_ops.h"
#include "am/scan.h"

/* One page of the visibility map is kept pinned for each of so many stretches of the table. */
#define MAP_PINS 8

typedef struct MapPin
{
	Buffer buffer;
	BlockNumber number; /* of the page in the map; InvalidBlockNumber if none is pinned */
	const volatile uint8 *bits;
} MapPin;

typedef struct Match
{
	IndexEntry entry;
	IndexTuple tuple; /* if ScanOps.accept had to make it */
	Buffer buffer;    /* for the caller */
	uint16 outer_row;
	bool needs_recheck;
	bool is_visible; /* an index-only scan need not look in the table */
} Match;

typedef struct Window
{
	IndexScanDesc scan;
	const LookupOps *ops;
	const OuterRows *outer;
	ScanKey keys;          /* those that outer_rows_set_keys() changes */
	bool wants_first_only; /* the join often needs just one match for a row */
	bool has_restarted;
	MapPin map_pins[MAP_PINS];

	/* From before any entry was read for the present batch. */
	uint32 sweeps;
	ReplayGuard guard;

	/* For each outer row. */
	bool flag;
	uint8 aims[MOST_BATCH_ROWS];
	uint64 words[MOST_BATCH_ROWS];
	Lookup lookups[MOST_BATCH_ROWS];

	MemoryContext memory;
	Match *matches;
	uint32 count;
	uint32 room;
	uint32 complete_rows; /* no outer row before this one has entries beyond the window */
	bool scan_is_open;    /* on that row */
} Window;

/* The scan is the caller's to begin and end. */
extern void window_init(Window *window, IndexScanDesc scan, const OuterRows *outer, ScanKey keys,
						bool wants_first_only);
extern void window_end(Window *window);

/* For a new batch of outer rows.  It leaves the window empty. */
extern void window_look_up(Window *window);

/* Refills the window, from an outer row that is not before complete_rows. */
extern void window_fill(Window *window, uint32 outer_row);

/* For a match whose row is dead to everyone. */
extern void window_note_dead(Window *window, const Match *match);

#endif
