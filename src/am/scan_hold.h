/*
 * Keeps VACUUM from overtaking a scan that cannot rely on its snapshot alone.
 *
 * A scan returns entries from a private copy.  If VACUUM swept one from the index and then marked
 * its heap page all-visible, an index-only scan would return the deleted row; a scan without an
 * MVCC snapshot could meet another row in its place.  So such a scan announces how many sweeps it
 * has taken into account before it returns an entry, and a sweep waits for announcements older
 * than itself.  The executor looks at the heap before it asks any index for more, so one
 * announcement for each backend is enough.
 */
#ifndef PMACCEL_SCAN_HOLD_H
#define PMACCEL_SCAN_HOLD_H

#include "am/pools/handle.h"

/* How many sweeps have finished.  Read it before copying entries. */
static inline uint32
sweeps_finished(const IndexHandle *handle)
{
	return atomic_load(&shared->sweeps[handle->tag % SHARED_COUNTERS]);
}

/*
 * Announces sweeps_finished(), and returns it.  If that is not what it was when the entry was
 * copied, look the entry up again, and repeat.  Then return it without waiting for anything.
 */
extern uint32 scan_hold(const IndexHandle *handle);

extern void scan_hold_release(void);

/* Does all that for an entry that was copied when "known" sweeps had finished. */
static pg_attribute_always_inline bool
scan_hold_entry(const IndexHandle *handle, uint32 known, IndexScanDesc scan, const void *entry,
				bool (*is_still_there)(IndexScanDesc scan, const void *entry))
{
	for (uint32 finished; (finished = scan_hold(handle)) != known; known = finished)
		if (!is_still_there(scan, entry))
			return false;
	return true;
}

/* Counts a sweep as finished, and waits for the scans that might still return what it removed. */
extern void scan_hold_await(const IndexHandle *handle);

#endif
