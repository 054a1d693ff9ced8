/*
 * A bucket: a hash table of one page, which holds the entries from the end of the bucket before it
 * up to its own.
 */
#ifndef PMACCEL_BUCKETHASH_BUCKET_H
#define PMACCEL_BUCKETHASH_BUCKET_H

#include <inttypes.h>

#include "index/buckethash/buckethash.h"
#include "pmem/alloc.h"

/* The pool's roots. */
enum
{
	BH_FIRST_BUCKET,
	BH_LOOKUP /* where a search starts; zero from a crash until the tables are remade */
};

/* A block's unit number, above a bit that is set for a lookup table.  Zero leads nowhere. */
typedef uint32_t BhLink;

static inline BhLink
bh_link(PoolOffset offset, bool is_table)
{
	return (BhLink) (offset / POOL_UNIT) << 1 | is_table;
}

static inline PoolOffset
bh_offset(BhLink link)
{
	return (PoolOffset) (link >> 1) * POOL_UNIT;
}

static inline bool
bh_is_table(BhLink link)
{
	return link & 1;
}

/* What a block is.  The values are arbitrary, so that damage is unlikely to make one. */
enum
{
	BH_KIND_BUCKET = 0x62d1c3a7,
	BH_KIND_RETIRED = 0x1e5b90f4, /* a bucket that was merged into the one before it */
	BH_KIND_TABLE = 0x74ab2e59
};

/* Free if its tail is zero, or if its entry lies past the bucket's end. */
typedef struct BhSlot
{
	_Atomic uint64_t key;
	_Atomic uint64_t tail;
} BhSlot;

#define BH_LINE_SLOTS 4
#define BH_LINES (BH_BUCKET_SLOTS / BH_LINE_SLOTS)

typedef struct BhStoredEnd
{
	_Atomic uint64_t key;
	_Atomic uint64_t tail;
	_Atomic BhLink next;
} BhStoredEnd;

typedef struct BhBucket
{
	PoolBlock block;
	_Atomic uint32_t kind;

	/* Changes whenever a slot becomes free.  Its lowest bit says which end is the true one. */
	_Atomic uint32_t version;
	BhStoredEnd ends[2];

	/* How many lines past each line the entries that hash to it may lie.  Never flushed. */
	_Atomic uint8_t reach[CACHE_LINE];

	BhSlot slots[BH_BUCKET_SLOTS];
} BhBucket;

_Static_assert(offsetof(BhBucket, reach) == CACHE_LINE, "a version and its end share a line");
_Static_assert(sizeof(BhSlot) * BH_LINE_SLOTS == CACHE_LINE, "no slot lies in two lines");
_Static_assert(sizeof(BhBucket) == 4096, "a bucket is one page of memory");

/* A bucket as of one version. */
typedef struct BhView
{
	BhBucket *bucket;
	BhLink link;
	BhLink next;
	uint32_t version;
	BhPlace end;
} BhView;

static inline PoolStatus
bh_damaged(Pool *pool, BhLink link, const char *what)
{
	return pool_fail(pool, POOL_DAMAGED, "block %" PRIu64 " %s", bh_offset(link), what);
}

static inline uint32_t
bh_home_line(uint64_t key)
{
	return (uint32_t) ((mix_word(key) >> 32) * BH_LINES >> 32);
}

static inline uint32_t
bh_line_after(uint32_t line, uint32_t distance)
{
	return line + distance < BH_LINES ? line + distance : line + distance - BH_LINES;
}

/* How many lines past its home the entry in a slot lies. */
static inline uint32_t
bh_displacement(uint64_t key, uint32_t slot)
{
	return bh_line_after(slot / BH_LINE_SLOTS, BH_LINES - bh_home_line(key));
}

static inline uint32_t
bh_reach(const BhBucket *bucket, uint32_t line)
{
	uint32_t reach = atomic_load_explicit(&bucket->reach[line], memory_order_acquire);

	return reach < BH_LINES ? reach : BH_LINES - 1;
}

/* Points a view at a bucket without reading from it. */
static inline PoolStatus
bh_view_begin(Pool *pool, BhLink link, BhView *view)
{
	view->link = link;
	view->bucket = pool_at(pool, bh_offset(link), sizeof(BhBucket));
	return view->bucket != NULL ? POOL_OK : pool_failure(pool);
}

/*
 * Asks for the lines that a search for a key starts with, so that their waits overlap.  Unless
 * it is inlined first, GCC takes a function that only prefetches to do nothing, and drops its
 * calls.
 */
static ALWAYS_INLINE void
bh_prefetch(const BhBucket *bucket, uint32_t home)
{
	__builtin_prefetch(bucket);
	__builtin_prefetch(bucket->reach);
	__builtin_prefetch(&bucket->slots[(size_t) home * BH_LINE_SLOTS]);
	__builtin_prefetch(&bucket->slots[(size_t) bh_line_after(home, 1) * BH_LINE_SLOTS]);
}

/* Without the bucket's lock, what was read since the view counts only if this holds afterwards. */
static inline bool
bh_view_is_current(const BhView *view)
{
	return atomic_load_explicit(&view->bucket->version, memory_order_acquire) == view->version;
}

static inline bool
bh_is_retired(const BhBucket *bucket)
{
	return atomic_load_explicit(&bucket->kind, memory_order_acquire) == BH_KIND_RETIRED;
}

/* Fills in the rest of a view.  The bucket must end after "floor", so that no walk can cycle. */
static ALWAYS_INLINE PoolStatus
bh_view_read(Pool *pool, BhView *view, BhPlace floor)
{
	const BhBucket *bucket = view->bucket;
	uint32_t kind = atomic_load_explicit(&bucket->kind, memory_order_acquire);

	if (UNLIKELY(kind != BH_KIND_BUCKET && kind != BH_KIND_RETIRED))
		return bh_damaged(pool, view->link, "is no bucket");
	do
	{
		const BhStoredEnd *end;

		view->version = atomic_load_explicit(&bucket->version, memory_order_acquire);
		end = &bucket->ends[view->version & 1];
		view->end = bh_place(atomic_load_explicit(&end->key, memory_order_acquire),
							 atomic_load_explicit(&end->tail, memory_order_acquire));
		view->next = atomic_load_explicit(&end->next, memory_order_acquire);
	} while (UNLIKELY(!bh_view_is_current(view)));
	if (UNLIKELY(view->end <= floor || (view->next == 0) != (view->end == BH_END)))
		return bh_damaged(pool, view->link, "is out of order in the list of buckets");
	return POOL_OK;
}

/* Where a walk along the list begins. */
static inline BhView
bh_view_before_first(const Pool *pool)
{
	return (BhView){.next = (BhLink) pool_root(pool, BH_FIRST_BUCKET)};
}

/* Moves a view on to the next bucket, which must exist. */
static inline PoolStatus
bh_view_next(Pool *pool, BhView *view)
{
	if (bh_is_table(view->next))
		return bh_damaged(pool, view->next, "is no bucket");
	POOL_TRY(bh_view_begin(pool, view->next, view));
	return bh_view_read(pool, view, view->end);
}

/* For those who hold the bucket's lock, or have the pool to themselves. */
static inline BhPlace
bh_slot_entry(const BhSlot *slot)
{
	return bh_place(atomic_load_explicit(&slot->key, memory_order_relaxed),
					atomic_load_explicit(&slot->tail, memory_order_relaxed));
}

static inline bool
bh_is_held(BhPlace entry, BhPlace end)
{
	return (bh_tail(entry) != 0) & (entry < end);
}

/* Of the places after "low", up to and with "high", the one that ends in the most zero bits. */
static inline BhPlace
bh_roundest(BhPlace low, BhPlace high)
{
	BhPlace difference = low ^ high;
	int bit = bh_key(difference) != 0 ? 127 - __builtin_clzll(bh_key(difference))
									  : 63 - __builtin_clzll(bh_tail(difference));

	return high >> bit << bit;
}

/* Writes and flushes a bucket that nothing links to yet. */
extern PoolStatus bh_bucket_write(Pool *pool, PoolOffset offset, const BhPlace *entries,
								  uint32_t count, BhPlace end, BhLink next);

/* The rest need the bucket's lock, or the pool to themselves. */

/* A bucket's entries, and the slot of each. */
typedef struct BhContents
{
	uint32_t count;
	BhPlace entries[BH_BUCKET_SLOTS];
	uint8_t slots[BH_BUCKET_SLOTS];
} BhContents;

extern void bh_gather(const BhView *view, BhContents *contents);

/* The first free slot in so many lines, from a distance past a home line on; or NULL. */
extern BhSlot *bh_find_free(const BhView *view, uint32_t home, uint32_t distance, uint32_t lines);

/* Puts an entry in a free slot, and does not flush it. */
extern void bh_fill_slot(BhBucket *bucket, BhSlot *slot, BhPlace entry);

/* Makes each line's reach what the bucket's entries need. */
extern void bh_measure_reach(const BhView *view);

/* Durably gives a bucket another end, and updates the view.  Needs the structure lock too. */
extern void bh_commit_end(Pool *pool, BhView *view, BhPlace end, BhLink next);

#endif
