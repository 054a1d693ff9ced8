/*
 * A backend's handle on one index: its mapping of the pool, and the method's description of the
 * keys.  Every callback begins by getting one with handle_get().
 *
 * A backend touches a pool only inside an epoch, which keeps other processes from reusing freed
 * blocks or removing the file.  It enters one with handle_begin_read() of
 * readiness.h, and leaves it with handle_end() before it returns to the executor.  The pool may be
 * rebuilt between two epochs, so a scan keeps no offset into it, and resumes by key.
 */
#ifndef PMACCEL_HANDLE_H
#define PMACCEL_HANDLE_H

#include "datatype/timestamp.h"
#include "storage/fd.h"

#include "am/pools/method.h"
#include "am/pools/pool_directory.h"
#include "am/pools/pool_notes.h"
#include "common/shared.h"

/* Entries that a running statement has yet to add to the index; see am/backlog.h. */
typedef struct Deferred
{
	void (*settle)(struct Deferred *deferred);
} Deferred;

struct IndexHandle
{
	PoolName name; /* the hash key */
	Oid index_oid;
	const Method *method;
	PoolIndex index;
	Pool pool;                /* not mapped while pool.base is NULL */
	uint32 tag;               /* a hash of the name, by which shared memory knows the pool */
	bool trusted;             /* trust_examine() found the mapped pool ready */
	PoolMode mode;            /* in which it found the pool */
	uint32 generation;        /* shared_generation() at that moment */
	uint64 releases_followed; /* LogState.releases, as of the last follow_log() */
	File temporary_file;      /* the pool of a temporary index, or zero */
	bool building;            /* this backend is building the pool, and has mapped the draft */
	Deferred *deferred;       /* or NULL */
	double share_in_memory;   /* of the pool, as the planner last found it */
	TimestampTz sampled_at;   /* the start of the statement that asked */
	MemoryContext memory;
};

/* The handle stays valid until the top-level transaction ends. */
extern IndexHandle *handle_get(Relation index);

/* The handle whose pool is mapped at an address, or NULL. */
extern IndexHandle *handle_mapping(const void *address);

/* Enters an epoch if handle_is_current().  handle_begin_read() repeats it until that holds. */
extern bool handle_try_begin(IndexHandle *handle, Relation index);

/* The same for a pool that is open, but may not be ready. */
extern bool handle_try_begin_open(IndexHandle *handle, Relation index);

/* Raises a failure of the core.  A damaged pool is put out of use, to be rebuilt. */
extern void handle_raise(IndexHandle *handle, Relation index, PoolStatus status)
	__attribute__((noreturn));

/* Leaves the epoch, and raises the status unless it is POOL_OK. */
extern void handle_end(IndexHandle *handle, Relation index, PoolStatus status);

/*
 * handle_end() for work that can be repeated.  Returns false if the work failed because someone
 * removed the pool's file.  The caller then begins again, and that has the pool rebuilt.
 */
extern bool handle_try_end(IndexHandle *handle, Relation index, PoolStatus status);

/* Logs the pool's last fault, and puts the pool out of use. */
extern void handle_condemn(IndexHandle *handle, Relation index);

/* handle_end() for work that can do without the pool.  Returns false if it has condemned it. */
extern bool handle_end_or_condemn(IndexHandle *handle, Relation index, PoolStatus status);

/* For a callback of the core that meets damage: raises it against the index now in use. */
extern void handle_raise_damage(const char *what) __attribute__((noreturn));

#define IMPOSSIBLE_ROW "an entry names an impossible row"

/* Returns POOL_DAMAGED unless row_is_possible().  Pass the status on to handle_end(). */
static inline PoolStatus
handle_check_row(IndexHandle *handle, RowId row)
{
	if (likely(row_is_possible(row)))
		return POOL_OK;
	return pool_fail(&handle->pool, POOL_DAMAGED, IMPOSSIBLE_ROW);
}

/* The same for a callback, which raises the failure itself. */
static inline void
handle_require_row(RowId row)
{
	if (unlikely(!row_is_possible(row)))
		handle_raise_damage(IMPOSSIBLE_ROW);
}

/* Makes a row's entry.  Its body may lie in the current memory context, or in the values. */
static inline void
handle_encode(const IndexHandle *handle, Relation index, Datum *values, bool *isnull,
			  const ItemPointerData *tid, IndexEntry *entry)
{
	*entry = (IndexEntry){0};
	handle->method->encode(handle->index.shape, index, values, isnull, entry);
	entry->row = row_from_tid(tid);
}

/*
 * Enters an epoch without checking that the pool is ready.  The caller is examining or building the
 * pool, or holds the maintenance lock and has checked.
 */
extern void handle_begin(IndexHandle *handle, Relation index);

/*
 * Call inside the epoch before writing.  It breaks the seal, records the time from which
 * pmaccel.clean_after counts, and applies pmaccel.always_flush.
 */
extern void handle_note_write(IndexHandle *handle);

/* Call outside any epoch, before reading the index. */
static inline void
handle_settle(IndexHandle *handle)
{
	if (unlikely(handle->deferred != NULL))
		handle->deferred->settle(handle->deferred);
}

/* Is the pool as this backend last found it, and was it ready then? */
static inline bool
handle_is_current(const IndexHandle *handle)
{
	return handle->trusted && handle->generation == shared_generation(handle->tag);
}

/* Does handle->mode still hold?  Ask inside an epoch. */
static inline bool
handle_knows_mode(const IndexHandle *handle)
{
	return handle->mode != MODE_UNKNOWN && handle->generation == shared_generation(handle->tag);
}

/* Makes the next use of the pool examine it again. */
static inline void
handle_forget_pool(IndexHandle *handle)
{
	handle->trusted = false;
	handle->mode = MODE_UNKNOWN;
}

/* The order in which the method's build takes entries, or NULL if any will do. */
static inline const SortOrder *
handle_sort_order(const IndexHandle *handle, SortOrder *room)
{
	if (handle->method->sort_order == NULL)
		return NULL;
	*room = handle->method->sort_order(handle->index.shape);
	return room;
}

/* Errors that say nothing about a pool, only about the process that met them. */
static inline bool
errno_is_shortage(int number)
{
	return number == ENOMEM || number == EMFILE || number == ENFILE || number == EAGAIN;
}

/* Was the pool's last failure for want of memory, address space or file descriptors? */
static inline bool
handle_lacks_resources(const IndexHandle *handle)
{
	return handle->pool.status == POOL_SYSTEM_ERROR && errno_is_shortage(handle->pool.fault_errno);
}

/* For assertions: is this backend in an epoch on this pool, or on any if the handle is NULL? */
extern bool handle_in_epoch(const IndexHandle *handle);

/* Unmaps the pool, and deletes it if it is temporary. */
extern void handle_close(IndexHandle *handle);

/*
 * These unmap and forget the indexes that were dropped.  The first reads the catalogs, and so runs
 * just before a commit.  The second runs after any transaction.
 */
extern void handles_collect_temporary(void);
extern void handles_collect(void);

/* Leaves any epoch that the subtransaction now aborting had entered. */
extern void handles_abort(void);

#endif
