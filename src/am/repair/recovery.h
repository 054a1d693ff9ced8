/*
 * Recovers a pool that may differ from its log, as after a crash.  repair.c calls this.
 */
#ifndef PMACCEL_RECOVERY_H
#define PMACCEL_RECOVERY_H

#include "am/pools/handle.h"

/*
 * Leaves the pool open in MODE_FOLLOWING.  Returns false if it must be loaded again instead, and
 * handle->pool.fault then says why.  Needs the maintenance lock.
 */
extern bool recover_pool(IndexHandle *handle, Relation index);

#endif
