/*
 * Brings an open pool up to the end of its log.  On a standby, each scan does that as it begins,
 * and a worker keeps what is left for scans small.  On a primary it is done once, before the pool
 * is handed to the writers.
 *
 * A cancel loses no work, since the pool records each entry that it has applied.  All of these
 * return false if the pool has been closed, by them or by another, and must be repaired.
 */
#ifndef PMACCEL_FOLLOW_H
#define PMACCEL_FOLLOW_H

#include "am/pools/handle.h"

/* Applies the log as far as it reaches now.  It may have to wait for the maintenance lock. */
extern bool follow_log(IndexHandle *handle, Relation index);

/* Sweeps the deletes that follow_log() has passed over, before any scan has to wait for that. */
extern bool follow_deletes(IndexHandle *handle, Relation index);

/* On a primary: takes the pool to MODE_DIRECT, without stopping writers.  Needs the maintenance
 * lock. */
extern bool follow_and_join(IndexHandle *handle, Relation index);

#endif
