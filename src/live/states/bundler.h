/*
 * Merges any number of bundles by their hashes, in a compressed buffer tree that keeps within
 * HashAggregate's memory limit.  Triggers, folds and reads all group through it.
 */
#ifndef PMACCEL_LIVE_BUNDLER_H
#define PMACCEL_LIVE_BUNDLER_H

#include "live/states/tally.h"

typedef struct Bundler Bundler;

/* It lives in the current memory context.  "expected" is a guess at the number of bundles. */
extern Bundler *bundler_begin(const Shape *shape, double expected);
extern void bundler_end(Bundler *bundler);

extern void bundler_add(Bundler *bundler, uint64 hash, Bytes bundle);

/* Adds the state of a row, unless the view's WHERE rejects it. */
extern void bundler_add_row(Bundler *bundler, Tally *tally, TupleTableSlot *row, int sign);

/*
 * Gives the sum for each hash, in the order of the hashes.  The bundle is valid until the next
 * call. Nothing may be added after this.
 */
extern bool bundler_next(Bundler *bundler, uint64 *hash, Bytes *bundle);

#endif
