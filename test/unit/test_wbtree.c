/*
 * The Write Buffer tree against a model, and the bounds that it promises on its work and its size.
 */
#include "index/wbtree/operations.h"
#include "support.h"
#include "wbtree_keys.h"

#define MAX_ROWS 1200000

static Pool pool;
static PoolIndex tree;
static bool is_in[MAX_ROWS + 1];
static RowId last_row;

static IndexEntry
entry_of(RowId row)
{
	return wb_test_entry(tree.shape, row, NULL);
}

/* The tests stay in one epoch, except where the tree pauses. */
static void
build_tree(const WbForm *form, RowId rows)
{
	IndexEntry *entries = test_allocate((rows + 1) * sizeof(IndexEntry));

	if (tree.pool != NULL)
		pool_close(&pool);
	test_pool_create(&pool, "pool", 0);
	tree = (PoolIndex){.pool = &pool, .shape = form};
	memset(is_in, false, sizeof(is_in));
	for (last_row = 0; last_row < rows; is_in[++last_row] = true)
		entries[last_row] = entry_of(last_row + 1);
	pool_enter(&pool);
	CHECK_OK(&pool, wb_test_build(&tree, entries, rows));
	free(entries);
}

static void
insert(RowId row)
{
	IndexEntry entry = entry_of(row);

	CHECK(row <= MAX_ROWS && !is_in[row]);
	CHECK_OK(&pool, wbtree_ops.insert(&tree, &entry));
	is_in[row] = true;
}

static void
tidy(uint64_t budget)
{
	tree.wants_tidy = false;
	tree.tidy_budget = budget;
	CHECK_OK(&pool, wbtree_ops.tidy(&tree));
}

/* As a writer whom no worker helps.  It takes one step whenever it is asked to. */
static void
insert_more(uint64_t count)
{
	while (count-- > 0)
	{
		insert(++last_row);
		if (tree.wants_tidy)
			tidy(1);
	}
}

static WbSurvey
survey(void)
{
	WbSurvey facts;

	CHECK_OK(&pool, wbtree_survey(&tree, &facts));
	return facts;
}

static uint64_t
rows_in(void)
{
	uint64_t count = 0;

	for (RowId row = 1; row <= last_row; row++)
		count += is_in[row];
	return count;
}

static void
count_entry(void *count, const IndexEntry *entry)
{
	CHECK(is_in[entry->row] && entry->prefix == entry_of(entry->row).prefix);
	++*(uint64_t *) count;
}

/* Counts the entries, which must be right ones and in order.  A room of zero grows. */
static uint64_t
scan(WbCursor cursor, uint32_t fixed_room, int *calls)
{
	static WbKey keys[WB_MOST_ROOM];
	uint32_t room = fixed_room != 0 ? fixed_room : WB_FIRST_ROOM;
	WbKey last = WB_LEAST_KEY;
	uint64_t found = 0;

	for (*calls = 0; !cursor.is_done; ++*calls)
	{
		uint32_t count;

		CHECK_OK(&pool, wbtree_read(&tree, &cursor, keys, room, &count));
		CHECK(cursor.is_done || 2 * count >= room);
		for (uint32_t i = 0; i < count; last = keys[i++])
		{
			IndexEntry entry = wb_entry_of(&keys[i]);

			CHECK(wb_precedes(last, keys[i]) && keys[i].hash <= cursor.last_hash);
			count_entry(&found, &entry);
		}
		room *= fixed_room == 0 && room < WB_MOST_ROOM ? 4 : 1;
	}
	return found;
}

static bool
contains(RowId row)
{
	IndexEntry entry = entry_of(row);
	bool found = false;

	CHECK_OK(&pool, wbtree_ops.contains(&tree, &entry, &found));
	return found;
}

static void
check_contains_many(void)
{
	IndexEntry entries[200];
	bool found[LENGTH(entries)];

	for (size_t i = 0; i < LENGTH(entries); i++)
		entries[i] = entry_of(1 + random_below(last_row + 1));
	CHECK_OK(&pool, wbtree_ops.contains_many(&tree, entries, LENGTH(entries), found));
	for (size_t i = 0; i < LENGTH(entries); i++)
		CHECK(found[i] == (entries[i].row <= last_row && is_in[entries[i].row]));
}

static void
check_tree(void)
{
	uint64_t shown = 0;
	uint64_t leaked = 1;
	int calls;

	CHECK_OK(&pool, test_verify(&wbtree_ops, &tree, count_entry, &shown, &leaked));
	pool_enter(&pool);
	CHECK(shown == rows_in() && leaked == 0);
	CHECK(scan(WB_WHOLE_TREE, last_row < 1000 ? 2 + (uint32_t) random_below(9) : 0, &calls) ==
		  shown);
	for (int i = 0; i < 50 && last_row > 0; i++)
	{
		RowId row = 1 + random_below(last_row);

		CHECK(contains(row) == is_in[row]);
	}
	check_contains_many();
}

typedef struct RangeSweep
{
	IndexSweep sweep; /* first, so that it can be cast */
	RowId last;
	uint64_t percent;
	uint64_t salt;
} RangeSweep;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	const RangeSweep *range = (const RangeSweep *) sweep;

	return row <= range->last && mix_word(row + range->salt) % 100 < range->percent;
}

static IndexSweep
sweep_up_to(RowId last, uint64_t percent, void (*pace)(IndexSweep *sweep))
{
	RangeSweep range = {{.is_doomed = is_doomed, .pace = pace}, last, percent, random_word()};
	uint64_t doomed = 0;

	CHECK_OK(&pool, wbtree_ops.sweep(&tree, &range.sweep));
	for (RowId row = 1; row <= last; row++)
		if (is_in[row] && is_doomed(&range.sweep, row))
		{
			is_in[row] = false;
			doomed++;
		}
	CHECK(range.sweep.removed == doomed);
	return range.sweep;
}

static void
drop(RowId row)
{
	IndexEntry entry = entry_of(row);

	CHECK_OK(&pool, wbtree_ops.drop(&tree, &entry, 1));
	is_in[row] = contains(row);
}

static void
change_at_random(uint64_t scale)
{
	uint64_t choice = random_below(8);

	if (choice == 0)
		CHECK(sweep_up_to(random_below(last_row + 1), random_below(130), NULL).kept == rows_in());
	else if (choice == 1)
		tidy(TIDY_UNLIMITED);
	else if (choice == 2)
		for (uint64_t i = random_below(scale); i > 0; i--)
			insert(++last_row);
	else if (choice == 3)
		for (uint64_t i = last_row > 0 ? random_below(scale) : 0; i > 0; i--)
		{
			/* A row comes back with the same key, as when its TID is used again. */
			RowId row = 1 + random_below(last_row);

			(is_in[row] ? drop : insert)(row);
		}
	else
		insert_more(random_below(scale));
}

TEST(any_order_of_changes_leaves_the_models_entries)
{
	const WbForm *forms[] = {&wb_tiny_random, &wb_tiny_repeated, &wb_tiny_colliding,
							 &wb_tiny_one_key, &wb_middling};

	for (int round = 0; round < test_size(10, 500); round++)
	{
		const WbForm *form = forms[(size_t) round % LENGTH(forms)];
		uint64_t scale = form->shape.node_keys * (2 + random_below(8));

		build_tree(form, random_below(3) * random_below(4 * scale));
		for (int step = 0; step < 40; step++)
		{
			check_tree();
			change_at_random(scale);
		}
	}
}

TEST(a_build_refuses_entries_out_of_order)
{
	WbBuilder *builder;

	build_tree(&wb_as_in_use, 0);
	builder = wbtree_build_begin(&tree);
	CHECK_OK(&pool, wbtree_build_add(builder, &(IndexEntry){.row = 2, .prefix = 5}));
	CHECK(wbtree_build_add(builder, &(IndexEntry){.row = 2, .prefix = 5}) == POOL_REJECTED);
	CHECK(wbtree_build_add(builder, &(IndexEntry){.row = 3, .prefix = 4}) == POOL_REJECTED);
	CHECK_OK(&pool, wbtree_build_finish(builder));
}

TEST(a_few_entries_fit_a_new_pool)
{
	build_tree(&wb_as_in_use, 10);
	insert_more(100);
	CHECK(pool_header(&pool)->space.size == POOL_INITIAL_SIZE);
	CHECK(tree.wants_worker == WORKER_UNNEEDED);
}

/* Counts the bytes that the tree flushes, which are those that it writes. */
static uint64_t bytes_flushed;

static void
count_flush(const Flusher *self, const void *address, size_t size, const char *site)
{
	bytes_flushed += size;
}

static void
ignore_fence(const Flusher *self, const char *site)
{
}

static const Flusher counter = {count_flush, ignore_fence};

static void
check_bytes_written(const WbForm *form, uint64_t rows)
{
	build_tree(form, 0);
	pool.flusher = &counter;
	bytes_flushed = 0;
	insert_more(rows);
	tidy(TIDY_UNLIMITED);

	/* Once in a buffer, once on each level, and about once in slow splits; summaries on top. */
	CHECK(bytes_flushed <= rows * (sizeof(WbKey) + 4) * (survey().height + 2));
	CHECK(pool_header(&pool)->space.used <= 3 * rows * sizeof(WbKey));
}

TEST(a_key_is_written_about_once_for_each_level)
{
	uint64_t passes = 0;
	const int probes = 20000;

	check_bytes_written(&wb_as_in_use, MAX_ROWS);
	CHECK(survey().height == 2 && survey().entries == MAX_ROWS);
	CHECK(survey().summary_bytes <= 2 * MAX_ROWS);
	for (int i = 0; i < probes; i++)
	{
		WbKey absent = {.hash = random_word()};
		WbFilterLine pattern = wb_filter_pattern(absent.hash);
		uint32_t unit;

		for (const WbNode *node = wb_top_node(&pool, &unit); node->child_count > 0;)
		{
			node = wb_child_node(&pool, node, wb_slot_of(node, absent));
			for (uint32_t list = 0; list < node->list_count; list++)
				passes += wb_filter_passes(wb_list_filter(&pool, &node->lists[list], absent.hash),
										   &pattern);
		}
	}
	CHECK(passes > 0 && passes < probes / 10);
}

TEST(one_key_a_million_times_takes_linear_work_and_space)
{
	const uint64_t rows = 1000000;
	int calls;

	check_bytes_written(&wb_one_key_as_in_use, rows);
	CHECK(scan(wbtree_cursor_on(entry_of(1).prefix), 0, &calls) == rows);
	CHECK(calls <= (int) (2 * rows / WB_MOST_ROOM) + 7);
	CHECK(survey().summary_bytes < rows / 4);
	CHECK(sweep_up_to(last_row, 100, NULL).kept == 0);
	check_tree();
}

TEST(writers_alone_keep_up_one_step_at_a_time)
{
	uint32_t most_buffers = 0;
	uint32_t most_lists = 0;

	build_tree(&wb_middling, 50000);
	while (last_row < 250000)
	{
		insert_more(100);
		most_buffers = survey().buffers > most_buffers ? survey().buffers : most_buffers;
		most_lists = survey().lists > most_lists ? survey().lists : most_lists;
	}
	CHECK(most_buffers <= 4 && tree.writer_delay == 0);
	CHECK(most_lists <= survey().height * wb_middling.shape.fanout * 3 / 2);
	check_tree();
}

TEST(a_growing_backlog_asks_for_a_worker_then_the_writer_and_then_delays_it)
{
	uint32_t last_delay = 0;

	build_tree(&wb_middling, 10000);
	while (survey().buffers < 40)
	{
		uint32_t buffers;

		insert(++last_row);
		buffers = survey().buffers;
		CHECK((tree.wants_worker == WORKER_NOW) == (buffers > 1));
		CHECK(tree.wants_tidy == (buffers > 2) && (tree.writer_delay > 0) == (buffers > 5));
		CHECK(tree.writer_delay >= last_delay && tree.writer_delay <= last_delay + 250);
		last_delay = tree.writer_delay;
	}
	CHECK(last_delay == 5000);
	tidy(TIDY_UNLIMITED);
	CHECK(survey().buffers == 1 && !survey().has_work && !tree.tidy_is_unfinished);
	check_tree();
}

static void
insert_in_pause(IndexSweep *sweep)
{
	pool_enter(&pool);
	for (int i = 0; i < 20; i++)
		insert(++last_row);
	CHECK(survey().buffers <= 3);
	pool_leave(&pool);
}

TEST(a_sweep_spills_what_is_inserted_beside_it_and_misses_nothing)
{
	build_tree(&wb_tiny_repeated, 2000);
	insert_more(3000);
	tidy(TIDY_UNLIMITED);
	sweep_up_to(last_row, 50, insert_in_pause);
	CHECK(last_row > 6000);
	check_tree();
}

/* Old rows go and new ones come, as in a queue. */
static void
check_churn_is_bounded(const WbForm *form)
{
	const uint64_t batch = 20000;
	uint64_t settled = 0;

	build_tree(form, batch);
	for (int round = 1; round <= 24; round++)
	{
		insert_more(batch);
		sweep_up_to(last_row - batch, 100, NULL);
		settled = round <= 8 ? pool_header(&pool)->space.used : settled;
	}
	CHECK(pool_header(&pool)->space.used <= settled * 5 / 4 && survey().entries <= 2 * batch);
	check_tree();
}

TEST(the_pool_stops_growing_when_the_table_does)
{
	WbForm one_key = {wb_middling.shape, wb_tiny_one_key.hashes};

	check_churn_is_bounded(&wb_middling);
	check_churn_is_bounded(&one_key);
}

static bool
has_empty_chain(RowId row)
{
	WbBuffer buffer;
	uint32_t unit;

	CHECK_OK(&pool, wb_buffer_newest(&pool, wb_top_node(&pool, &unit), &buffer));
	return wb_chain_first(&buffer, wb_chain_of(&buffer, entry_of(row).prefix)) == NULL;
}

TEST(drop_takes_entries_from_buffers_and_repeated_keys_from_lists)
{
	build_tree(&wb_as_in_use, 1000);
	insert_more(10);
	drop(500);
	drop(1005);
	CHECK(is_in[500] && !is_in[1005]);

	build_tree(&wb_one_key_as_in_use, 1000);
	insert_more(100);
	for (RowId row = 1; row <= last_row; row++)
		drop(row);
	CHECK(rows_in() == 0 && has_empty_chain(1));
	insert_more(50);
	CHECK(!has_empty_chain(1));
	sweep_up_to(last_row, 100, NULL);
	CHECK(has_empty_chain(1));
	check_tree();
}

static uint64_t refused_steps;

/* Returns how many went in. */
static uint64_t
insert_until_refused(void)
{
	for (RowId first = last_row;; is_in[++last_row] = true)
	{
		IndexEntry entry = entry_of(last_row + 1);
		PoolStatus status = wbtree_ops.insert(&tree, &entry);

		if (pool_is_out_of_space(&pool, status))
			return last_row - first;
		CHECK(status == POOL_OK && last_row < MAX_ROWS);
		status = tree.wants_tidy ? wbtree_ops.tidy(&tree) : POOL_OK;
		CHECK(status == POOL_OK || pool_is_out_of_space(&pool, status));
		refused_steps += status != POOL_OK;
		tree.wants_tidy = false;
	}
}

/* The subjects in test/crash are too small to tell whether the spare room is enough. */
TEST(a_sweep_frees_room_on_a_full_disk)
{
	uint64_t removed;

	build_tree(&wb_as_in_use, 300000);
	insert_more(300000);
	test_limit_file_size(pool_header(&pool)->space.size);
	insert_until_refused();
	removed = sweep_up_to(last_row, 40, NULL).removed;
	CHECK(insert_until_refused() >= removed / 2);
	check_tree();
}

/* Otherwise each of a new connection's first lookups would read far around its page. */
TEST(a_process_that_has_just_opened_a_pool_on_a_disk_asks_for_single_pages)
{
	build_tree(&wb_as_in_use, 0);
	CHECK(pool_may_be_cold(&pool) == pool.folios.is_needed);
}

/* An eighth of the usual sizes.  As with those, sibling leaves share more than the spare room. */
static const WbForm scaled_down = {
	{.buffer_size = 1U << 17, .node_keys = 6875, .fanout = 16, .extent_shift = 4}, &hashes_random};

TEST(a_full_disk_takes_about_as_many_entries_as_a_sweep_has_removed)
{
	const uint64_t percents[] = {10, 30, 50};

	build_tree(&scaled_down, 0);
	insert_more(150000);
	test_limit_file_size(pool_header(&pool)->space.size);
	insert_until_refused();
	for (size_t i = 0; i < LENGTH(percents); i++)
	{
		uint64_t removed = sweep_up_to(last_row, percents[i], NULL).removed;

		CHECK(insert_until_refused() >= removed / 2);
		check_tree();
	}
}

TEST(a_writer_seldom_repeats_a_step_that_found_no_room)
{
	uint64_t inserts;

	build_tree(&scaled_down, 0);
	insert_more(150000);
	test_limit_file_size(pool_header(&pool)->space.size);
	inserts = insert_until_refused();
	CHECK(refused_steps > 0 && refused_steps <= 1 + inserts / 400);
}
