/*
 * A backend's handle on one index: its mapping of the pool, and its shape.
 *
 * All access to a ready pool lies between handle_begin_read() or handle_begin_write() and
 * handle_end(), within one call from the executor.  The pool may have been rebuilt in between two
 * such calls, so a scan keeps no offset into it, and resumes by key.
 */
#ifndef PMACCEL_HANDLE_H
#define PMACCEL_HANDLE_H

#include "storage/fd.h"

#include "am/method.h"
#include "am/pool_directory.h"

struct IndexHandle
{
	PoolName name; /* the hash key */
	Oid index_oid;
	const Method *method;
	Index index;
	Pool pool;           /* not mapped while pool.base is NULL */
	uint32 tag;          /* stands for the name in shared memory */
	bool trusted;        /* the mapping was found ready... */
	uint32 generation;   /* ...while the shared generation was this */
	File temporary_file; /* the pool of a temporary index, or zero */
	bool suspect;        /* the index may be gone */
	MemoryContext memory;
};

/* The handle stays valid until the top-level transaction ends. */
extern IndexHandle *handle_get(Relation index);

/* These enter an epoch, after recovering or rebuilding the pool if need be. */
extern void handle_begin_read(IndexHandle *handle, Relation index);
extern void handle_begin_write(IndexHandle *handle, Relation index);

/* Raises a failure of the core.  A damaged pool is put out of use, to be rebuilt. */
extern void handle_raise(IndexHandle *handle, Relation index, PoolStatus status)
	__attribute__((noreturn));

/* Leaves the epoch, and raises the status unless it is POOL_OK. */
static inline void
handle_end(IndexHandle *handle, Relation index, PoolStatus status)
{
	pool_leave(&handle->pool);
	if (unlikely(status != POOL_OK))
		handle_raise(handle, index, status);
}

/* Fails, and is to be raised, unless row_is_possible(). */
static inline PoolStatus
handle_check_row(IndexHandle *handle, RowId row)
{
	if (likely(row_is_possible(row)))
		return POOL_OK;
	return pool_fail(&handle->pool, POOL_DAMAGED, "an entry names an impossible row");
}

/* Unmaps the pools of indexes that are gone.  For the end of a transaction. */
extern void handles_collect(bool can_read_catalogs);

#endif
