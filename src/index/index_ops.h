/*
 * What a structure offers the adapter.  Building and searching differ too much between structures
 * to share a signature, so each declares those in its own header.
 *
 * Every operation is called inside an epoch.  insert(), drop() and contains() run beside readers,
 * each other and one of tidy(), sweep() and walk().  Those three, recover() and verify() never
 * overlap each other, and may call pool_pause().  Nothing writes beside verify(), and nothing at
 * all runs beside recover().
 */
#ifndef PMACCEL_INDEX_OPS_H
#define PMACCEL_INDEX_OPS_H

#include "pmem/alloc.h"
#include "pmem/hash.h"

/* Names a table row.  Never zero, below 2^ROW_BITS, and ordered as the table is. */
typedef uint64_t RowId;
#define ROW_BITS 43

/* Stored in pools: never renumber. */
typedef enum IndexKind
{
	INDEX_B3TREE = 1,
	INDEX_SSTREE = 2,
	INDEX_CCEH = 3,
	INDEX_BUCKETHASH = 4,
	INDEX_FBRTREE = 5,
	INDEX_WBTREE = 6
} IndexKind;

/*
 * A key and its row.  What the key's parts mean is up to the structure, but walk() and verify()
 * must show each entry exactly as it was given.
 */
typedef struct IndexEntry
{
	RowId row;
	uint64_t prefix;
	bool flag;
	uint32_t size;    /* of the body; may be zero */
	const void *body; /* aligned to 8 bytes when given to a structure */
} IndexEntry;

static inline uint64_t
entry_fingerprint(const IndexEntry *entry)
{
	return mix_bytes(entry->prefix, entry->body, entry->size) ^ ((uint64_t) entry->flag << 63);
}

/* A hash of the key and the row. */
static inline uint64_t
entry_hash(const IndexEntry *entry, uint64_t seed)
{
	return mix_word(entry_fingerprint(entry) + mix_word(entry->row ^ seed));
}

/* How much it matters that another process calls tidy().  Nothing depends on its coming. */
typedef enum WorkerNeed
{
	WORKER_UNNEEDED,
	WORKER_SOON,
	WORKER_NOW
} WorkerNeed;

typedef struct BuildCrew BuildCrew;

/* A structure in a pool. */
typedef struct PoolIndex
{
	Pool *pool;
	const void *shape;       /* the structure's own description of its keys; not stored */
	bool wants_tidy;         /* set by insert(), or by recover() for what needs new blocks */
	WorkerNeed wants_worker; /* set by insert(), or by tidy() if work is left */
	uint32_t writer_delay;   /* set by insert(): microseconds to sleep, if another is in tidy() */
	uint64_t tidy_budget;    /* about how many bytes tidy() may rewrite */
	bool tidy_is_unfinished; /* set by tidy(), if it leaves work that is beyond an insert's means */
	uint64_t tidy_awaits_room; /* set with it, if that work must wait for so much pool_room() */
	BuildCrew *crew;           /* NULL unless a bulk build has helpers; see build_crew.h */
	uint64_t memo[16];         /* what the structure remembers between calls; zero at first */
} PoolIndex;

#define TIDY_UNLIMITED 0
#define MAX_DROPPED_AT_ONCE 256

typedef struct IndexSweep IndexSweep;
struct IndexSweep
{
	/* Is this row's entry to go?  Called with no lock held. */
	bool (*is_doomed)(IndexSweep *sweep, RowId row);
	/* If not NULL, may sleep between two steps.  Called outside the epoch, with no lock held. */
	void (*pace)(IndexSweep *sweep);
	uint64_t removed;
	uint64_t kept;
	/* For pace() to go by: about how much of the pool the sweep has visited, and has changed. */
	uint64_t bytes_read;
	uint64_t bytes_written;
};

/* As pool_pause().  A sleep inside the epoch would keep writers from reusing freed blocks. */
static inline void
sweep_pause(IndexSweep *sweep, Pool *pool)
{
	CORE_ASSERT(pool_is_entered(pool) && pool_holds_no_lock(pool));
	pool_watch_folios(pool);
	pool_leave(pool);
	pool->host->check_interrupts();
	if (sweep->pace != NULL)
		sweep->pace(sweep);
	pool_enter(pool);
}

typedef void (*EntryVisitor)(void *context, const IndexEntry *entry);

typedef struct IndexOps
{
	IndexKind kind;

	/* Adds an entry that is not there yet, durably.  A failure leaves the structure as it was. */
	PoolStatus (*insert)(PoolIndex *index, const IndexEntry *entry);

	/*
	 * Optional: insert() for each of several entries, but faster, because their waits for memory
	 * overlap.  A failure may leave some of them in.
	 */
	PoolStatus (*insert_many)(PoolIndex *index, const IndexEntry *entries, uint32_t count);

	/*
	 * Removes the entries of up to MAX_DROPPED_AT_ONCE rows, as far as that is cheap.  It may leave
	 * any of them, as when a split gets in its way.  The keys only say where to look.
	 */
	PoolStatus (*drop)(PoolIndex *index, const IndexEntry *entries, uint32_t count);
	bool drops_alone; /* drop() must not overlap itself, tidy(), sweep() or walk() */

	/*
	 * Looks for this very entry, the way that a query for its key would.  So it misses an entry
	 * that damage to the pages above it has hidden.  It writes nothing.
	 */
	PoolStatus (*contains)(PoolIndex *index, const IndexEntry *entry, bool *found);

	/*
	 * Optional, for entries without bodies: contains() for each of many.  A structure has it if
	 * lookups in turn could take far longer, as of many rows of one key.
	 */
	PoolStatus (*contains_many)(PoolIndex *index, const IndexEntry *entries, uint32_t count,
								bool *found);

	/*
	 * Shows each entry that is in from its beginning to its end, at least once, and perhaps others.
	 * It writes nothing, and calls the visitor with no lock held.
	 */
	PoolStatus (*walk)(PoolIndex *index, EntryVisitor visit, void *context);

	/* Optional: reorganizes, after an insert asked for it.  May be put off, or cut short. */
	PoolStatus (*tidy)(PoolIndex *index);
	bool tidies_when_idle; /* also call tidy(), unasked, before an idle pool is cleaned */

	/*
	 * Durably removes the doomed among all entries that were in when it began, and gives space
	 * back.  It must get the removing done even when the pool cannot grow.
	 */
	PoolStatus (*sweep)(PoolIndex *index, IndexSweep *sweep);

	/*
	 * After a crash: finishes what was half done, and marks every block in use.  It must not
	 * allocate or free, and may itself crash.  The pool may be damaged in any way, so the host
	 * calls verify() next.  PoolLive.words are zero, as after a clean start.
	 */
	PoolStatus (*recover)(PoolIndex *index, PoolMarks *marks);

	/* Checks every invariant, marks every block in use, and shows the visitor every entry. */
	PoolStatus (*verify)(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context);
} IndexOps;

#endif
