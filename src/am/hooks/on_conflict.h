/*
 * Lets INSERT ... ON CONFLICT work with our unique indexes before PostgreSQL 18.
 *
 * All that stands in the way is a test in BuildSpeculativeIndexInfo(), which the executor calls for
 * each unique index of the table: the index must be a btree.  That function only looks up the
 * operators of strategy 3, and that is equality in our methods too.  The rest of the executor goes
 * through the index's callbacks, as it does on 18.  So we have that one function take our indexes
 * for btrees.
 */
#ifndef PMACCEL_ON_CONFLICT_H
#define PMACCEL_ON_CONFLICT_H

extern void on_conflict_init(void);

#endif
