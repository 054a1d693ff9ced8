/*
 * Insertion: linear probing from the home bucket, under the segment's lock.
 */
#include "index/cceh/operations.h"

/*
 * A segment splits when this share of its buckets in a row are full, which with random hashes comes
 * at about 93%.  Equal or clustered hashes get there sooner, and then probe on.
 */
#define PROBE_SHARE 4
#define SPLIT_PERCENT 85

/* Each split makes the hash's segment deeper or overflowed, unless the pool is damaged. */
#define MAX_SPLITS (2 * CCEH_MAX_DEPTH)

/* See may_split_again(). */
#define SPILLS_PER_RETRY 64
#define LINKS_PER_SPILL 16

/* cceh_insert_many() asks for an entry's buckets so many entries ahead, and its link twice as many.
 */
#define INSERTS_AHEAD 8

/* A locked segment. */
typedef struct Target
{
	Table table;
	SegmentLink link;
	Segment *segment;
} Target;

typedef struct Vacancy
{
	uint32_t distance;
	Bucket *bucket;
	int slot;
} Vacancy;

static ALWAYS_INLINE PoolStatus
lock_target(Target *target, uint64_t hash)
{
	Table *table = &target->table;
	uint64_t position = position_of(hash);

	for (;;)
	{
		POOL_TRY(segment_find(table, position, &target->link, &target->segment));
		segment_prefetch(table, target->segment, hash);
		pool_lock(table->pool, POOL_LOCK_SEGMENT, segment_offset(target->link));
		if (LIKELY(table_still_links(table, position, target->link)))
			return POOL_OK;
		pool_unlock(table->pool, POOL_LOCK_SEGMENT, segment_offset(target->link));
	}
}

/* Lazy deletion: a slot whose hash a split has given to another segment is free. */
static ALWAYS_INLINE uint32_t
free_slots(const Target *target, const Bucket *bucket)
{
	uint32_t slots = 0;

#pragma GCC unroll 4
	for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
		slots |= (uint32_t) (slot_content(bucket, slot) == 0) << slot;
	if (slots != 0)
		return slots;
#pragma GCC unroll 4
	for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
		slots |= (uint32_t) (table_link(&target->table, position_of(slot_hash(bucket, slot))) !=
							 target->link)
				 << slot;
	return slots;
}

static ALWAYS_INLINE bool
find_within(const Target *target, uint64_t hash, uint32_t buckets, Vacancy *vacancy)
{
	uint32_t at = home_bucket(&target->table, hash);

	for (uint32_t distance = 0; distance < buckets; distance++)
	{
		Bucket *bucket = &target->segment->buckets[at];
		uint32_t slots = free_slots(target, bucket);

		if (slots != 0)
		{
			*vacancy = (Vacancy){distance, bucket, __builtin_ctz(slots)};
			return true;
		}
		at = next_bucket(&target->table, at);
	}
	return false;
}

static __attribute__((noinline)) bool
find_far_off(const Target *target, uint64_t hash, Vacancy *vacancy)
{
	const Table *table = &target->table;
	Span span = cceh_span_at(table, position_of(hash), target->link);
	SegmentKeys all;

	all.count = cceh_segment_gather(table, target->segment, span, all.keys);
	return all.count * 100 < table_slots(table) * SPLIT_PERCENT &&
		   find_within(target, hash, table->buckets, vacancy);
}

static ALWAYS_INLINE void
fill_vacancy(const Target *target, const Vacancy *vacancy, uint64_t hash, uint64_t content)
{
	const Table *table = &target->table;
	Bucket *home = &target->segment->buckets[home_bucket(table, hash)];
	Bucket *bucket = vacancy->bucket;

	CORE_ASSERT(pool_holds_lock(table->pool, POOL_LOCK_SEGMENT, segment_offset(target->link)));
	CORE_ASSERT(content != 0 && content <= SLOT_CONTENT);
	CORE_ASSERT(vacancy->distance < table->buckets);
	if (vacancy->distance > reach_of(table, home, hash))
	{
		_Atomic uint64_t *word = &home->words[reach_word(hash)];
		uint64_t others = *word & ~((uint64_t) UINT8_MAX << reach_shift(hash));

		atomic_store_explicit(word, others | (uint64_t) vacancy->distance << reach_shift(hash),
							  memory_order_release);
	}
	slot_set_content(bucket, vacancy->slot, 0);
	atomic_store_explicit(&bucket->hashes[vacancy->slot], hash, memory_order_release);

	/* Stores to one line reach the medium in order: a crash leaves the slot free, or whole. */
	slot_set_content(bucket, vacancy->slot, content);
	pool_persist(table->pool, bucket, sizeof(*bucket));
}

/* A segment that overflowed under a smaller directory can now split. */
static bool
must_spill(const Target *target, uint64_t hash)
{
	const Table *table = &target->table;

	return (target->link & LINK_OVERFLOWED) &&
		   span_size(cceh_span_at(table, position_of(hash), target->link)) == table_step(table);
}

/*
 * The segment may have overflowed only because the disk was full, so a few of the entries that
 * would spill ask for a split again.  That reads the directory: the larger it is, the fewer ask.
 */
static bool
may_split_again(const Table *table, RowId row)
{
	return mix_word(row) % (SPILLS_PER_RETRY + (UINT64_C(1) << table->depth) / LINKS_PER_SPILL) ==
		   0;
}

static ALWAYS_INLINE PoolStatus
insert_locked(const Target *target, const IndexEntry *entry, bool is_first_try, bool *needs_split)
{
	const Table *table = &target->table;
	uint64_t hash = entry->prefix;
	SegmentKeys same;
	Vacancy vacancy;

	same.count = segment_probe(table, target->segment, hash, same.keys);
	if (UNLIKELY(same.count > 0) && keys_have_marker(&same))
		return cceh_spill_insert(table->pool, entry);
	if (UNLIKELY(!find_within(target, hash, table->buckets / PROBE_SHARE, &vacancy)) &&
		!find_far_off(target, hash, &vacancy))
	{
		*needs_split =
			!must_spill(target, hash) || (is_first_try && may_split_again(table, entry->row));
		return *needs_split ? POOL_OK : cceh_spill_insert(table->pool, entry);
	}

	/* A marker that leads to nothing does no harm, so it goes in before its first entry. */
	fill_vacancy(target, &vacancy, hash,
				 same.count < CCEH_INLINE_ROWS ? b3_tail(entry->flag, entry->row) : SLOT_MARKER);
	return same.count < CCEH_INLINE_ROWS ? POOL_OK : cceh_spill_insert(table->pool, entry);
}

PoolStatus
cceh_insert(PoolIndex *index, const IndexEntry *entry)
{
	Target target = {.table = table_of(index)};

	CORE_ASSERT(pool_is_entered(index->pool));
	for (int splits = 0; splits < MAX_SPLITS; splits++)
	{
		PoolStatus status;
		bool needs_split = false;

		POOL_TRY(lock_target(&target, entry->prefix));
		status = insert_locked(&target, entry, splits == 0, &needs_split);
		pool_unlock(index->pool, POOL_LOCK_SEGMENT, segment_offset(target.link));
		if (LIKELY(!needs_split))
			return status;
		status = cceh_split(&target.table, position_of(entry->prefix), target.link);

		/* An overflowed segment can do without the split. */
		if (splits > 0 || !(target.link & LINK_OVERFLOWED) ||
			!pool_is_out_of_space(index->pool, status))
			POOL_TRY(status);
	}
	return pool_fail(index->pool, POOL_DAMAGED, "a segment stays full however often it splits");
}

PoolStatus
cceh_insert_many(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	Table table = table_of(index);

	POOL_TRY(table_load(&table));
	for (uint32_t i = 0; i < count + 2 * INSERTS_AHEAD; i++)
	{
		uint32_t near = i - INSERTS_AHEAD;
		SegmentLink link;
		Segment *segment;

		if (i < count)
			__builtin_prefetch(&table.directory->links[position_of(entries[i].prefix) >>
													   (POSITION_BITS - table.depth)]);
		if (near < count)
		{
			POOL_TRY(segment_find(&table, position_of(entries[near].prefix), &link, &segment));
			segment_prefetch(&table, segment, entries[near].prefix);
		}
		if (i >= 2 * INSERTS_AHEAD)
			POOL_TRY(cceh_insert(index, &entries[i - 2 * INSERTS_AHEAD]));
	}
	return POOL_OK;
}
