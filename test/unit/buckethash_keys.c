/*
 * Keys for Bucket Hash's tests.
 */
#include "buckethash_keys.h"

#include "support.h"

#define ZERO (UINT64_C(1) << 63)
#define NEGATIVE_KEYS 500
#define STRETCH_ROWS 150

const char *const bh_pattern_names[BH_PATTERNS] = {
	"random",   "ascending",  "descending", "dense",    "high bits", "one key",
	"few keys", "magnitudes", "clusters",   "extremes", "mixed",
};

static uint64_t
key_for(BhPattern pattern, RowId row, uint64_t noise)
{
	switch (pattern)
	{
		case BH_ASCENDING:
			return ZERO - NEGATIVE_KEYS + row;
		case BH_DESCENDING:
			return ZERO + NEGATIVE_KEYS - row;
		case BH_DENSE:
			return ZERO + noise % 65536 - 32768;
		case BH_HIGH_BITS:
			return noise << 44;
		case BH_ONE_KEY:
			return ZERO + 7;
		case BH_FEW_KEYS:
			return mix_word(noise % 50);
		case BH_MAGNITUDES:
			return mix_word(noise) >> noise % 64;
		case BH_CLUSTERS:
			return mix_word(noise % 5) + row;
		case BH_EXTREMES:
			return noise % 4 - 2;
		default:
			return noise;
	}
}

IndexEntry
bh_test_entry(const void *pattern, RowId row, uint64_t *body)
{
	BhPattern chosen = *(const BhPattern *) pattern;
	uint64_t noise = mix_word(mix_word(test_seed) ^ row);

	if (chosen == BH_MIXED)
		chosen = (BhPattern) (mix_word(test_seed + row / STRETCH_ROWS) % BH_MIXED);
	return (IndexEntry){.row = row,
						.prefix = key_for(chosen, row, noise),
						.flag = chosen == BH_EXTREMES && noise >> 63};
}

int
bh_compare_places(const void *a, const void *b)
{
	return (*(const BhPlace *) a > *(const BhPlace *) b) -
		   (*(const BhPlace *) a < *(const BhPlace *) b);
}

PoolStatus
bh_test_build(PoolIndex *index, IndexEntry *entries, size_t count)
{
	BhPlace *sorted = test_allocate((count + 1) * sizeof(BhPlace));
	BhBuilder builder;

	for (size_t i = 0; i < count; i++)
		sorted[i] = bh_place_of(&entries[i]);
	qsort(sorted, count, sizeof(BhPlace), bh_compare_places);
	CHECK_OK(index->pool, buckethash_build_begin(&builder, index, BH_DEFAULT_FILL_PERCENT));
	for (size_t i = 0; i < count; i++)
		CHECK_OK(index->pool, buckethash_build_add(&builder, sorted[i]));
	free(sorted);
	return buckethash_build_finish(&builder);
}

PoolStatus
bh_test_search(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	BhPlace place = bh_place_of(entry);
	BhRange only = {place, place + 1};
	BhBatch batch;

	POOL_TRY(buckethash_read(index, &only, &batch));
	*found = batch.count == 1 && batch.entries[0] == place;
	return POOL_OK;
}
