/*
 * Entries for CCEH's tests.
 */
#include "cceh_keys.h"

#include "support.h"

static uint64_t
random_hash(RowId row)
{
	return mix_word(mix_word(test_seed) + row);
}

static uint64_t
repeated_hash(RowId row)
{
	uint64_t noise = random_hash(row);

	return random_hash((noise >> 32) % (UINT64_C(1) << noise % 14));
}

static uint64_t
colliding_hash(RowId row)
{
	uint64_t noise = random_hash(row);

	switch (mix_word(noise) % 8)
	{
		case 0:
			return noise % 4 - 2;
		case 1:
		case 2:
			return noise << 16;
		case 3:
			return noise;
		case 4:
			return noise >> (row / 64 % 12);
		default:
			return random_hash(0) ^ (uint32_t) noise;
	}
}

const HashForm hashes_as_in_use = {{CCEH_SEGMENT_SIZE}, random_hash};
const HashForm hashes_random = {{POOL_UNIT}, random_hash};
const HashForm hashes_repeated = {{POOL_UNIT}, repeated_hash};
const HashForm hashes_colliding = {{POOL_UNIT}, colliding_hash};

IndexEntry
hashed_entry(const void *form, RowId row, uint64_t *body)
{
	return (IndexEntry){
		.row = row, .prefix = ((const HashForm *) form)->hash(row), .flag = row % 7 == 0};
}

static int
compare_entries(const void *a, const void *b)
{
	B3Key left = b3_key_of(a);
	B3Key right = b3_key_of(b);

	if (left.prefix != right.prefix)
		return left.prefix < right.prefix ? -1 : 1;
	return (left.tail > right.tail) - (left.tail < right.tail);
}

void
hashed_sort(IndexEntry *entries, size_t count)
{
	if (count > 0)
		qsort(entries, count, sizeof(IndexEntry), compare_entries);
}

PoolStatus
hashed_build(PoolIndex *index, IndexEntry *entries, size_t count)
{
	CcehBuilder *builder = cceh_build_begin(index, count, CCEH_DEFAULT_FILL_PERCENT);

	hashed_sort(entries, count);
	for (size_t i = 0; i < count; i++)
		CHECK_OK(index->pool, cceh_build_add(builder, &entries[i]));
	return cceh_build_finish(builder);
}

PoolStatus
hashed_search(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	CcehBatch batch;

	*found = false;
	for (CcehCursor cursor = cceh_cursor_on(entry->prefix); !cursor.is_done && !*found;)
	{
		POOL_TRY(cceh_read(index, &cursor, &batch));
		for (uint32_t i = 0; i < batch.count; i++)
			*found |= batch.keys[i].tail == b3_tail(entry->flag, entry->row);
	}
	return POOL_OK;
}
