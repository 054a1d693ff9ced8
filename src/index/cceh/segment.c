/*
 * Work on a whole segment.
 */
#include "index/cceh/segment.h"

#define MAX_BUCKETS (CCEH_MAX_SLOTS / CCEH_BUCKET_SLOTS)

uint32_t
cceh_segment_gather(const Table *table, const Segment *segment, Span span, CcehKey *keys)
{
	uint32_t count = 0;

	for (uint32_t at = 0; at < table->buckets; at++)
		for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
		{
			bool is_used = slot_copy(&segment->buckets[at], slot, &keys[count]);

			count += is_used & span_holds(span, keys[count].prefix);
		}
	return count;
}

typedef struct Reaches
{
	uint8_t of[MAX_BUCKETS][REACH_CLASSES];
} Reaches;

static inline void
reaches_cover(Reaches *reaches, const Table *table, uint64_t hash, uint32_t at, bool counts)
{
	uint32_t home = home_bucket(table, hash);
	uint32_t distance = (at - home + (at < home ? table->buckets : 0)) & -(uint32_t) counts;
	uint8_t *reach = &reaches->of[home][hash % REACH_CLASSES];

	*reach = (uint8_t) (distance > *reach ? distance : *reach);
}

static inline uint64_t
reaches_in_word(const Reaches *reaches, uint32_t at, int slot)
{
	const uint8_t *pair = &reaches->of[at][2 * slot];

	return (uint64_t) (pair[0] | pair[1] << 8) << SLOT_CONTENT_BITS;
}

static inline void
place(Bucket *bucket, int slot, const CcehKey *key)
{
	atomic_init(&bucket->hashes[slot], key->prefix);
	atomic_init(&bucket->words[slot], key->tail);
}

/* Keys that fit their home go first, so that as few as possible are displaced. */
void
cceh_segment_write(const Table *table, Segment *segment, const CcehKey *keys, uint32_t count)
{
	uint8_t used[MAX_BUCKETS] = {0};
	uint16_t displaced[CCEH_MAX_SLOTS];
	uint32_t displaced_count = 0;
	Reaches reaches = {0};

	memset(segment->buckets, 0, table->buckets * sizeof(Bucket));
	for (uint32_t i = 0; i < count; i++)
	{
		uint32_t home = home_bucket(table, keys[i].prefix);

		if (used[home] < CCEH_BUCKET_SLOTS)
			place(&segment->buckets[home], used[home]++, &keys[i]);
		else
			displaced[displaced_count++] = (uint16_t) i;
	}
	for (uint32_t i = 0; i < displaced_count; i++)
	{
		const CcehKey *key = &keys[displaced[i]];
		uint32_t at = home_bucket(table, key->prefix);

		while (used[at] == CCEH_BUCKET_SLOTS)
			at = next_bucket(table, at);
		place(&segment->buckets[at], used[at]++, key);
		reaches_cover(&reaches, table, key->prefix, at, true);
	}
	for (uint32_t at = 0; at < table->buckets; at++)
		for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
			atomic_init(&segment->buckets[at].words[slot],
						slot_content(&segment->buckets[at], slot) |
							reaches_in_word(&reaches, at, slot));
	pool_flush(table->pool, segment->buckets, table->buckets * sizeof(Bucket));
}

/* Reaches are never flushed: recovery calls this after a crash. */
void
cceh_segment_tighten(const Table *table, Segment *segment, Span span)
{
	Reaches reaches = {0};

	for (uint32_t at = 0; at < table->buckets; at++)
		for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
		{
			uint64_t hash = slot_hash(&segment->buckets[at], slot);
			bool is_used = slot_content(&segment->buckets[at], slot) != 0;

			reaches_cover(&reaches, table, hash, at, is_used & span_holds(span, hash));
		}
	for (uint32_t at = 0; at < table->buckets; at++)
		for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
		{
			_Atomic uint64_t *word = &segment->buckets[at].words[slot];
			uint64_t old = atomic_load_explicit(word, memory_order_relaxed);
			uint64_t tight = (old & SLOT_CONTENT) | reaches_in_word(&reaches, at, slot);

			if (tight != old)
				atomic_store_explicit(word, tight, memory_order_release);
		}
}
