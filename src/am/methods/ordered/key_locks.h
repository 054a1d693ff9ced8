/*
 * Predicate locks on stretches of keys, for SERIALIZABLE scans of b3tree and buckethash.
 *
 * btree locks the pages that it reads, and hands the locks on when a page splits.  We lock *cells*
 * of the key space instead, which no split or rebuild moves.  A cell is all keys that begin with
 * some values, perhaps narrowed to those whose next column's prefix has certain high bits.  A hash
 * of the cell stands in for the page number.  A scan locks a few cells that cover what it read, and
 * an insert checks every cell that its key lies in.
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
} Cover;

#define NO_COVER ((Cover){.column = -1})

/*
 * Locks the keys between two ends, and sets *held to their cover.  Returns false if it was that
 * already.  Otherwise an insert may have come before the lock, so read those keys afterwards.
 */
extern bool key_locks_take(IndexScanDesc scan, const KeyLayout *layout, const RangeEnd *lower,
						   const RangeEnd *upper, Cover *held);

/* Method.check_predicate_locks */
extern void key_locks_check(const Insertion *insertion);

#endif
