/*
 * Recovers or rebuilds a pool that is not ready.  make_ready() and the workers call this.
 */
#ifndef PMACCEL_REPAIR_H
#define PMACCEL_REPAIR_H

#include "am/pools/handle.h"

/* What a backend passes to the worker that it starts, in bgw_extra. */
typedef struct RepairOrder
{
	Oid database;
	Oid index;
	int maintenance_work_mem;
} RepairOrder;

/* Does the work in this process.  Needs the maintenance lock. */
extern void repair_here(IndexHandle *handle, Relation index);

/* Has every session make again the cached plans that it made without the index. */
extern void repair_announce(Relation index);

/*
 * Sees to it that a worker has reserved the index, to do the work once the caller has released the
 * maintenance lock.  Returns false if no worker can be had, or if none can reach the index.
 */
extern bool repair_delegate(Relation index);

#endif
