/*
 * A pool: the file that holds one index, which every process that uses the index maps shared.  The
 * adapter in src/am creates and opens pools, and the structures in src/index live in them.
 *
 * A Pool is one process's (or thread's) view of the file.  Each process maps it at another address,
 * so structures store offsets, and turn them into pointers with pool_at().  They must treat
 * whatever they read as possibly damaged.  A pointer stays good until the process next leaves its
 * epoch.
 *
 * Two kinds of crash matter.  If only processes die, the page cache keeps every store, in program
 * order.  After a power cut on persistent memory, only the cache lines that were flushed and fenced
 * are certain to survive.  A structure therefore writes new data where nothing leads to it, calls
 * pool_persist(), and then makes it reachable with one aligned store: the committing store.
 */
#ifndef PMACCEL_POOL_H
#define PMACCEL_POOL_H

#include <stddef.h>

#include "pmem/assertion.h"
#include "pmem/epoch.h"
#include "pmem/flush.h"
#include "pmem/folios.h"
#include "pmem/hash.h"
#include "pmem/header.h"

#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Every status but POOL_OK leaves a sentence in Pool.fault. */
typedef enum PoolStatus
{
	POOL_OK,
	POOL_SYSTEM_ERROR, /* the operating system refused; see Pool.fault_errno */
	POOL_DAMAGED,      /* the pool holds something impossible */
	POOL_REJECTED      /* the caller's entry or query does not suit the structure */
} PoolStatus;

#define POOL_TRY(call)                                                                             \
	do                                                                                             \
	{                                                                                              \
		PoolStatus tried_ = (call);                                                                \
		if (UNLIKELY(tried_ != POOL_OK))                                                           \
			return tried_;                                                                         \
	} while (0)

/*
 * The locks that writers take; readers take none.  In the server they are exclusive LWLocks, so
 * nothing detects a deadlock.  A process must take them in the order of this list, which
 * pool_lock() asserts.
 *
 * Each class has POOL_LOCK_STRIPES locks for the whole server, and an object's offset is hashed to
 * one of them.  Two objects may therefore share a lock, even across pools.  A process that needs
 * two objects of one class must use a LockSet, or it could wait for itself.
 */
typedef enum PoolLockClass
{
	POOL_LOCK_SEGMENT,   /* of a hash table, which may change a tree while it holds one */
	POOL_LOCK_PAGE,      /* a leaf, a bucket or a writer's list */
	POOL_LOCK_STRUCTURE, /* what leads to those: inner pages, directories, roots */
	POOL_LOCK_SPACE,     /* PoolSpace; last, so that a holder of any other lock may allocate */
	POOL_LOCK_CLASSES
} PoolLockClass;

#define POOL_LOCK_STRIPES 256

/*
 * What the core needs from the program around it: the server (src/common/shared.c), the GPU worker
 * or a test.  allocate(), check_interrupts() and any callback given to a structure may
 * leave by longjmp, as ereport(ERROR) does.  The host then releases this process's locks, epoch and
 * memory, so a structure must not call them in the middle of a change.
 */
typedef struct PoolHost
{
	void (*lock)(PoolLockClass lock_class, uint32_t stripe);
	void (*unlock)(PoolLockClass lock_class, uint32_t stripe);
	void *(*allocate)(size_t size); /* private memory; never returns NULL */
	void (*release)(void *memory);
	void (*check_interrupts)(void);
	EpochTable *epochs;
	int epoch_slot;

	/* For assertions only: does this process hold that lock, or any lock of that class? */
	bool (*holds_lock)(PoolLockClass lock_class, uint32_t stripe);
	bool (*holds_any_lock)(PoolLockClass lock_class);
} PoolHost;

typedef struct Mapping Mapping;

typedef struct Pool
{
	char *base;
	uint64_t mapped;        /* so many bytes at "base" are known to exist in the file */
	uint64_t reach;         /* and so many need no more checks; see seal.h and folios.h */
	const Flusher *flusher; /* NULL where ordered stores suffice */
	const PoolHost *host;
	uint32_t tag;     /* names the pool in epochs and lock stripes; never zero */
	uint64_t horizon; /* a past value of epoch_horizon() */

	FolioWatch folios;
	uint64_t prepared;     /* see pool_prepare_fresh() */
	uint64_t spare_asked;  /* see pool_ask_for_spare() */
	uint64_t joined_space; /* see free_queues_join() */
	Mapping *mapping;
	Mapping *outgrown; /* earlier mappings, into which pointers may remain */
	char *path;
	FileIdentity file;
	uint64_t least_length; /* a past PoolSpace.size, below which the file never shrinks */
	PoolMedium medium;
	bool is_in_memory; /* its file is on tmpfs; see huge_pages.h */

	PoolStatus status; /* of the last failure */
	int fault_errno;
	char fault[256];
} Pool;

/* Holds the header and an empty structure. */
#define POOL_INITIAL_SIZE (16U << 10)

/* Makes a new, empty pool in place of any file at the path. */
extern PoolStatus pool_create(Pool *pool, const PoolHost *host, uint32_t tag, const char *path,
							  uint32_t kind);

/* Maps a pool whose header is sound.  After a failure there is nothing to close. */
extern PoolStatus pool_open(Pool *pool, const PoolHost *host, uint32_t tag, const char *path);
extern void pool_close(Pool *pool);

/* Closes a pool that no other process has seen, and cuts its unused end down to the spare room. */
extern PoolStatus pool_close_trimmed(Pool *pool);

/*
 * Makes the file at least this long.  A failure takes no disk space.  The caller holds
 * POOL_LOCK_SPACE, or has the pool to itself.
 */
extern PoolStatus pool_reserve(Pool *pool, uint64_t size);

/* The same, but lengthens the file by so many bytes, and by no more. */
extern PoolStatus pool_extend(Pool *pool, uint64_t bytes);

/* How much longer the file could become.  A quota may allow less. */
extern uint64_t pool_growth_left(Pool *pool);

/*
 * Maps all that other processes have added so far.  pool_at() does this by itself, and can fail
 * for want of address space or descriptors.  So a change that will follow offsets after its
 * committing store calls this before that store.
 */
extern PoolStatus pool_map_growth(Pool *pool);

/* Call before first touching a range that has never been used.  It ignores an unmapped one. */
extern void pool_prepare_fresh(Pool *pool, PoolOffset offset, uint64_t size);

/*
 * Starts to read whatever of a range is not in memory, and no more.  A page fault would read far
 * around its page.  This takes a system call, and ignores an unmapped range.
 */
extern void pool_fetch(Pool *pool, PoolOffset offset, uint64_t size);

/*
 * While this is on, a page fault reads only its page.  It is for a short step that touches
 * scattered blocks, since the kernel meanwhile ignores our use of the pages when it chooses which
 * to evict.
 */
extern void pool_read_narrowly(Pool *pool, bool is_on);

/* Has this process read from a disk lately?  If so, pool_fetch() is worth its price for a page. */
static inline bool
pool_may_be_cold(const Pool *pool)
{
	return pool->folios.disk_memory > 0;
}

/* Writes everything, or the header alone, through to the device. */
extern PoolStatus pool_sync(Pool *pool);
extern PoolStatus pool_sync_header(Pool *pool);

/* Does the path still name the file that is mapped, and is that still as long? */
extern bool pool_is_linked(const Pool *pool);

/* Does the address lie in one of the pool's mappings? */
extern bool pool_contains(const Pool *pool, const void *address);

/* Flushes cache lines from now on if the medium needs it, or always. */
static inline void
pool_choose_flusher(Pool *pool, bool always)
{
	pool->flusher = always || pool->medium == POOL_MEDIUM_PMEM ? &cpu_flusher : NULL;
}

extern void pool_record_fault(Pool *pool, PoolStatus status, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Records a failure, with errno, and is its status. */
#define pool_fail(pool, status, ...) (pool_record_fault(pool, status, __VA_ARGS__), (status))

/* The last failure's status, after a function returned NULL. */
static inline PoolStatus
pool_failure(const Pool *pool)
{
	return pool->status == POOL_OK ? POOL_DAMAGED : pool->status;
}

/* Is this the status of a call that failed because the file could not grow? */
extern bool pool_is_out_of_space(const Pool *pool, PoolStatus status);

extern void *pool_at_slowly(Pool *pool, PoolOffset offset, uint64_t size, bool splits_folios);

/* These give up earlier mappings: all of them, or a small piece of one. */
extern void pool_drop_outgrown(Pool *pool);
extern void pool_shed_outgrown(Pool *pool);

static inline PoolHeader *
pool_header(const Pool *pool)
{
	return (PoolHeader *) pool->base;
}

/* The address of a range, or NULL: then return pool_failure().  Both numbers are below 2^63. */
static inline void *
pool_at(Pool *pool, PoolOffset offset, uint64_t size)
{
	if (LIKELY(offset >= POOL_HEADER_SIZE && offset + size <= pool->reach))
		return pool->base + offset;
	return pool_at_slowly(pool, offset, size, true);
}

/*
 * The same for a range that is written once and then only read.  A large folio does no harm there,
 * and the attempt to split one would read the neighbouring pages.
 */
static inline const void *
pool_at_unchanging(Pool *pool, PoolOffset offset, uint64_t size)
{
	if (LIKELY(offset >= POOL_HEADER_SIZE && offset + size <= pool->reach))
		return pool->base + offset;
	return pool_at_slowly(pool, offset, size, false);
}

static inline uint32_t
pool_stripe(const Pool *pool, PoolOffset object)
{
	return (uint32_t) (((object + pool->tag) * GOLDEN_WORD) >> 40) % POOL_LOCK_STRIPES;
}

/* The next three are for assertions. */
static inline bool
pool_is_entered(const Pool *pool)
{
	return epoch_announces(pool->host->epochs, pool->host->epoch_slot, pool->tag);
}

static inline bool
pool_holds_lock(const Pool *pool, PoolLockClass lock_class, PoolOffset object)
{
	return pool->host->holds_lock(lock_class, pool_stripe(pool, object));
}

/* Does this process hold no lock of this class or a later one? */
static inline bool
pool_holds_no_lock_from(const Pool *pool, PoolLockClass first)
{
	for (int lock_class = first; lock_class < POOL_LOCK_CLASSES; lock_class++)
		if (pool->host->holds_any_lock((PoolLockClass) lock_class))
			return false;
	return true;
}

#define pool_holds_no_lock(pool) pool_holds_no_lock_from(pool, POOL_LOCK_SEGMENT)

/* A process is in at most one pool's epoch at a time.  See epoch.h. */
static inline void
pool_enter(Pool *pool)
{
	epoch_enter(pool->host->epochs, pool->host->epoch_slot, pool->tag);
}

static inline void
pool_leave(Pool *pool)
{
	epoch_leave(pool->host->epochs, pool->host->epoch_slot);
	if (UNLIKELY(pool->outgrown != NULL))
		pool_shed_outgrown(pool);
}

/*
 * Call before each step of work on a pool that is known to be there, such as a search or an insert.
 * It notices the signs of large folios; see folios.h.
 */
static inline void
pool_watch_folios(Pool *pool)
{
	if (UNLIKELY(--pool->folios.steps_left == 0 ||
				 pool_header(pool)->live.large_folio_seen != pool->folios.sighting))
		folios_reconsider(pool);
}

/*
 * Long work calls this between its steps, so that freed blocks can be reused and the user can
 * cancel.  Afterwards the caller's pointers into the pool are invalid.
 */
static inline void
pool_pause(Pool *pool)
{
	CORE_ASSERT(pool_is_entered(pool) && pool_holds_no_lock(pool));
	pool_watch_folios(pool);
	pool_leave(pool);
	pool->host->check_interrupts();
	pool_enter(pool);
}

/*
 * As pool_pause(), but also waits a while for the readers of the blocks freed so far.  A sweep
 * calls this when it is refused a block, because on a full disk it has only those to go on with.
 */
extern void pool_await_readers(Pool *pool);

/* A lock on the pool as a whole is the lock on object zero. */
static inline void
pool_lock(Pool *pool, PoolLockClass lock_class, PoolOffset object)
{
	CORE_ASSERT(pool_holds_no_lock_from(pool, lock_class));
	pool->host->lock(lock_class, pool_stripe(pool, object));
}

static inline void
pool_unlock(Pool *pool, PoolLockClass lock_class, PoolOffset object)
{
	CORE_ASSERT(pool_holds_lock(pool, lock_class, object));
	pool->host->unlock(lock_class, pool_stripe(pool, object));
}

static inline void
pool_flush_at(const Pool *pool, const void *address, size_t size, const char *site)
{
	if (pool->flusher != NULL)
		pool->flusher->flush(pool->flusher, address, size, site);
}

static inline void
pool_fence_at(const Pool *pool, const char *site)
{
	/*
	 * On an ordinary file we only have to survive a killed process.  The CPU completes all its
	 * stores, so it is enough that the compiler moves none across this point.
	 */
	atomic_signal_fence(memory_order_seq_cst);
	if (pool->flusher != NULL)
		pool->flusher->fence(pool->flusher, site);
}

/* A flush starts to write lines back, and a fence waits for all that this process has flushed. */
#define pool_flush(pool, address, size) pool_flush_at(pool, address, size, FLUSH_SITE)
#define pool_fence(pool) pool_fence_at(pool, FLUSH_SITE)
#define pool_persist(pool, address, size) (pool_flush(pool, address, size), pool_fence(pool))

/* Has the host call IndexOps.tidy() soon, even if the caller is cancelled. */
static inline void
pool_request_tidy(Pool *pool)
{
	pool_header(pool)->live.tidy_awaits_room = 0;
	pool_header(pool)->live.wants_tidy = true;
}

/* A structure's entry points: values below 2^48, zero in a new pool. */
static inline uint64_t
pool_root(const Pool *pool, int which)
{
	return checked_word_value(atomic_load(&pool_header(pool)->roots[which]));
}

/*
 * Sets a root with one store, which is durable on return.  A crash leaves the old value or the new,
 * so the caller must already have persisted whatever the new one leads to.
 */
extern void pool_commit_root(Pool *pool, int which, uint64_t value);

#endif
