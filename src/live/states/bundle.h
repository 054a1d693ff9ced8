/*
 * Partial states, and how they merge.
 *
 * A state describes some rows that have been added to one group, or taken from it:
 *
 *		its size in four bytes
 *		for each key, a byte that says whether it has a value, and that value
 *		the rows that were added, less those that were taken
 *		for each measure, a section: counters (see counters.h), or two extremes
 *
 * The extremes are the best value that was added and the best that was taken, each after the number
 * of times.  A number of zero has no value after it.
 *
 * A bundle is the states of one hash, one after the other, and is what a row of a state table and a
 * record of the buffer tree hold.  Nearly always it has one state.  It has more if hashes collide,
 * or if equal keys have different bytes.  Those stay apart until they are read, so that a group is
 * never shown as 1.0 when only rows with 1.00 are left.
 */
#ifndef PMACCEL_LIVE_BUNDLE_H
#define PMACCEL_LIVE_BUNDLE_H

#include "live/states/shape.h"

typedef uint32 StateSize;

/* Takes the first state off a bundle.  Returns false if there is none. */
static inline bool
bundle_next(Bytes *bundle, Bytes *state)
{
	StateSize size;

	if (bundle->size == 0)
		return false;
	memcpy(&size, bundle->data, sizeof(size));
	*state = (Bytes){bundle->data, size};
	bundle->data += size;
	bundle->size -= size;
	return true;
}

/*
 * Writes the sum of two bundles, which is no longer than both together, and returns its size.  This
 * and the functions below may leave garbage in the current memory context.
 */
extern size_t bundle_merge(const Shape *shape, Bytes a, Bytes b, char *start);

/* The same, into the current memory context. */
extern Bytes bundle_sum(const Shape *shape, Bytes a, Bytes b);

/* The functions below are for a whole bundle: the sum of all that a snapshot sees of its hash. */

/* Leaves out the states that have no rows.  The result may be the argument. */
extern Bytes bundle_prune(const Shape *shape, Bytes bundle);

/* Also merges the states of equal keys, which leaves one for each group. */
extern Bytes bundle_groups(const Shape *shape, Bytes bundle);

/*
 * Whether every row with the group's minimum or maximum may have been taken.  Only the table can
 * then tell the new one.  "measures" says which ones matter, or is NULL for all.
 */
extern bool state_is_marked(const Shape *shape, Bytes state, const bool *measures);

extern void state_keys(const Shape *shape, Bytes state, Datum *values, bool *nulls);

/* Finds each measure's section, and returns the number of rows. */
extern int64 state_sections(const Shape *shape, Bytes state, const char **sections);

/* The state of no rows, for a view without keys. */
extern Bytes state_of_nothing(const Shape *shape);

#endif
