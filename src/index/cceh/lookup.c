/*
 * Looks up a group of hashes together; see index/lookup.h.  It asks for all their links, then for
 * their home buckets, and then for the buckets beyond, before it probes any.
 */
#include "index/cceh/operations.h"

/* A hash seldom reaches further, and the CPU then sees for itself where the reads are going. */
#define MOST_BUCKETS_AHEAD 6

static ALWAYS_INLINE void
prefetch_reach(const Table *table, const Segment *segment, uint64_t hash)
{
	uint32_t at = home_bucket(table, hash);
	uint32_t reach = reach_of(table, &segment->buckets[at], hash);

	for (uint32_t i = 0; i < reach && i < MOST_BUCKETS_AHEAD; i++)
	{
		at = next_bucket(table, at);
		__builtin_prefetch(&segment->buckets[at]);
	}
}

/* An entry with the other flag may match too, and a marker stands for entries elsewhere. */
static ALWAYS_INLINE void
probe(const Table *table, const Segment *segment, uint64_t hash, bool flag, Lookup *lookup)
{
	SegmentKeys slots;

	slots.count = segment_probe(table, segment, hash, slots.keys);
	lookup->count = 0;
	for (uint32_t i = 0; i < slots.count; i++)
		if (key_is_marker(&slots.keys[i]) || b3_flag(&slots.keys[i]) != flag)
			lookup->count = LOOKUP_UNSURE;
		else
			lookup_add(lookup, b3_row(&slots.keys[i]));
}

PoolStatus
cceh_look_up(const PoolIndex *index, const uint64_t *words, uint32_t count, bool flag,
			 Lookup *lookups)
{
	Table table = table_of(index);
	SegmentLink links[LOOKUP_GROUP];
	const Segment *segments[LOOKUP_GROUP];

	CORE_ASSERT(pool_is_entered(index->pool) && count <= LOOKUP_GROUP);
	POOL_TRY(table_load(&table));
	for (uint32_t i = 0; i < count; i++)
		links[i] = table_link(&table, position_of(words[i]));
	for (uint32_t i = 0; i < count; i++)
	{
		segments[i] = segment_at(&table, links[i]);
		if (UNLIKELY(segments[i] == NULL))
			return pool_failure(table.pool);
		__builtin_prefetch(&segments[i]->buckets[home_bucket(&table, words[i])]);
	}
	for (uint32_t i = 0; i < count; i++)
		prefetch_reach(&table, segments[i], words[i]);
	for (uint32_t i = 0; i < count; i++)
	{
		probe(&table, segments[i], words[i], flag, &lookups[i]);

		/* As in read.c: if the link has changed, a split may have let the slots be overwritten. */
		if (UNLIKELY((links[i] & LINK_OVERFLOWED) ||
					 !table_still_links(&table, position_of(words[i]), links[i])))
			lookups[i].count = LOOKUP_UNSURE;
	}
	return POOL_OK;
}
