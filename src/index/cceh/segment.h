/*
 * Segments: their buckets and slots, and the search for a hash in one.
 */
#ifndef PMACCEL_CCEH_SEGMENT_H
#define PMACCEL_CCEH_SEGMENT_H

#include "index/cceh/directory.h"

/*
 * A slot is a hash and a word.  The word's low bits are its content: zero if the slot is free, an
 * entry's tail, or this marker, which says that more entries of the hash may have spilled.
 */
#define SLOT_MARKER (UINT64_C(1) << (ROW_BITS + 1))
#define SLOT_CONTENT_BITS 48
#define SLOT_CONTENT ((UINT64_C(1) << SLOT_CONTENT_BITS) - 1)

/*
 * The word's two high bytes belong to the bucket.  The hashes that are at home there fall into
 * eight classes, and each byte is the reach of one: how many buckets further on they may lie.
 */
#define REACH_CLASSES (2 * CCEH_BUCKET_SLOTS)

typedef struct Bucket
{
	_Alignas(CACHE_LINE) _Atomic uint64_t hashes[CCEH_BUCKET_SLOTS];
	_Atomic uint64_t words[CCEH_BUCKET_SLOTS];
} Bucket;

typedef struct Segment
{
	SegmentHead head;
	Bucket buckets[];
} Segment;

_Static_assert(sizeof(Bucket) == CACHE_LINE && sizeof(Segment) == CACHE_LINE, "one line each");
_Static_assert(CCEH_MAX_SLOTS / CCEH_BUCKET_SLOTS <= UINT8_MAX, "a reach fits a byte");

/* Room for the contents of one segment. */
typedef struct SegmentKeys
{
	uint32_t count;
	CcehKey keys[CCEH_MAX_SLOTS];
} SegmentKeys;

static inline bool
key_is_marker(const CcehKey *key)
{
	return key->tail >= SLOT_MARKER;
}

static inline bool
keys_have_marker(const SegmentKeys *slots)
{
	for (uint32_t i = 0; i < slots->count; i++)
		if (key_is_marker(&slots->keys[i]))
			return true;
	return false;
}

static inline Segment *
segment_at(const Table *table, SegmentLink link)
{
	return pool_at(table->pool, segment_offset(link), table->segment_size);
}

/* Loads the table, and finds the segment of a position. */
static ALWAYS_INLINE PoolStatus
segment_find(Table *table, uint64_t position, SegmentLink *link, Segment **segment)
{
	POOL_TRY(table_load(table));
	*link = table_link(table, position);
	*segment = segment_at(table, *link);
	return LIKELY(*segment != NULL) ? POOL_OK : pool_failure(table->pool);
}

static inline uint32_t
home_bucket(const Table *table, uint64_t hash)
{
	return (uint16_t) hash * table->buckets >> 16;
}

static inline uint32_t
next_bucket(const Table *table, uint32_t bucket)
{
	return bucket + 1 == table->buckets ? 0 : bucket + 1;
}

/* The paper's four buckets of probing arrive together, in about the time of one. */
#define PREFETCHED_BUCKETS 4

static ALWAYS_INLINE void
segment_prefetch(const Table *table, const Segment *segment, uint64_t hash)
{
	uint32_t at = home_bucket(table, hash);

#pragma GCC unroll 4
	for (int i = 0; i < PREFETCHED_BUCKETS; i++, at = next_bucket(table, at))
		__builtin_prefetch(&segment->buckets[at]);
}

static inline uint32_t
reach_word(uint64_t hash)
{
	return hash % REACH_CLASSES / 2;
}

static inline uint32_t
reach_shift(uint64_t hash)
{
	return SLOT_CONTENT_BITS + hash % 2 * 8;
}

static inline uint32_t
reach_of(const Table *table, const Bucket *home, uint64_t hash)
{
	uint64_t word = atomic_load_explicit(&home->words[reach_word(hash)], memory_order_acquire);
	uint32_t reach = (uint8_t) (word >> reach_shift(hash));

	return reach < table->buckets ? reach : table->buckets - 1;
}

static inline uint64_t
slot_hash(const Bucket *bucket, int slot)
{
	return atomic_load_explicit(&bucket->hashes[slot], memory_order_acquire);
}

static inline uint64_t
slot_content(const Bucket *bucket, int slot)
{
	return atomic_load_explicit(&bucket->words[slot], memory_order_acquire) & SLOT_CONTENT;
}

/* Needs the segment's lock. */
static inline void
slot_set_content(Bucket *bucket, int slot, uint64_t content)
{
	uint64_t word = atomic_load_explicit(&bucket->words[slot], memory_order_relaxed);

	atomic_store_explicit(&bucket->words[slot], (word & ~SLOT_CONTENT) | content,
						  memory_order_release);
}

/* Copies a slot without a lock.  False if it is free, or was given to another entry meanwhile. */
static inline bool
slot_copy(const Bucket *bucket, int slot, CcehKey *key)
{
	uint64_t content = slot_content(bucket, slot);

	*key = (CcehKey){slot_hash(bucket, slot), content, NULL};
	return content != 0 && slot_content(bucket, slot) == content;
}

/* Copies the slots of a hash, marker and all, and returns how many.  There must be room for all. */
static ALWAYS_INLINE uint32_t
segment_probe(const Table *table, const Segment *segment, uint64_t hash, CcehKey *keys)
{
	uint32_t at = home_bucket(table, hash);
	uint32_t left = reach_of(table, &segment->buckets[at], hash);
	uint32_t count = 0;

	for (;; at = next_bucket(table, at))
	{
		const Bucket *bucket = &segment->buckets[at];

#pragma GCC unroll 4
		for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
			if (slot_hash(bucket, slot) == hash)
				count += slot_copy(bucket, slot, &keys[count]) && keys[count].prefix == hash;
		if (LIKELY(left-- == 0))
			return count;
	}
}

/* Copies the slots whose hashes lie in the span, markers too, and returns how many. */
extern uint32_t cceh_segment_gather(const Table *table, const Segment *segment, Span span,
									CcehKey *keys);

/* Fills and flushes the buckets of a segment that nothing leads to.  The keys must fit. */
extern void cceh_segment_write(const Table *table, Segment *segment, const CcehKey *keys,
							   uint32_t count);

/* Sets every reach to what the entries in the span need.  Needs the segment's lock. */
extern void cceh_segment_tighten(const Table *table, Segment *segment, Span span);

#endif
