/*
 * The B³-tree against a sorted array, under seeded random work, in every key form.
 */
#include "b3tree_keys.h"
#include "support.h"

#define BATCH 50

typedef struct Model
{
	IndexSweep sweep; /* first, so that it can be cast */
	Pool pool;
	PoolIndex index;
	IndexEntry *entries; /* by row */
	bool *present;
	RowId rows;
	int doomed_percent;
	RowId doomed_from;
	uint64_t salt;
	IndexEntry *sorted;
	size_t count;
	size_t visited;
} Model;

static void
model_begin(Model *model, const TestForm *form, RowId rows, RowId built)
{
	*model = (Model){.index = {.pool = &model->pool, .shape = form},
					 .entries = test_allocate((rows + 1) * sizeof(IndexEntry)),
					 .present = test_allocate(rows + 1),
					 .sorted = test_allocate((rows + 1) * sizeof(IndexEntry)),
					 .rows = rows};
	test_pool_create(&model->pool, "pool", 0);
	for (RowId row = 1; row <= rows; row++)
	{
		uint64_t body[TEST_BODY_WORDS];
		IndexEntry *entry = &model->entries[row];

		*entry = test_entry(form, row, body);
		entry->body =
			entry->size == 0 ? NULL : memcpy(test_allocate(entry->size), body, entry->size);
		model->sorted[row - 1] = *entry;
		model->present[row] = row <= built;
	}
	CHECK_OK(&model->pool, test_build(&model->index, model->sorted, built));
}

static void
model_end(Model *model)
{
	for (RowId row = 1; row <= model->rows; row++)
		free((void *) model->entries[row].body);
	free(model->entries);
	free(model->present);
	free(model->sorted);
	pool_close(&model->pool);
}

static void
insert(Model *model, RowId row)
{
	if (model->present[row])
		return;
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, b3tree_ops.insert(&model->index, &model->entries[row]));
	pool_leave(&model->pool);
	model->present[row] = true;
}

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	const Model *model = (const Model *) sweep;

	return row >= model->doomed_from &&
		   (int) (mix_word(row + model->salt) % 100) < model->doomed_percent;
}

static void
sweep(Model *model, RowId from, int percent)
{
	uint64_t removed = 0;
	uint64_t kept = 0;

	model->sweep = (IndexSweep){.is_doomed = is_doomed};
	model->doomed_from = from;
	model->doomed_percent = percent;
	model->salt = random_word();
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, b3tree_ops.sweep(&model->index, &model->sweep));
	pool_leave(&model->pool);
	for (RowId row = 1; row <= model->rows; row++)
	{
		removed += model->present[row] && is_doomed(&model->sweep, row);
		model->present[row] &= !is_doomed(&model->sweep, row);
		kept += model->present[row];
	}
	CHECK(model->sweep.removed == removed && model->sweep.kept == kept);
}

/* Drops a stretch of neighbours, as a scan would.  With no other writer, none is left. */
static void
drop(Model *model, size_t first, size_t count)
{
	count = count < model->count - first ? count : model->count - first;
	CHECK_OK(&model->pool,
			 IN_EPOCH(&model->pool,
					  b3tree_ops.drop(&model->index, model->sorted + first, (uint32_t) count)));
	for (size_t i = first; i < first + count; i++)
		model->present[model->sorted[i].row] = false;
}

static void
expect_next(void *context, const IndexEntry *entry)
{
	Model *model = context;

	CHECK(model->visited < model->count && entry->row == model->sorted[model->visited].row);
	CHECK(entry_fingerprint(entry) == entry_fingerprint(&model->sorted[model->visited++]));
}

static void
check_contents(Model *model)
{
	uint64_t leaked = 1;

	model->count = model->visited = 0;
	for (RowId row = 1; row <= model->rows; row++)
		if (model->present[row])
			model->sorted[model->count++] = model->entries[row];
	qsort_r(model->sorted, model->count, sizeof(IndexEntry), test_entry_compare,
			(void *) model->index.shape);
	CHECK_OK(&model->pool, test_verify(&b3tree_ops, &model->index, expect_next, model, &leaked));
	CHECK(model->visited == model->count && leaked == 0);
}

static size_t
rank_of(const Model *model, const IndexEntry *entry)
{
	size_t rank = 0;

	while (rank < model->count &&
		   test_entry_compare(&model->sorted[rank], entry, (void *) model->index.shape) < 0)
		rank++;
	return rank;
}

/* Reads from one entry up to another, present or not, in batches that resume by key. */
static void
check_range(Model *model, const IndexEntry *from, const IndexEntry *to, bool backward)
{
	const B3Shape *shape = model->index.shape;
	B3Key ends[2] = {b3_key_of(from), b3_key_of(to)};
	B3Place lower = b3_place_before(shape, &ends[0]);
	B3Place upper = b3_place_before(shape, &ends[1]);
	size_t first = rank_of(model, from);
	size_t end = rank_of(model, to);
	uint64_t bodies[2 * TEST_BODY_WORDS];
	uint64_t last_body[TEST_BODY_WORDS];
	B3Key keys[BATCH];
	B3Batch batch = {.keys = keys,
					 .limit = 1 + (uint32_t) random_below(BATCH),
					 .bodies = (char *) bodies,
					 .body_room = sizeof(bodies),
					 .more = true,
					 .wants_beyond = first <= end && random_below(2) == 0};

	while (batch.more)
	{
		B3Key last;

		CHECK_OK(&model->pool, IN_EPOCH(&model->pool, b3tree_read(&model->index, &lower, &upper,
																  backward, &batch)));
		for (uint32_t i = 0; i < batch.count; i++)
			CHECK(first < end && b3_row(&keys[i]) == model->sorted[backward ? --end : first++].row);
		if (batch.count == 0)
			break;
		last = b3_key_copy(&keys[batch.count - 1], last_body);
		*(backward ? &upper : &lower) =
			backward ? b3_place_before(shape, &last) : b3_place_after(shape, &last);
	}
	CHECK(first >= end && !batch.more);
	CHECK(batch.has_beyond == (batch.wants_beyond && (backward ? end > 0 : first < model->count)));
	CHECK(!batch.has_beyond ||
		  b3_row(&batch.beyond) == model->sorted[backward ? end - 1 : first].row);
}

static void
run_random_work(const TestForm *form, RowId rows)
{
	Model model;

	model_begin(&model, form, rows, random_below(2) * random_below(rows));
	for (int round = 0; round < test_size(12, 200); round++)
	{
		/* Some of these were swept and come back. */
		for (RowId row = 1 + random_below(rows), left = random_below(rows); left > 0; left--)
			insert(&model, row = row % rows + 1);
		if (random_below(2) == 0)
			sweep(&model, random_below(2) * random_below(rows), (int) random_below(120));
		if (random_below(4) == 0)
			CHECK_OK(&model.pool, test_recover(&b3tree_ops, &model.index));
		for (int i = 0; i < 5; i++)
			drop(&model, random_below(model.count + 1), random_below(MAX_DROPPED_AT_ONCE + 1));
		check_contents(&model);
		for (int i = 0; i < 20; i++)
			check_range(&model, &model.entries[1 + random_below(rows)],
						&model.entries[1 + random_below(rows)], i % 2);
	}
	model_end(&model);
}

TEST(words_match_a_sorted_array)
{
	run_random_work(&word_form, 40000);
}

TEST(pairs_match_a_sorted_array)
{
	run_random_work(&pair_form, 20000);
}

TEST(tuples_match_a_sorted_array)
{
	run_random_work(&tuple_form, 5000);
}

TEST(a_tall_tree_matches_a_sorted_array)
{
	run_random_work(&deep_form, 5000);
}

TEST(plain_leaves_match_a_sorted_array)
{
	run_random_work(&plain_form, 5000);
}

TEST(leaves_that_swell_when_packed_match_a_sorted_array)
{
	run_random_work(&shared_form, 5000);
}

TEST(an_emptied_tree_shrinks_to_one_page)
{
	uint64_t used = 0;
	Model model;

	model_begin(&model, &deep_form, 5000, 0);
	for (int round = 0; round < 4; round++)
	{
		uint64_t free_units = 0;

		for (RowId row = 1; row <= model.rows; row++)
			insert(&model, row);
		sweep(&model, 0, 100);
		free_units = pool_header(&model.pool)->space.queues[0].length;
		used = round == 0 ? pool_header(&model.pool)->space.used : used;
		CHECK(pool_header(&model.pool)->space.used ==
			  POOL_HEADER_SIZE + (free_units + 1) * POOL_UNIT);
		CHECK(pool_header(&model.pool)->space.used <= used + used / 10);
	}
	model_end(&model);
}

static void
use_keys(Model *model, bool ascending)
{
	for (RowId row = 1; row <= model->rows; row++)
	{
		free((void *) model->entries[row].body);
		model->entries[row] = (IndexEntry){.row = row, .prefix = ascending ? row : random_word()};
	}
}

TEST(ascending_keys_fill_their_pages)
{
	Model model;

	model_begin(&model, &word_form, 100000, 0);
	use_keys(&model, true);
	for (RowId row = 1; row <= model.rows; row++)
		insert(&model, row);
	check_contents(&model);
	CHECK(pool_header(&model.pool)->space.used < model.rows * 7);
	model_end(&model);
}

TEST(a_queue_without_sweeps_keeps_few_pages)
{
	const RowId backlog = 20000;
	Model model;

	model_begin(&model, &word_form, 200000, 0);
	use_keys(&model, true);
	for (RowId row = 1; row <= model.rows + backlog; row++)
	{
		if (row <= model.rows)
			insert(&model, row);
		if (row > backlog)
			CHECK_OK(&model.pool,
					 IN_EPOCH(&model.pool,
							  b3tree_ops.drop(&model.index, &model.entries[row - backlog], 1)));
	}
	CHECK(pool_header(&model.pool)->space.used < backlog * 10);
	CHECK(pool_header(&model.pool)->space.used - POOL_HEADER_SIZE <=
		  (pool_header(&model.pool)->space.queues[0].length + 4) * POOL_UNIT);
	model_end(&model);
}

static uint64_t lines_flushed;

static void
count_lines(const Flusher *self, const void *address, size_t size, const char *site)
{
	lines_flushed += ((uintptr_t) address % CACHE_LINE + size + CACHE_LINE - 1) / CACHE_LINE;
}

static void
ignore_fence(const Flusher *self, const char *site)
{
}

/* The paper's measure. */
TEST(an_insert_or_a_delete_flushes_few_lines)
{
	static const Flusher counter = {count_lines, ignore_fence};
	double per_insert;
	double per_delete;
	Model model;

	model_begin(&model, &word_form, 300000, 0);
	use_keys(&model, false);
	model.pool.flusher = &counter;
	for (RowId row = 1; row <= model.rows; row++)
		insert(&model, row);
	per_insert = (double) lines_flushed / (double) model.rows;
	lines_flushed = 0;
	for (int percent = 10; percent <= 100; percent += 10)
		sweep(&model, 0, percent);
	per_delete = (double) lines_flushed / (double) model.rows;
	printf("# cache lines flushed: %.2f for an insert, %.2f for a delete\n", per_insert,
		   per_delete);
	CHECK(per_insert >= 2 && per_insert < 2.6 && per_delete >= 1 && per_delete < 2.5);
	model_end(&model);
}
