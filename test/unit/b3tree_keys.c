/*
 * Keys for the B³-tree's tests.
 */
#include "b3tree_keys.h"

#include "support.h"

#define ROWS_PER_STRETCH 90

/* For shared_form. */
#define AGREEING_ROWS 200
#define AGREEING_KEYS 300
#define ODD_ONE_IN 12

static int
compare_bodies(const void *context, const void *stored, const void *key)
{
	uint32_t stored_size = b3_body_size(stored);
	uint32_t key_size = b3_body_size(key);
	int order = memcmp((const uint16_t *) stored + 1, (const uint16_t *) key + 1,
					   (stored_size < key_size ? stored_size : key_size) - sizeof(uint16_t));

	return order != 0 ? order : (int) stored_size - (int) key_size;
}

const TestForm word_form = {{1024, NULL}, 16, 16, false, false};
const TestForm pair_form = {{2048, compare_bodies}, 16, 16, false, false};
const TestForm tuple_form = {{8192, compare_bodies}, 8, B3_MAX_BODY(8192), false, false};
const TestForm deep_form = {{1024, compare_bodies}, 64, B3_MAX_BODY(1024), false, false};
const TestForm plain_form = {{2048, compare_bodies}, 16, 16, true, false};
const TestForm shared_form = {{1024, compare_bodies}, 128, 128, false, true};

static IndexEntry
agreeing_entry(const TestForm *form, RowId row, uint64_t noise, uint64_t *body)
{
	bool is_odd_one = row > AGREEING_ROWS && noise % ODD_ONE_IN == 0;

	for (uint32_t i = 0; i < form->max_body / sizeof(uint64_t); i++)
		body[i] = mix_word(i + is_odd_one * noise);
	body[0] = form->max_body | (noise >> 16) % AGREEING_KEYS << 16;
	return (IndexEntry){.row = row, .size = form->max_body, .body = body};
}

static uint64_t
prefix_for(RowId row, uint64_t noise)
{
	switch (mix_word(test_seed + row / ROWS_PER_STRETCH) % 6)
	{
		case 0:
			return (UINT64_C(1) << 63) + row;
		case 1:
			return (UINT64_C(1) << 62) - row;
		case 2:
			return 42 + noise % 2;
		case 3:
			return noise % 4 - 2;
		default:
			return noise;
	}
}

IndexEntry
test_entry(const void *form, RowId row, uint64_t *body)
{
	const TestForm *sizes = form;
	uint64_t noise = mix_word(mix_word(test_seed) + row);
	uint64_t more_noise = mix_word(noise);
	IndexEntry entry = {.row = row, .prefix = prefix_for(row, noise), .flag = more_noise % 16 == 0};
	uint32_t spread = (sizes->max_body - sizes->min_body) / sizeof(uint64_t) + 1;

	if (sizes->mostly_agree)
		return agreeing_entry(sizes, row, noise, body);

	/* The flag stands for NULL, which has no body. */
	if (entry.flag || (sizes->shape.compare == NULL && more_noise % 31 != 0))
		return entry;
	entry.size =
		sizes->min_body + (uint32_t) ((more_noise >> 8) % spread >> (more_noise >> 4) % 4) * 8;
	entry.body = memset(body, (int) ((more_noise >> 32) % 3), entry.size);
	*(uint16_t *) body = (uint16_t) entry.size;
	return entry;
}

int
test_entry_compare(const void *a, const void *b, void *form)
{
	const IndexEntry *left = a;
	const IndexEntry *right = b;
	int order = 0;

	if (left->prefix != right->prefix)
		return left->prefix < right->prefix ? -1 : 1;
	if (left->flag != right->flag)
		return left->flag - right->flag;
	if (((const B3Shape *) form)->compare != NULL && left->size > 0)
		order = compare_bodies(NULL, left->body, right->body);
	return order != 0 ? order : (left->row > right->row) - (left->row < right->row);
}

PoolStatus
test_build(PoolIndex *index, IndexEntry *entries, size_t count)
{
	B3Builder *builder = b3tree_build_begin(index, B3_DEFAULT_FILL_PERCENT,
											((const TestForm *) index->shape)->is_plain);

	if (count > 0)
		qsort_r(entries, count, sizeof(IndexEntry), test_entry_compare, (void *) index->shape);
	for (size_t i = 0; i < count; i++)
	{
		B3Key key = b3_key_of(&entries[i]);

		CHECK_OK(index->pool, b3tree_build_add(builder, &key));
	}
	return b3tree_build_finish(builder);
}

PoolStatus
test_search(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	B3Key key = b3_key_of(entry);
	B3Place before = b3_place_before(index->shape, &key);
	B3Place after = b3_place_after(index->shape, &key);
	uint64_t body[TEST_BODY_WORDS];
	B3Key copy;
	B3Batch batch = {.keys = &copy, .limit = 1, .bodies = (char *) body, .body_room = sizeof(body)};

	POOL_TRY(b3tree_read(index, &before, &after, entry->row % 2, &batch));
	*found = batch.count == 1 && !batch.more && b3_row(&copy) == entry->row;
	return POOL_OK;
}
