/*
 * The maintenance lock of an index, and a worker's reservation of it.
 *
 * A process holds the lock to recover, rebuild, sweep, tidy, seal or verify a pool.
 *  Scans and plain inserts do without it.  Its holder may take it again.
 *
 * A worker reserves an index before it asks for the lock, and keeps the reservation until its
 * transaction ends.  Backends leave the work on a reserved index to that worker, so they cannot
 * starve it by taking the lock in turns.
 */
#ifndef PMACCEL_MAINTENANCE_LOCK_H
#define PMACCEL_MAINTENANCE_LOCK_H

#include "utils/rel.h"

extern void maintenance_lock(Relation index);
extern bool maintenance_try_lock(Relation index);
extern void maintenance_unlock(Relation index);
extern bool maintenance_lock_is_held(Relation index);

/* Lets go of what the subtransaction now aborting had taken. */
extern void maintenance_lock_abort(void);

/* For a worker.  Returns false if it must not wait, and another worker has the reservation. */
extern bool maintenance_reserve(Relation index, bool wait);

extern bool maintenance_is_reserved(Relation index);

/* Waits until the worker that has the reservation is done.  Do not hold the lock. */
extern void maintenance_await_worker(Relation index);

/* For a worker that holds both the lock and the reservation: does a process wait for either? */
extern bool maintenance_is_awaited(Relation index);

#endif
