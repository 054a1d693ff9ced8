/*
 * Particular kinds of damage that once passed for sound.  test_fuzz.c looks for more.
 */
#include "b3tree_keys.h"
#include "buckethash_keys.h"
#include "index/b3tree/page.h"
#include "index/buckethash/bucket.h"
#include "sample.h"

static IndexEntry
key_equal_to_row(const void *shape, RowId row, uint64_t *body)
{
	return (IndexEntry){.row = row, .prefix = row};
}

static const Subject serial_buckethash = {
	.name = "serial", &buckethash_ops, NULL, 100, key_equal_to_row, bh_test_build, bh_test_search};

/* Opens a fresh sample, and gives its digest. */
static uint64_t
open_sample(const Subject *subject, Pool *pool)
{
	Sample sample = sample_make(subject);

	free(sample.bytes);
	CHECK_OK(pool, pool_open(pool, test_host(0), 1, SAMPLE_FILE));
	return sample.digest;
}

/* A zeroed slot is a free slot, so no verifier can miss the entry.  Only the digest can. */
TEST(the_digest_changes_when_an_entry_whose_key_is_its_row_is_lost)
{
	Pool pool;
	PoolIndex index = {.pool = &pool};
	uint64_t before = open_sample(&serial_buckethash, &pool);
	BhBucket *bucket =
		pool_at(&pool, bh_offset((BhLink) pool_root(&pool, BH_FIRST_BUCKET)), sizeof(BhBucket));
	int lost = 0;

	for (BhSlot *slot = bucket->slots; slot < bucket->slots + BH_BUCKET_SLOTS; slot++)
	{
		uint64_t after;

		if (atomic_exchange(&slot->tail, 0) == 0)
			continue;
		CHECK_OK(&pool, verify_and_digest(&serial_buckethash, &index, &after));
		CHECK(after != before);
		before = after;
		lost++;
	}
	CHECK(lost > 0);
	pool_close(&pool);
}

TEST(a_frontier_or_size_that_would_fail_the_next_allocation_is_noticed)
{
	Pool pool;
	PoolIndex index = {.pool = &pool};
	uint64_t digest = open_sample(&serial_buckethash, &pool);
	PoolSpace *space = &pool_header(&pool)->space;

	space->used += 4;
	CHECK(verify_and_digest(&serial_buckethash, &index, &digest) == POOL_DAMAGED);
	space->used -= 4;
	CHECK_OK(&pool, verify_and_digest(&serial_buckethash, &index, &digest));
	space->size = space->used - POOL_HEADER_SIZE;
	CHECK(verify_and_digest(&serial_buckethash, &index, &digest) == POOL_DAMAGED);
	pool_close(&pool);
}

/* Makes the allocator hand out its first free block of each size again and again. */
static void
loop_free_lists(Pool *pool)
{
	for (int i = 0; i < POOL_SIZE_CLASSES; i++)
	{
		FreeQueue *queue = &pool_header(pool)->space.queues[i];

		if (queue->length == 0)
			continue;
		((PoolBlock *) pool_at(pool, (PoolOffset) queue->head * POOL_UNIT, 1))->next = queue->head;
		queue->length = 1000;
	}
}

/* A writer then overwrites its own new blocks, so it must trust nothing that it reads back. */
TEST(a_free_list_that_loops_is_noticed_and_crashes_no_writer)
{
	for (int round = 0; round < 10; round++, test_seed++)
		for (int i = 0; i < subject_count; i++)
		{
			const Subject *subject = subjects[i];
			Pool pool;
			PoolIndex index = {.pool = &pool, .shape = subject->shape};
			uint64_t digest = open_sample(subject, &pool);
			PoolOffset offset;

			CHECK_OK(&pool, pool_allocate(&pool, 4096U << round % 2 * 2, &offset));
			CHECK_OK(&pool, pool_free(&pool, offset, 4096U << round % 2 * 2));
			loop_free_lists(&pool);
			CHECK(verify_and_digest(subject, &index, &digest) == POOL_DAMAGED);
			for (RowId row = 1; row <= (RowId) subject->rows; row++)
				insert_row(subject, &index, (RowId) subject->rows + row);
			subject_sweep(subject, &index, (RowId) subject->rows, 90);
			pool_close(&pool);
		}
}

#define ROWS_PER_PREFIX 2

/* Of the two entries with each prefix, the one with the later row sorts first by its body. */
static IndexEntry
reversed_pair(const void *shape, RowId row, uint64_t *body)
{
	body[0] = sizeof(uint64_t) | (row % ROWS_PER_PREFIX) << 16;
	return (IndexEntry){
		.row = row, .prefix = (row - 1) / ROWS_PER_PREFIX, .size = sizeof(uint64_t), .body = body};
}

static PoolStatus
find_bare_separator(void *found, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	if (key->body == NULL)
		*(uint32_t *) found = offset;
	return POOL_OK;
}

/* Such a separator is in order with both its neighbours, but not with the entry after them. */
TEST(a_row_in_a_separator_without_a_body_is_noticed)
{
	const Subject pairs = {
		.name = "pairs", &b3tree_ops, &pair_form, 1000, reversed_pair, test_build, test_search};
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = pairs.shape};
	Tree tree = tree_of(&index);
	uint32_t offset = 0;
	uint64_t digest;
	bool found;
	Page *root;
	Node *separator;
	RowId first_row;
	Link link;

	test_pool_create(&pool, "pool", 1 << 20);
	CHECK_OK(&pool, subject_build(&pairs, &index, (RowId) pairs.rows));
	root = root_page(&tree, &link);
	CHECK(root != NULL && root->level == 1);
	CHECK_OK(&pool, page_walk(&tree, root, find_bare_separator, &offset, &link));
	CHECK(offset != 0);
	separator = node_at(root, offset);
	first_row = separator->prefix * ROWS_PER_PREFIX + 1;
	separator->word |= (first_row + 1) << NODE_TAIL_SHIFT;

	CHECK_OK(&pool, subject_search(&pairs, &index, first_row, &found));
	CHECK(!found);
	CHECK(verify_and_digest(&pairs, &index, &digest) == POOL_DAMAGED);
	pool_close(&pool);
}

static PoolStatus
mark_node_dead(void *page, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	node_at(page, offset)->word |= NODE_DEAD;
	return POOL_OK;
}

/*
 * The dead bit means nothing in an inner page, so the verifier passes it.  A merge that took such
 * separators for dead would gather more of them than fit a page.
 */
TEST(dead_bits_in_inner_pages_do_not_mislead_a_merge)
{
	const Subject words = {
		.name = "words", &b3tree_ops, &word_form, 20000, test_entry, test_build, test_search};
	const RowId rows = (RowId) words.rows;
	const int swept_percent = 60;
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = words.shape};
	Tree tree = tree_of(&index);
	Contents children = {0};
	uint64_t digest;
	Page *root;
	Link link;

	test_pool_create(&pool, "pool", 4 << 20);
	CHECK_OK(&pool, subject_build(&words, &index, rows));
	root = root_page(&tree, &link);
	CHECK(root != NULL && root->level == 2);
	CHECK_OK(&pool, inner_gather(&tree, root, &children));
	for (uint32_t i = 0; i <= children.count; i++)
	{
		Page *inner = page_at(&tree, children.links[i], 1);

		CHECK_OK(&pool, page_walk(&tree, inner, mark_node_dead, inner, &link));
	}

	/* Only the first leaves are swept, so most inner pages keep their dead bits until they merge.
	 */
	CHECK_OK(&pool, subject_sweep(&words, &index, rows / 100, 100));
	CHECK_OK(&pool, subject_sweep(&words, &index, rows, swept_percent));
	CHECK_OK(&pool, verify_and_digest(&words, &index, &digest));
	CHECK(digest == digest_of_rows(&words, rows / 100 + 1, rows, swept_percent));
	pool_close(&pool);
}
