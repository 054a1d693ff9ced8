/*
 * Brings a pool into the state that its user needs.
 */
#ifndef PMACCEL_READINESS_H
#define PMACCEL_READINESS_H

#include "access/xlog.h"

#include "am/pools/handle.h"

/*
 * Has the pool repaired if need be: by a worker if possible, or else right here.  On a standby it
 * also brings the pool up to the end of the log.
 */
extern void make_ready(IndexHandle *handle, Relation index);

/* Finds out the pool's mode, for a writer that can do without a ready pool. */
extern void make_appendable(IndexHandle *handle, Relation index);

/* Call once between taking a snapshot and searching a pool for it. */
static inline void
make_current(IndexHandle *handle, Relation index)
{
	if (unlikely(handle->mode == MODE_FOLLOWING || RecoveryInProgress()))
		make_ready(handle, index);
}

/* Enters an epoch on a ready pool that has all this backend's entries.  Leave by handle_end(). */
static inline void
handle_begin_read(IndexHandle *handle, Relation index)
{
	handle_settle(handle);
	while (unlikely(!handle_try_begin(handle, index)))
		make_ready(handle, index);
}

#endif
