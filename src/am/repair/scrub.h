/*
 * The scrub: compares a pool with its log while both are in use, to find damage that no checksum
 * covers.  The database worker runs it, and so does pmaccel_check() on a standby.
 */
#ifndef PMACCEL_SCRUB_H
#define PMACCEL_SCRUB_H

#include "am/pools/handle.h"

/* For an open pool. */
extern bool scrub_is_due(const PoolHeader *header);

/*
 * These need the maintenance lock, and are for run_as_owner().  The first looks entries up for a
 * limited time, and condemns a damaged pool.  The second looks all up, and raises the damage too.
 */
extern void scrub_pool(Relation heap, Relation index);
extern void scrub_whole_pool(Relation heap, Relation index);

#endif
