/*
 * Brings a pool into the state that its user needs.
 */
#ifndef PMACCEL_READINESS_H
#define PMACCEL_READINESS_H

#include "am/pools/handle.h"

/* Has the pool recovered or rebuilt if need be: by a worker if possible, or else right here. */
extern void make_ready(IndexHandle *handle, Relation index);

/* The same, but it never does the work itself, so the pool may still not be ready. */
extern void make_ready_by_worker(IndexHandle *handle, Relation index);

/* Makes a pool dirty, if it is ready.  It may be clean again when the caller enters an epoch. */
extern bool make_writable(IndexHandle *handle, Relation index);

/* Makes a ready pool clean, unless it turns out to be busy.  Needs the maintenance lock. */
extern void make_clean(IndexHandle *handle, Relation index);

/* Enters an epoch on a ready pool.  Leave it with handle_end(). */
static inline void
handle_begin_read(IndexHandle *handle, Relation index)
{
	while (unlikely(!handle_try_begin(handle, index)))
		make_ready(handle, index);
}

/*
 * The same, on a pool that is open to writers.  make_clean() clears the flag and then waits in
 * shared_drain(), so a flag that we see set inside our epoch holds until we leave it.
 */
static inline void
handle_begin_write(IndexHandle *handle, Relation index)
{
	handle_begin_read(handle, index);
	while (unlikely(!pool_header(&handle->pool)->live.writable))
	{
		handle_end(handle, index, POOL_OK);
		make_writable(handle, index);
		handle_begin_read(handle, index);
	}
	handle_note_write(handle);
}

#endif
