/*
 * Holds keep VACUUM from overtaking a scan that cannot rely on its snapshot alone.  The scan driver
 * takes them, and VACUUM waits for them at the end of ambulkdelete.
 *
 * The danger.  A scan returns entries from a private copy.  Suppose that VACUUM sweeps one of them
 * from the index, frees its line pointer, and marks the heap page all-visible.  An index-only scan
 * would then return the deleted row without a visit to the heap, and a scan without an MVCC
 * snapshot could find an unrelated row at that TID.  btree prevents this with a pin on the leaf
 * page.
 *
 * The protocol.  Shared memory counts the finished sweeps of each pool.  Before a scan returns an
 * entry, it announces the count as of which it knows that the entry is in the index; that is its
 * hold.  VACUUM adds one to the count after its sweep, and does not go on to the heap while any
 * backend announces a lower one.
 *
 * Memory order.  The scan stores its announcement and then loads the count; VACUUM adds to the
 * count and then loads the announcements.  All four are sequentially consistent, so either VACUUM
 * sees the hold and waits, or the scan sees the new count and looks the entry up again.
 *
 * When a hold may end.  It is needed only from the return of amgettuple until the caller has tested
 * the visibility map or fetched the row.  Every caller in PostgreSQL does that next, and in between
 * runs no user code, scans no index and waits for no heavyweight lock.  So whenever any of our code
 * runs again in this backend, the hold has done its job.  That is why one hold for each backend is
 * enough, however many scans it has open, and why scan_hold_release() is safe wherever it is
 * called. The next row announces again if it must.  scan_hold.c says where we call it.
 */
#ifndef PMACCEL_SCAN_HOLD_H
#define PMACCEL_SCAN_HOLD_H

#include "am/pools/handle.h"
#include "common/compat.h"

/* What this backend announces: a pool's tag above a count of sweeps, or zero for no hold. */
extern uint64 scan_hold_announced;

/* Installs the hooks that release a hold.  Called when the library is preloaded. */
extern void scan_hold_init(void);

/* How many sweeps have finished.  Read it before copying entries. */
static inline uint32
sweeps_finished(const IndexHandle *handle)
{
	return atomic_load(&shared->sweeps[handle->tag % SHARED_COUNTERS]);
}

/*
 * Announces sweeps_finished(), and returns it.  If it is not what it was when an entry was copied,
 * the caller must look the entry up again, and repeat.
 */
static inline uint32
scan_hold(const IndexHandle *handle)
{
	for (;;)
	{
		uint32 sweeps = sweeps_finished(handle);
		uint64 wanted = (uint64) handle->tag << 32 | sweeps;

		if (likely(scan_hold_announced == wanted))
			return sweeps;
		scan_hold_announced = wanted;
		atomic_store(&shared->backends[MyProcNumber].hold, wanted);
	}
}

/* Would scan_hold() return this count, and have nothing to do? */
static inline bool
scan_hold_is_current(const IndexHandle *handle, uint32 sweeps)
{
	return scan_hold_announced == ((uint64) handle->tag << 32 | sweeps) &&
		   sweeps_finished(handle) == sweeps;
}

/*
 * Release order keeps our look at the heap before this store.  No full fence is needed, because a
 * VACUUM that sees the store late only waits longer.
 */
static inline void
scan_hold_release(void)
{
	if (scan_hold_announced == 0)
		return;
	scan_hold_announced = 0;
	atomic_store_explicit(&shared->backends[MyProcNumber].hold, 0, memory_order_release);
}

/*
 * Counts a sweep as finished, and waits for the scans that might still return what it removed.  The
 * wait can be cancelled.  Call it outside any epoch, and without the maintenance lock: a scan may
 * need that to make the pool ready.
 */
extern void scan_hold_await(const IndexHandle *handle);

#endif
