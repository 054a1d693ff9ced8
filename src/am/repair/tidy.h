/*
 * Tidying: reorganizing a structure without changing its entries, such as merging an sstree's
 * trees.  An insert does a little of it, and leaves the rest to a worker or to VACUUM.
 */
#ifndef PMACCEL_TIDY_H
#define PMACCEL_TIDY_H

#include "am/pools/handle.h"

/*
 * For an insert whose structure asked for it.  "statement_bytes" is the size of the entries that
 * the statement has added to this index.  Returns false if another process is at work on the pool.
 */
extern bool tidy_briefly(IndexHandle *handle, Relation index, uint64 statement_bytes);

/*
 * For workers and VACUUM, which must hold the maintenance lock.  It does nothing unless the pool is
 * ready, and does not restart pmaccel.clean_after.
 */
extern void tidy_fully(IndexHandle *handle, Relation index);

/* Did an insert or a sweep leave work behind, and is there room for it?  The pool must be mapped.
 */
extern bool tidy_is_due(IndexHandle *handle);

#endif
