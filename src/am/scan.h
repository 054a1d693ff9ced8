/*
 * The scan driver: PostgreSQL's scan callbacks, for every method.  routine.c installs them, and
 * each method describes its part in a ScanOps.
 *
 * A scan works on batches.  The method searches its structure within an epoch, copies some matching
 * entries to private memory, and remembers by key where to go on.  Between two calls from the
 * executor a scan therefore has no lock, epoch or pointer into the pool, and splits, VACUUM and
 * even a rebuild can pass an open cursor by.  The driver hands the batch's rows to the executor or
 * to a bitmap, and does what is the same for all methods: it validates each TID, keeps VACUUM from
 * overtaking the scan (scan_hold.h, and replay_guard.h on a standby), and raises "snapshot too old"
 * (old_snapshot.h).  It also has entries dropped whose rows turn out to be dead (dead_entries.h).
 */
#ifndef PMACCEL_SCAN_H
#define PMACCEL_SCAN_H

#include "access/relscan.h"
#include "pgstat.h"

#include "am/dead_entries.h"
#include "am/heap/heap_lookahead.h"
#include "am/pools/handle.h"
#include "am/replay_guard.h"
#include "common/compat.h"

/*
 * Says where the TIDs are in the method's copies of its entries, so that the driver need not copy
 * them again.  Each copy has a uint64 that holds the RowId.
 */
typedef struct ScanBatch
{
	const uint64 *first_row; /* that word, in the first entry */
	uint64 row_mask;         /* by default the low ROW_BITS; the method may keep flags above */
	uint32 stride;           /* bytes from one entry to the next */
	uint32 count;

	/*
	 * sweeps_finished() from before the entries were last seen in the index.  The driver sets it
	 * before each next_batch(), which changes it only if it hands out entries copied earlier.
	 */
	uint32 sweeps;

	bool is_prefetched; /* the method has already asked for the heap pages */
	bool has_one_tuple; /* the method has set xs_itup, which holds for all these entries */
	bool needs_accept;  /* ScanOps.accept must see these entries even if no tuple is wanted */
	bool needs_recheck; /* the executor must test the scan's conditions on these rows */
	bool is_last;       /* in the present direction */
} ScanBatch;

/* The driver's state.  It is the first member of the method's, to which scan->opaque points. */
typedef struct ScanDriver
{
	const struct ScanOps *ops;
	IndexHandle *handle;
	ScanBatch batch;    /* filled by the method; all else is the driver's to change */
	uint32 taken;       /* entries of the batch; the last one taken is the scan's position */
	uint32 quick_count; /* the batch's count, if it has one tuple and needs only holds; else zero */
	uint64 batch_number;
	bool backward;
	bool is_verified;
	RowId prior_row; /* kept only under old_snapshot_threshold */
	HeapLookahead lookahead;
	ReplayGuard guard;
	DeadEntries *dead; /* made when first needed */
	TIDBitmap *bitmap;
	int64 bitmap_rows;
} ScanDriver;

/* A method's part of a scan.  The driver calls all of these outside any epoch. */
typedef struct ScanOps
{
	/* The driver allocates the method's state, initializes only the ScanDriver, and frees it. */
	size_t state_size;
	void (*begin)(IndexScanDesc scan);
	void (*end)(IndexScanDesc scan);

	/* Starts over, with the keys that are now in scan->keyData and scan->orderByData. */
	void (*restart)(IndexScanDesc scan);

	/*
	 * Copies the next entries, and describes them in ScanDriver.batch, which it finds empty.  It
	 * may leave the batch empty without ending the scan; the driver then checks for interrupts and
	 * asks again.  It calls count_index_search() once for each key range that it begins.
	 */
	void (*next_batch)(IndexScanDesc scan);

	/*
	 * Prepares an entry of the batch for amgettuple: sets xs_itup if that is wanted, and may change
	 * xs_recheck from what the batch says.  Returns false to skip the entry.  It may run user code.
	 * The driver calls it only in an index-only scan without has_one_tuple, or if the batch has
	 * needs_accept.
	 */
	bool (*accept)(IndexScanDesc scan, uint32 position);

	/* Describes an entry of the batch for IndexOps.drop().  Returns false if it cannot. */
	bool (*locate)(IndexScanDesc scan, uint32 position, IndexEntry *entry);

	/*
	 * Is an entry of the batch still in the index, after a sweep?  A method without ammarkpos may
	 * check the later entries too, drop those that are gone, and update the batch's count and
	 * sweeps.
	 *
	 * NULL if accept() lets an index-only scan have only rows that its snapshot sees, and no other
	 * snapshot than an MVCC one is possible.  Such a method's scans need no hold.
	 */
	bool (*is_still_there)(IndexScanDesc scan, uint32 position);

	/*
	 * For a method with amcanbackward: the direction is about to change, so make the next batch
	 * begin beside the last entry taken, or at an end of the scan if none has been taken.
	 */
	void (*turn)(IndexScanDesc scan);

	/*
	 * Optional, for a structure in which one pass is cheaper than batches: gives all matches to
	 * scan_add_to_bitmap().  Without it, a bitmap gets every entry of every batch.
	 */
	void (*fill_bitmap)(IndexScanDesc scan);
} ScanOps;

/* Sets the scan callbacks of an access method's routine. */
extern void scan_describe(IndexAmRoutine *routine);

/*
 * These three are for Batched Index Join, which takes the driver's batches in place of amgettuple.
 * The first does what a rescan does for the driver: it drops the dead entries that were noted, and
 * on a standby catches up with VACUUM.
 */
extern void scan_catch_up(IndexScanDesc scan);

/* Replaces the batch by the next that has entries.  Returns false at the end of the scan. */
extern bool scan_next_batch(IndexScanDesc scan);

/* "sweeps" is sweeps_finished() from before the entry was copied. */
extern void scan_note_dead(IndexScanDesc scan, const IndexEntry *entry, uint32 sweeps);

/* For scan_require_possible_row(). */
extern void scan_raise_impossible_row(IndexScanDesc scan) __attribute__((noreturn, cold));

/* A damaged entry must not reach the heap.  A method calls this before it fetches a row itself. */
static inline void
scan_require_possible_row(IndexScanDesc scan, RowId row)
{
	if (unlikely(!row_is_possible(row)))
		scan_raise_impossible_row(scan);
}

/* For fill_bitmap(), within the epoch in which it found the row. */
extern void scan_add_to_bitmap(IndexScanDesc scan, RowId row, bool needs_recheck);

/* Forgets the batch, so that the driver asks the method for another. */
static inline void
scan_drop_batch(ScanDriver *state)
{
	state->batch.count = state->quick_count = 0;
	state->batch.is_last = false;
	state->taken = 0;
	state->batch_number++;
}

/* For ammarkpos and amrestrpos: a position that is good for as long as its batch is current. */
typedef struct ScanMark
{
	uint64 batch_number;
	uint32 taken;
} ScanMark;

static inline ScanMark
scan_mark(const ScanDriver *state)
{
	return (ScanMark){state->batch_number, state->taken};
}

/* Returns false, and drops the batch, if the method must find the marked entry again by its key. */
static inline bool
scan_return_to_mark(ScanDriver *state, ScanMark mark)
{
	if (mark.batch_number != state->batch_number)
	{
		scan_drop_batch(state);
		return false;
	}
	state->taken = mark.taken;
	return true;
}

#endif
