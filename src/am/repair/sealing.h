/*
 * Seals a pool that has gone unwritten for pmaccel.clean_after, so that it opens at once after a
 * crash.  The database worker calls this.  A shutdown seals all others; see am/pools/run.c.
 */
#ifndef PMACCEL_SEALING_H
#define PMACCEL_SEALING_H

#include "am/pools/handle.h"

/* For an open pool. */
extern bool sealing_is_due(const PoolHeader *header);

/* It gives up if a writer comes.  Needs the maintenance lock. */
extern void seal_quiet_pool(IndexHandle *handle, Relation index);

/* Checks the extents of a pool that was opened by its seal.  Needs the maintenance lock. */
extern void check_sealed_pool(IndexHandle *handle, Relation index);

#endif
