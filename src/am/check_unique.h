/*
 * The part of pmaccel_check() that looks for duplicate keys.  Called by check.c.
 */
#ifndef PMACCEL_CHECK_UNIQUE_H
#define PMACCEL_CHECK_UNIQUE_H

#include "am/pools/handle.h"

/*
 * Raises a unique violation if two live rows have the same key.  That is a fault of the table,
 * which a rebuild would not cure, so the pool stays in use.  The index must be known to have an
 * entry for every live row, and the caller's lock on the table must keep writers out.
 */
extern void check_uniqueness(IndexHandle *handle, Relation heap, Relation index);

#endif
