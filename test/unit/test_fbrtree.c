/*
 * The FBR-tree against a pass over all rows, in every shape, and on the data that trouble R-trees.
 */
#include "fbrtree_model.h"

#define AMPLE (64U << 20)

static const FbrShape shapes[] = {
	{.dimensions = 2},
	{.dimensions = 2, .boxes = true},
	{.dimensions = 1, .node_slots = 5},
	{.dimensions = 3, .boxes = true, .node_slots = 6},
	{.dimensions = 8, .node_slots = 12},
	{.dimensions = FBR_MAX_DIMENSIONS, .boxes = true},
};

static const FbrShape points = {.dimensions = 2};
static const FbrShape boxes = {.dimensions = 2, .boxes = true};

static double
random_place(void)
{
	return (double) random_below(1000000) / 1000000 * FBR_TEST_SPAN;
}

/* Most bounds are some row's own coordinates, so they fall on the sides of nodes. */
static double
random_bound(const Spatial *model, int i)
{
	double bound = spatial_key(model, random_below(model->last_row + 1))[i];

	return isnan(bound) || random_below(4) == 0 ? random_place() : bound;
}

static FbrQuery
random_query(const Spatial *model)
{
	int dimensions = model->shape.dimensions;
	FbrQuery query =
		fbr_test_query(&model->shape, random_below(2) ? FBR_UNORDERED : 1 + random_below(5));

	query.values = random_below(16) != 0;
	query.nulls = random_below(2);
	query.ties_are_unordered = random_below(2);
	query.slack = random_below(4) == 0 ? 5 : 0;
	query.extent_slack = random_below(4) == 0 ? 0.2 : 0;
	query.axis = (int) random_below((uint64_t) dimensions);
	for (uint64_t bounds = random_below(6); bounds > 0; bounds--)
	{
		int i = (int) random_below((uint64_t) fbr_key_length(&model->shape));

		(random_below(2) ? query.least : query.most)[i] = random_bound(model, i);
	}
	for (int axis = 0; axis < dimensions; axis++)
	{
		query.target[axis] = random_below(100) == 0 ? NAN : random_bound(model, axis);
		query.target[dimensions + axis] = query.target[axis] + (double) random_below(2) * 30;
	}
	return query;
}

static size_t
check_queries(Spatial *model, int count)
{
	size_t matches = 0;

	spatial_verify(model);
	while (count-- > 0)
	{
		FbrQuery query = random_query(model);

		matches += spatial_check_cursor(model, &query, random_below(2) ? AMPLE : 40000, NULL);
		spatial_check_search(model, &query);
	}
	return matches;
}

static void
run_differential(bool futures)
{
	for (size_t i = 0; i < LENGTH(shapes); i++)
	{
		int rows = test_size(1500, 40000);
		int queries = test_size(8, 100);
		Spatial *model = spatial_create(shapes[i], 4 * (size_t) rows);
		size_t matches = check_queries(model, 2);

		model->shape.futures = futures;
		model->shape.list_slots = 200;
		for (int row = 0; row < rows; row++)
			spatial_add(model, NULL);
		spatial_build(model, i % 2 == futures ? AMPLE : 8192);
		for (int percent = 10; percent <= 100; percent += 45)
		{
			matches += check_queries(model, queries);
			for (int row = 0; row < rows; row++)
				spatial_insert(model, NULL);
			matches += check_queries(model, queries);
			spatial_sweep(model, percent);
		}
		CHECK(check_queries(model, 2) == 0 && matches > (size_t) rows);
		CHECK(pool_root(&model->pool, 0) == 0);
		spatial_destroy(model);
	}
}

TEST(searches_agree_with_a_pass_over_all_rows)
{
	run_differential(false);
}

TEST(searches_agree_with_futures)
{
	run_differential(true);
}

#define UPHEAVAL_ROWS 40000

static void
cause_upheaval(Spatial *model)
{
	for (int i = 0; i < 150 && model->last_row < UPHEAVAL_ROWS; i++)
		spatial_insert(model, NULL);
	if (random_below(3) == 0)
		spatial_sweep(model, 15);
	if (random_below(10) > 0)
		return;
	pool_close(&model->pool);
	test_pool_create(&model->pool, "pool", 0);
	spatial_build(model, AMPLE);
}

TEST(a_suspended_search_outlasts_splits_merges_and_rebuilds)
{
	for (FbrOrder order = FBR_UNORDERED; order <= FBR_DESCENDING; order++)
	{
		Spatial *model = spatial_create(shapes[order % 4], UPHEAVAL_ROWS);
		FbrQuery query = fbr_test_query(&model->shape, order);

		model->shape.list_slots = 100;
		for (int futures = 0; futures < 2; futures++)
		{
			model->shape.futures = futures;
			for (int i = 0; i < 2000 && model->last_row < UPHEAVAL_ROWS; i++)
				spatial_insert(model, NULL);
			CHECK(spatial_check_cursor(model, &query, 40000, cause_upheaval) > 1000);
		}
		spatial_destroy(model);
	}
}

TEST(a_recheck_drops_just_what_a_sweep_removed)
{
	Spatial *model = spatial_create(boxes, 3000);
	FbrQuery query = fbr_test_query(&model->shape, FBR_UNORDERED);
	FbrCursor *cursor = fbrtree_cursor_create(test_host(0), &boxes, AMPLE);
	FbrMatch *before = test_allocate(3000 * sizeof(FbrMatch));
	FbrBatch batch = {.more = true};
	size_t dropped = 0;

	model->shape.futures = true;
	while (model->last_row < 3000)
		spatial_insert(model, NULL);
	for (fbrtree_cursor_start(cursor, &query); batch.more;)
	{
		uint32_t count;
		uint32_t kept = 0;

		CHECK_OK(&model->pool,
				 IN_EPOCH(&model->pool, fbrtree_cursor_next(cursor, &model->index, &batch)));
		count = batch.count;
		memcpy(before, batch.matches, count * sizeof(FbrMatch));
		spatial_sweep(model, 20);
		CHECK_OK(&model->pool,
				 IN_EPOCH(&model->pool, fbrtree_batch_recheck(&model->index, &batch, count / 3)));
		for (uint32_t i = 0; i < count; i++)
			if (i < count / 3 || model->rows[before[i].row].present)
				CHECK(batch.matches[kept++].row == before[i].row);
		CHECK(batch.count == kept);
		dropped += count - kept;
	}
	CHECK(dropped > 100);
	free(before);
	fbrtree_cursor_destroy(cursor);
	spatial_destroy(model);
}

static struct
{
	Spatial *model;
	int stalls;
	int changes;
} stall;

/* Runs in the midst of a reader's visit to a leaf, as another process. */
static void
change_under_reader(const double *key)
{
	Spatial *model = stall.model;
	double copy[2] = {key[0], key[1]};

	if (stall.stalls++ > 0)
		return;
	model->pool.host = test_host(1);
	for (int change = 1; change <= stall.changes; change++)
	{
		spatial_insert(model, copy);
		if (change % 32 == 0)
			spatial_sweep(model, 2);
	}
	model->pool.host = test_host(0);
}

static double
stalling_distance(const FbrQuery *query, const double *key)
{
	change_under_reader(key);
	return fbr_test_distance(query, key);
}

static void
stalling_visit(void *judge, const FbrMatch *matches, uint32_t count)
{
	change_under_reader(matches[0].key);
	judge_matches(judge, matches, count);
}

/* The paper's 8-bit version would come round to the value that the reader had noted. */
TEST(a_reader_stalled_through_more_than_256_changes_is_right)
{
	static const int changes[] = {255, 256, 257, 512, 3000};

	for (size_t i = 0; i < 4 * LENGTH(changes); i++)
	{
		Spatial *model = stall.model = spatial_create(points, 4000);
		FbrQuery query = fbr_test_query(&model->shape, FBR_EUCLIDEAN);
		Judge judge;

		/* The reader shares this mapping, so it must not be outgrown. */
		pool_close(&model->pool);
		test_pool_create(&model->pool, "pool", 4U << 20);
		model->shape.futures = i % 2;
		model->shape.list_slots = 70;
		while (model->last_row < 500)
			spatial_insert(model, (double[]){random_place(), random_place()});
		stall.stalls = 0;
		stall.changes = changes[i / 4];
		query.distance = stalling_distance;
		if (i % 4 < 2)
			spatial_check_cursor(model, &query, AMPLE, NULL);
		else
		{
			judge = judge_begin(model, &query, false);
			pool_enter(&model->pool);
			CHECK_OK(&model->pool, fbrtree_search(&model->index, &query, stalling_visit, &judge));
			pool_leave(&model->pool);
			judge_end(&judge);
		}
		CHECK(stall.stalls > 1);
		spatial_verify(model);
		spatial_destroy(model);
	}
}

static size_t
check_every_way(Spatial *model, FbrQuery query)
{
	size_t matches = spatial_check_search(model, &query);

	for (query.order = FBR_UNORDERED; query.order <= FBR_EUCLIDEAN; query.order++)
		CHECK(spatial_check_cursor(model, &query, 4U << 20, NULL) == matches);
	return matches;
}

TEST(a_hundred_thousand_copies_of_one_point_take_linear_space)
{
	const size_t copies = 100000;
	const double key[] = {3, 4};

	for (int built = 0; built < 2; built++)
	{
		Spatial *model = spatial_create(points, copies);
		FbrQuery query = fbr_test_query(&model->shape, FBR_UNORDERED);

		while (model->last_row < copies)
			built ? (void) spatial_add(model, key) : spatial_insert(model, key);
		if (built)
			spatial_build(model, AMPLE);
		CHECK(pool_header(&model->pool)->space.used < copies * 64);
		query.least[0] = query.most[0] = key[0];
		CHECK(check_every_way(model, query) == copies);
		query.most[1] = nextafter(key[1], 0);
		CHECK(check_every_way(model, query) == 0);
		spatial_sweep(model, 99);
		spatial_verify(model);
		spatial_destroy(model);
	}
}

static int batches;

static void
count_batch(Spatial *model)
{
	batches++;
}

TEST(keys_that_no_slab_tells_apart_take_few_batches)
{
	for (int unbounded = 0; unbounded < 2; unbounded++)
	{
		Spatial *model = spatial_create(boxes, 20000);

		while (model->last_row < 20000)
			spatial_add(model, (double[]){random_place(), 0, unbounded ? INFINITY : 1e6, 1});
		spatial_build(model, AMPLE);
		for (FbrOrder order = FBR_UNORDERED; order <= FBR_EUCLIDEAN; order++)
		{
			FbrQuery query = fbr_test_query(&model->shape, order);

			batches = 0;
			CHECK(spatial_check_cursor(model, &query, 0, count_batch) == 20000);
			CHECK(batches < 200);
		}
		spatial_destroy(model);
	}
}

TEST(infinite_and_flat_boxes_are_found_and_a_nan_hides_nothing)
{
	Spatial *model = spatial_create(boxes, 5000);
	FbrQuery query = fbr_test_query(&model->shape, FBR_UNORDERED);

	for (int i = 0; i < 1000; i++)
	{
		spatial_insert(model, (double[]){i, 0, INFINITY, 1});
		spatial_insert(model, (double[]){-INFINITY, -INFINITY, INFINITY, INFINITY});
		spatial_insert(model, (double[]){i, 0, i, 5});
		spatial_insert(model, (double[]){i, 0.5, i, 0.5});
		if (i == 500)
			spatial_insert(model, (double[]){NAN, 0, 1, 1});
	}
	spatial_verify(model);

	/* All that overlaps the line from (10, 0.5) to (19, 0.5). */
	query.most[0] = 19;
	query.least[2] = 10;
	query.most[1] = query.least[3] = 0.5;
	CHECK(check_every_way(model, query) == 20 + 1000 + 10 + 10 + 1);
	query.least[2] = query.most[0] = INFINITY;
	CHECK(check_every_way(model, query) == 2000 + 1);
	spatial_destroy(model);
}

TEST(contains_finds_entries_in_lists_and_in_trees)
{
	Spatial *model = spatial_create(boxes, 1200);
	IndexEntry misfit = fbr_test_key_entry(&points, 1, (double[]){1, 2});

	model->shape.futures = true;
	model->shape.list_slots = 250;
	while (model->last_row < 600)
		spatial_insert(model, NULL);
	CHECK(fbrtree_ops.insert(&model->index, &misfit) == POOL_REJECTED);
	spatial_verify(model);
	while (model->last_row < 1200)
		spatial_add(model, NULL);
	for (RowId row = 1; row <= 1200; row++)
	{
		IndexEntry entry = spatial_entry(model, row);
		bool found = row > 600;

		CHECK_OK(&model->pool,
				 IN_EPOCH(&model->pool, fbrtree_ops.contains(&model->index, &entry, &found)));
		CHECK(found == (row <= 600));
	}
	spatial_destroy(model);
}

static void
mark_shown(void *shown, const IndexEntry *entry)
{
	((bool *) shown)[entry->row] = true;
}

/* So many copies of one key stall the cursor that a walk reads through. */
TEST(a_walk_shows_every_copy_of_a_key)
{
	const RowId rows = 250000;
	const double key[] = {1, 2};
	bool *shown = test_allocate(rows + 1);
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = &points};
	FbrBuilder *builder;

	test_pool_create(&pool, "pool", 0);
	builder = fbrtree_build_begin(&index, FBR_DEFAULT_FILL_PERCENT, 16 << 20);
	for (RowId row = 1; row <= rows; row++)
	{
		IndexEntry entry = row % 100 == 0 ? (IndexEntry){.row = row, .flag = true}
										  : fbr_test_key_entry(&points, row, key);

		CHECK_OK(&pool, fbrtree_build_add(builder, &entry));
	}
	CHECK_OK(&pool, fbrtree_build_finish(builder));
	CHECK_OK(&pool, IN_EPOCH(&pool, fbrtree_ops.walk(&index, mark_shown, shown)));
	CHECK(memchr(shown + 1, false, rows) == NULL);
	pool_close(&pool);
	free(shown);
}

static size_t distances_taken;

static double
counted_distance(const FbrQuery *query, const double *key)
{
	distances_taken++;
	return fbr_test_distance(query, key);
}

TEST(a_search_beside_many_copies_reads_few_of_them)
{
	for (int built = 0; built < 2; built++)
	{
		Spatial *model = spatial_create(points, 50000);
		FbrCursor *cursor = fbrtree_cursor_create(model->pool.host, &model->shape, AMPLE);
		FbrQuery query = fbr_test_query(&model->shape, FBR_EUCLIDEAN);

		while (model->last_row < 50000)
		{
			double key[] = {3, model->last_row % 100 == 0 ? 9 + random_place() : 4};

			built ? (void) spatial_add(model, key) : spatial_insert(model, key);
		}
		if (built)
			spatial_build(model, AMPLE);
		query.ties_are_unordered = true;
		query.distance = counted_distance;
		for (int gap = 0; gap < 2; gap++)
		{
			FbrBatch batch;

			memcpy(query.target, (double[]){3 - gap, 4, 3 - gap, 4}, 4 * sizeof(double));
			fbrtree_cursor_start(cursor, &query);
			distances_taken = 0;
			for (int i = 0; i < 2; i++)
				CHECK_OK(&model->pool, IN_EPOCH(&model->pool, fbrtree_cursor_next(
																  cursor, &model->index, &batch)));
			CHECK(distances_taken < 5000);
			CHECK(spatial_check_cursor(model, &query, AMPLE, NULL) == 50000);
		}
		fbrtree_cursor_destroy(cursor);
		spatial_destroy(model);
	}
}

/* How many keys an average search for the nearest few must look at closely. */
static size_t
nearest_effort(Spatial *model)
{
	FbrCursor *cursor = fbrtree_cursor_create(test_host(0), &model->shape, AMPLE);
	FbrQuery query = fbr_test_query(&model->shape, FBR_EUCLIDEAN);
	FbrBatch batch;

	query.distance = counted_distance;
	distances_taken = 0;
	for (int i = 0; i < 100; i++)
	{
		query.target[0] = query.target[2] = random_place();
		query.target[1] = query.target[3] = random_place();
		fbrtree_cursor_start(cursor, &query);
		CHECK_OK(&model->pool, fbrtree_cursor_next(cursor, &model->index, &batch));
	}
	fbrtree_cursor_destroy(cursor);
	return distances_taken / 100;
}

static void
count_entry(void *count, const IndexEntry *entry)
{
	++*(size_t *) count;
}

TEST(a_full_builder_hands_its_entries_back)
{
	Spatial *model = spatial_create(points, 20000);
	FbrBuilder *builder = fbrtree_build_begin(&model->index, 100, 1U << 16);
	size_t handed = 0;

	for (int i = 0; i < 20000; i++)
	{
		IndexEntry entry =
			spatial_entry(model, spatial_add(model, (double[]){i / 20.0, random_place()}));

		if (handed == 0 && fbrtree_build_is_full(builder))
		{
			fbrtree_build_hand_back(builder, count_entry, &handed);
			CHECK(handed == (size_t) i && handed * 24 <= 1U << 16);
			for (RowId row = 1; row <= handed; row++)
				CHECK_OK(&model->pool,
						 fbrtree_build_add(builder, (IndexEntry[]){spatial_entry(model, row)}));
		}
		CHECK_OK(&model->pool, fbrtree_build_add(builder, &entry));
	}
	CHECK_OK(&model->pool, fbrtree_build_finish(builder));
	CHECK(handed > 0 && pool_header(&model->pool)->space.used < 20000 * 28);
	CHECK(nearest_effort(model) < 100);
	spatial_verify(model);
	spatial_destroy(model);
}

TEST(space_is_reused_after_sweeps)
{
	Spatial *model = spatial_create(points, 50000);
	uint64_t early = 0;

	for (int round = 0; round < 10; round++)
	{
		for (int i = 0; i < 5000; i++)
			spatial_insert(model, (double[]){round * 1000 + random_place(), random_place()});
		spatial_sweep(model, 90);
		early = round == 1 ? pool_header(&model->pool)->space.used : early;
	}
	CHECK(pool_header(&model->pool)->space.used < early * 3 / 2);
	spatial_destroy(model);
}

TEST(a_pool_that_cannot_grow_loses_nothing_and_can_be_swept)
{
	test_limit_file_size(256U << 10);
	for (int futures = 0; futures < 2; futures++)
	{
		Spatial *model = spatial_create(shapes[3], 20000);

		model->shape.futures = futures;
		model->shape.list_slots = 100;
		for (int failures = 0; failures < 200;)
		{
			IndexEntry entry = spatial_entry(model, spatial_add(model, NULL));
			PoolStatus status = IN_EPOCH(&model->pool, fbrtree_ops.insert(&model->index, &entry));

			CHECK(status == POOL_OK || status == POOL_SYSTEM_ERROR);
			model->rows[entry.row].present = status == POOL_OK;
			failures += status != POOL_OK;
			if (entry.row % 50 == 0)
				CHECK(IN_EPOCH(&model->pool, fbrtree_ops.tidy(&model->index)) != POOL_DAMAGED);
		}
		check_queries(model, 2);
		spatial_sweep(model, 70);
		check_queries(model, 2);
		spatial_destroy(model);
	}
}
