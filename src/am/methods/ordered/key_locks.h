/*
 * Predicate locks on stretches of keys, for SERIALIZABLE scans of b3tree and buckethash.
 *
 * btree locks the pages that it reads, and hands the locks on when a page splits.  We lock *cells*
 * of the key space instead, which no split or rebuild moves.  A cell is all keys that begin with
 * some values, perhaps narrowed to those whose next column's prefix has certain high bits.  A hash
 * of the cell stands in for the page number.  A scan locks a few cells that cover what it read, and
 * an insert checks every cell that its key lies in.
 *
 * No few cells cover all keys below some other, as "ORDER BY k LIMIT 1" reads them, without
 * covering most above it too.  So each end of a column has a cell of its own.  It reaches as far as
 * any scan has needed since the server started.
 */
#ifndef PMACCEL_ORDERED_KEY_LOCKS_H
#define PMACCEL_ORDERED_KEY_LOCKS_H

#include "am/insert.h"
#include "am/methods/ordered/ranges.h"

/* Neighbouring cells of one size. */
typedef struct Cover
{
	uint64 seed; /* a hash of the leading values */
	int column;  /* the next one */
	int shift;   /* of its prefix; zero for one cell that takes in all of that column */
	uint64 first;
	uint64 last;
	uint64 reaches[2]; /* by Side: of the cell of that end, or zero if it is not needed */
} Cover;

#define NO_COVER ((Cover){.column = -1})

/* What a scan has read.  Both arrays are by Side. */
typedef struct Stretch
{
	const RangeEnd *ends[2];
	const RangeEnd *entries[2]; /* the outermost that lay between the ends, if any did */
} Stretch;

/*
 * Locks a stretch, and sets *held to its cover.  Returns false if it was that already.  Otherwise
 * an insert may have come before the lock, so read the stretch afterwards.
 */
extern bool key_locks_take(IndexScanDesc scan, const KeyLayout *layout, const Stretch *stretch,
						   Cover *held);

/* Locks all of the present range. */
extern void key_locks_take_range(IndexScanDesc scan, const Ranges *ranges);

/* Locks every range, if they come from short lists.  Else returns false. */
extern bool key_locks_take_lists(IndexScanDesc scan, Ranges *ranges);

/* Method.check_predicate_locks */
extern void key_locks_check(const Insertion *insertion);

#endif
