/*
 * The extension's shared memory and LWLocks, which all of src/am uses.
 *
 * Its size does not depend on the number of indexes.  A pool is known here only by its tag, a hash
 * of its name, and pools whose tags collide share a counter or a lock.  So every use must tolerate
 * a change that was meant for another pool.
 */
#ifndef PMACCEL_SHARED_H
#define PMACCEL_SHARED_H

#include "datatype/timestamp.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "pmem/pool.h"

#define SHARED_COUNTERS 4096
#define MAX_VISIT_REQUESTS 64
#define FOLDER_PLACES 256
#define MAX_TIDIERS 32
#define MAX_TIDIER_INDEXES 64

/*
 * Lock classes of src/am, numbered after the core's PoolLockClass.  A process takes a lock of
 * LOCK_UNIQUE_KEY or LOCK_FOLLOW before any of the core's, and one of LOCK_LOG_BATCH only before
 * buffer locks.  It takes nothing while it holds one of LOCK_GLOBAL.
 */
enum
{
	LOCK_UNIQUE_KEY = POOL_LOCK_CLASSES,
	LOCK_FOLLOW,
	LOCK_LOG_BATCH,
	LOCK_GLOBAL,
	LOCK_CLASSES
};

/* The stripes of LOCK_GLOBAL. */
enum
{
	LOCK_DIRECTORY,
	LOCK_VISIT_REQUESTS,
	LOCK_TIDIERS
};

/* One for each PGPROC, at its number. */
typedef struct BackendSlot
{
	_Alignas(CACHE_LINE) _Atomic uint64 hold; /* see scan_hold.h */
	_Atomic bool is_pool_worker; /* the launcher ends it when DROP DATABASE or the like waits */
	_Atomic bool group_in_maintenance; /* a process of this leader's parallel query has its turn */
} BackendSlot;

typedef struct VisitRequest
{
	Oid database;
	bool after_failure;
} VisitRequest;

/* See worker_requests.h. */
typedef struct VisitRequests
{
	int count;
	bool overflowed; /* more databases asked than fit, so the launcher visits all */
	VisitRequest items[MAX_VISIT_REQUESTS];
} VisitRequests;

/* See tidier.c.  Slot n is for NUMA node n modulo their number. */
typedef struct TidierSlot
{
	Oid database;
	TimestampTz asked_at; /* when a writer registered the worker */
	Latch *latch;         /* the tidier's; NULL until it has started */
	bool called;          /* a writer has called since the tidier last looked */
	bool always_flush;    /* the latest caller's pmaccel.always_flush, which the tidier adopts */
	int index_count;
	Oid indexes[MAX_TIDIER_INDEXES];
} TidierSlot;

typedef struct Shared
{
	/*
	 * A process advances a pool's generation when it removes, replaces or condemns the pool.  Other
	 * backends notice at their next epoch, and examine the file again.  any_generation advances
	 * with each of them.
	 */
	_Atomic uint32 generations[SHARED_COUNTERS];
	_Atomic uint32 any_generation;

	/* Counts the sweeps of a pool that have finished. */
	_Atomic uint32 sweeps[SHARED_COUNTERS];

	/* By an index's OID: the sizes of predicate locks that scans have taken; see key_locks.c. */
	_Atomic uint64 cell_sizes[SHARED_COUNTERS];

	/* By a hash of an index and a cell: how far the locks on its open ends have reached. */
	_Atomic uint64 open_reaches[SHARED_COUNTERS];

	/* When a pool last lost entries; see old_snapshot.h. */
	_Atomic uint64 removal_lsns[SHARED_COUNTERS];

	/* Counts the times in a row that a worker dropped its work on a pool to let DDL pass. */
	_Atomic uint32 setbacks[SHARED_COUNTERS];

	/* True from the start of a backend's repair, and still true if it was cancelled or ended. */
	_Atomic bool repairs_cut_short[SHARED_COUNTERS];

	/* The launcher keeps these up. */
	_Atomic bool launcher_lacks_slot; /* max_worker_processes had no room for its last worker */
	_Atomic bool databases_wait;      /* for one of its workers to leave */
	_Atomic uint32 pool_count;

	/* By a database's OID: that OID while a worker folds its live views; see summons.h. */
	_Atomic Oid folders[FOLDER_PLACES];

	/* Under LOCK_VISIT_REQUESTS. */
	VisitRequests requests;

	/* Under LOCK_TIDIERS. */
	TidierSlot tidiers[MAX_TIDIERS];

	int scan_tranche; /* for locks in dynamic shared memory */
	int backend_count;
	BackendSlot backends[FLEXIBLE_ARRAY_MEMBER];
} Shared;

/* NULL unless the library was preloaded. */
extern Shared *shared;

extern void shared_init(void);

/* Raises an error unless the library was preloaded. */
extern void shared_require(void);

extern LWLock *shared_lock(int lock_class, uint32 stripe);

/* The locks and memory through which src/pmem and src/index reach PostgreSQL. */
extern const PoolHost *shared_host(void);

static inline uint32
shared_generation(uint32 tag)
{
	return atomic_load(&shared->generations[tag % SHARED_COUNTERS]);
}

static inline _Atomic uint32 *
shared_setbacks(uint32 tag)
{
	return &shared->setbacks[tag % SHARED_COUNTERS];
}

/* palloc() for an array of any size. */
extern void *allocate_array(size_t size);

/* A worker sets this, to raise an error when its work is in a command's way. */
extern void (*long_work_hook)(void);

/* CHECK_FOR_INTERRUPTS() for long work on a pool.  It also calls long_work_hook. */
extern void long_work_check(void);

/* Makes every backend look at the pool afresh before it next uses it. */
extern void shared_advance_generation(uint32 tag);

/*
 * Waits until every process that is now in an epoch on the pool has left it.  The caller must not
 * be in one, or it would wait for itself.
 */
extern void shared_drain(uint32 tag);

/* One turn of a loop that waits for another process.  It can be cancelled. */
extern void shared_nap(long milliseconds);

#endif
