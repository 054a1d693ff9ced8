/*
 * Bucket Hash against a sorted array, and what it promises about space and work.
 */
#include "buckethash_keys.h"
#include "index/buckethash/tables.h"
#include "support.h"

typedef struct Model
{
	IndexSweep sweep; /* first, so that it can be cast */
	uint64_t salt;
	int doomed_percent;
	BhRange doomed_range;

	BhPattern pattern;
	RowId rows;
	bool *present;
	BhPlace *sorted; /* what is present, as of the last check_contents() */
	size_t count;
	Pool pool;
	PoolIndex index;
} Model;

static BhPlace
place_of_row(const Model *model, RowId row)
{
	IndexEntry entry = bh_test_entry(&model->pattern, row, NULL);

	return bh_place_of(&entry);
}

static void
model_begin(Model *model, BhPattern pattern, RowId rows, RowId built)
{
	IndexEntry *entries = test_allocate((built + 1) * sizeof(IndexEntry));

	*model = (Model){.pattern = pattern,
					 .rows = rows,
					 .present = test_allocate(rows + 1),
					 .sorted = test_allocate(rows * sizeof(BhPlace)),
					 .index.pool = &model->pool};
	test_pool_create(&model->pool, "pool", 0);
	for (RowId row = 1; row <= built; row++)
	{
		entries[row - 1] = bh_test_entry(&pattern, row, NULL);
		model->present[row] = true;
	}
	CHECK_OK(&model->pool, bh_test_build(&model->index, entries, built));
	free(entries);
}

static void
model_end(Model *model)
{
	pool_close(&model->pool);
	free(model->present);
	free(model->sorted);
}

static PoolStatus
try_insert(Model *model, RowId row)
{
	IndexEntry entry = bh_test_entry(&model->pattern, row, NULL);
	PoolStatus status;

	if (model->present[row])
		return POOL_OK;
	pool_enter(&model->pool);
	status = buckethash_ops.insert(&model->index, &entry);
	pool_leave(&model->pool);
	model->present[row] |= status == POOL_OK;
	return status;
}

static void
insert_all(Model *model)
{
	for (RowId row = 1; row <= model->rows; row++)
		CHECK_OK(&model->pool, try_insert(model, row));
}

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	const Model *model = (const Model *) sweep;
	BhPlace place = place_of_row(model, row);

	return place >= model->doomed_range.from && place < model->doomed_range.to &&
		   (int) (mix_word(row ^ model->salt) % 100) < model->doomed_percent;
}

static void
sweep(Model *model, BhRange range, int percent)
{
	uint64_t doomed = 0;

	model->sweep.is_doomed = is_doomed;
	model->sweep.removed = model->sweep.kept = 0;
	model->doomed_range = range;
	model->doomed_percent = percent;
	for (RowId row = 1; row <= model->rows; row++)
	{
		bool goes = model->present[row] && is_doomed(&model->sweep, row);

		doomed += goes;
		model->present[row] &= !goes;
	}
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, buckethash_ops.sweep(&model->index, &model->sweep));
	pool_leave(&model->pool);
	CHECK(model->sweep.removed == doomed);
	model->salt++;
}

static void
see_entry(void *context, const IndexEntry *entry)
{
	Model *model = context;

	CHECK(entry->row <= model->rows && model->present[entry->row] && model->count < model->rows);
	CHECK(bh_place_of(entry) == place_of_row(model, entry->row));
	model->sorted[model->count++] = bh_place_of(entry);
}

static void
check_contents(Model *model)
{
	size_t expected = 0;
	uint64_t leaked = 1;

	model->count = 0;
	CHECK_OK(&model->pool, test_verify(&buckethash_ops, &model->index, see_entry, model, &leaked));
	for (RowId row = 1; row <= model->rows; row++)
		expected += model->present[row];
	CHECK(model->count == expected && leaked == 0);
	qsort(model->sorted, model->count, sizeof(BhPlace), bh_compare_places);
	for (size_t i = 1; i < model->count; i++)
		CHECK(model->sorted[i - 1] < model->sorted[i]);
}

/* Returns the number of buckets that it read. */
static size_t
check_range(Model *model, BhRange range)
{
	const BhPlace *expected = model->sorted;
	const BhPlace *end = expected + model->count;
	BhRange left = range;
	size_t buckets = 0;

	while (expected < end && *expected < range.from)
		expected++;
	for (; left.from < left.to; buckets++)
	{
		BhBatch batch;

		CHECK_OK(&model->pool,
				 IN_EPOCH(&model->pool, buckethash_read(&model->index, &left, &batch)));
		qsort(batch.entries, batch.count, sizeof(BhPlace), bh_compare_places);
		for (uint32_t i = 0; i < batch.count; i++)
			CHECK(expected < end && batch.entries[i] == *expected++ && batch.entries[i] < range.to);
	}
	CHECK(expected == end || *expected >= range.to);
	return buckets;
}

static BhRange
random_range(const Model *model)
{
	BhPlace a = place_of_row(model, 1 + random_below(model->rows));
	BhPlace b = place_of_row(model, 1 + random_below(model->rows));

	if (random_below(2) == 0)
		return (BhRange){bh_place(bh_key(a), 0), bh_place(bh_key(a), UINT64_MAX)};
	return a < b ? (BhRange){a, b} : (BhRange){b, a + 1};
}

static void
recover(Model *model, bool remakes_tables)
{
	CHECK_OK(&model->pool, test_recover(&buckethash_ops, &model->index));
	CHECK(model->index.wants_tidy && pool_root(&model->pool, BH_LOOKUP) == 0);
	if (!remakes_tables)
		return;
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, buckethash_ops.tidy(&model->index));
	pool_leave(&model->pool);
	CHECK(pool_root(&model->pool, BH_LOOKUP) != 0);
}

static void
run_random_work(BhPattern pattern, RowId rows)
{
	Model model;

	model_begin(&model, pattern, rows, random_below(2) * random_below(rows));
	for (int round = 0; round < test_size(6, 100); round++)
	{
		RowId row = random_below(rows);

		/* Some of these were swept and come back. */
		for (RowId left = random_below(rows); left > 0; left--)
			CHECK_OK(&model.pool, try_insert(&model, row++ % rows + 1));
		if (random_below(3) != 0)
			sweep(&model, random_below(2) ? BH_EVERYTHING : random_range(&model),
				  (int) random_below(130));
		if (random_below(3) == 0)
			recover(&model, random_below(2));
		check_contents(&model);
		for (int i = 0; i < 4; i++)
			check_range(&model, random_range(&model));
	}
	model_end(&model);
}

TEST(every_pattern_of_keys_matches_a_sorted_array)
{
	for (BhPattern pattern = 0; pattern < BH_PATTERNS; pattern++)
		run_random_work(pattern, (RowId) test_size(15000, 200000));
}

static uint64_t
bytes_used(const Model *model)
{
	return pool_header(&model->pool)->space.used;
}

static int
tables_on_the_way(Pool *pool, BhPlace place)
{
	BhLink link = (BhLink) pool_root(pool, BH_LOOKUP);
	int depth = 0;

	for (; bh_is_table(link); depth++)
	{
		const BhTable *table = bh_table_at(pool, link, depth);

		link = table->cells[bh_cell_of(table, place)];
	}
	return depth;
}

/* The paper's structure takes seven tables and some fifty empty buckets to get to dense keys. */
TEST(no_pattern_of_keys_wastes_space_or_deepens_the_tables)
{
	for (BhPattern pattern = 0; pattern < BH_PATTERNS; pattern++)
	{
		bool is_ordered = pattern == BH_ASCENDING || pattern == BH_DESCENDING;
		double depth = 0;
		Model model;

		model_begin(&model, pattern, (RowId) test_size(60000, 5000000), 0);
		insert_all(&model);
		for (RowId row = 1; row <= model.rows; row++)
			depth +=
				tables_on_the_way(&model.pool, place_of_row(&model, row)) / (double) model.rows;
		printf("# %s: %.1f bytes an entry, %.2f tables a search\n", bh_pattern_names[pattern],
			   (double) bytes_used(&model) / (double) model.rows, depth);
		CHECK(bytes_used(&model) < model.rows * (is_ordered ? 24 : 38));
		CHECK(depth < (pattern == BH_MAGNITUDES || pattern == BH_MIXED ? 10 : 6));
		model_end(&model);
	}
}

TEST(one_key_a_million_times_takes_linear_space_and_work)
{
	Model model;

	model_begin(&model, BH_ONE_KEY, 1000000, 0);
	for (RowId row = 1; row <= model.rows; row++)
	{
		IndexEntry entry = bh_test_entry(&model.pattern, row, NULL);

		CHECK_OK(&model.pool, IN_EPOCH(&model.pool, buckethash_ops.insert(&model.index, &entry)));
		model.sorted[model.count++] = bh_place_of(&entry);
		if (row % (model.rows / 4) != 0)
			continue;
		CHECK(bytes_used(&model) < row * 20);
		CHECK(tables_on_the_way(&model.pool, bh_place_of(&entry)) <= 5);
	}
	CHECK(check_range(&model, (BhRange){model.sorted[0], model.sorted[model.count - 1] + 1}) <
		  model.rows / 200);
	model_end(&model);
}

TEST(an_emptied_index_shrinks_to_one_bucket_and_reuses_its_space)
{
	uint64_t first_size = 0;
	Model model;

	model_begin(&model, BH_MIXED, 20000, 0);
	for (int round = 0; round < 4; round++)
	{
		insert_all(&model);
		sweep(&model, BH_EVERYTHING, 100);
		check_contents(&model);
		CHECK(check_range(&model, BH_EVERYTHING) == 1 && tables_on_the_way(&model.pool, 0) == 0);
		first_size = round == 0 ? bytes_used(&model) : first_size;
		CHECK(bytes_used(&model) <= first_size + first_size / 5);
	}
	model_end(&model);
}

/* The limit rises slowly, so that both buckets and tables are refused. */
TEST(a_pool_that_cannot_grow_refuses_inserts_and_still_sweeps)
{
	int refusals = 0;
	Model model;

	model_begin(&model, BH_MAGNITUDES, 8000, 0);
	for (RowId row = 1; row <= model.rows;)
	{
		PoolStatus status;

		test_limit_file_size(pool_header(&model.pool)->space.size);
		status = try_insert(&model, row);
		if (status != POOL_OK)
		{
			CHECK(status == POOL_SYSTEM_ERROR);
			refusals++;
			check_contents(&model);
			test_limit_file_size(pool_header(&model.pool)->space.size + POOL_HEADER_SIZE);
			CHECK_OK(&model.pool,
					 pool_reserve(&model.pool, pool_header(&model.pool)->space.size + 1));
		}
		row += status == POOL_OK;
	}
	sweep(&model, BH_EVERYTHING, 80);
	check_contents(&model);
	test_limit_file_size(UINT64_MAX);
	CHECK(refusals > 20);
	model_end(&model);
}

TEST(unsuitable_input_is_rejected)
{
	IndexEntry with_body = {.row = 1, .size = 8, .body = &test_seed};
	BhBuilder builder;
	Model model;

	model_begin(&model, BH_RANDOM, 1, 0);
	CHECK(IN_EPOCH(&model.pool, buckethash_ops.insert(&model.index, &with_body)) == POOL_REJECTED);
	CHECK(buckethash_build_begin(&builder, &model.index, 101) == POOL_REJECTED);
	CHECK_OK(&model.pool, buckethash_build_begin(&builder, &model.index, 100));
	CHECK_OK(&model.pool, buckethash_build_add(&builder, bh_place(2, 1)));
	CHECK(buckethash_build_add(&builder, bh_place(1, 2)) == POOL_REJECTED);
	model_end(&model);
}
