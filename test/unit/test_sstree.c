/*
 * sstree under change, against a sorted list of the rows that it should hold.
 */
#include "index/sstree/search.h"
#include "sstree_model.h"

static void
run_random_changes(const VectorForm *chosen, uint64_t rows)
{
	for (int round = 0; round < test_size(2, 40); round++)
	{
		vector_memory_limit = round % 2 ? 1U << 30 : 100000;
		model_begin(chosen, random_below(rows));
		for (int step = 0; step < 6; step++)
		{
			model_insert_and_tidy(random_below(rows / 2));
			model_sweep(random_below(3) == 0 ? random_below(101) : random_below(10));
			for (int i = 0; i < 4; i++)
				model_check_scan();
			model_check_structure();
		}
		pool_close(&model.pool);
	}
}

TEST(clusters_are_scanned_in_order)
{
	run_random_changes(&clustered_form, 4000);
	run_random_changes(&coarse_form, 1000);
}

TEST(ties_are_scanned_in_order)
{
	run_random_changes(&lattice_form, 5000);
}

TEST(halves_and_bits_are_scanned_in_order)
{
	VectorForm forms[] = {halved_form(&extreme_form), halved_form(&short_projected_form),
						  halved_form(&lattice_form), signs_form(&thin_form)};

	for (size_t i = 0; i < LENGTH(forms); i++)
		run_random_changes(&forms[i], 500);
}

TEST(extreme_floats_are_scanned_in_order)
{
	run_random_changes(&extreme_form, 5000);
}

TEST(long_vectors_are_scanned_in_order)
{
	run_random_changes(&long_form, 300);
}

TEST(extreme_points_are_scanned_in_order)
{
	run_random_changes(&point_form, 5000);
}

TEST(projected_vectors_are_scanned_in_order)
{
	VectorForm form = projected_form(&thin_form, 8);

	run_random_changes(&form, 700);
}

TEST(projected_extremes_are_scanned_in_order)
{
	VectorForm form = projected_form(&extreme_form, 3);

	form.dimensions = 7;
	run_random_changes(&form, 2000);
}

static bool
contains(const IndexEntry *entry)
{
	bool found;

	CHECK_OK(&model.pool, sstree_ops.contains(&model.index, entry, &found));
	return found;
}

TEST(contains_finds_vectors_of_every_kind)
{
	const VectorForm *forms[] = {&clustered_form, &lattice_form, &point_form, &extreme_form,
								 &short_projected_form};

	for (size_t i = 0; i < LENGTH(forms); i++)
	{
		model_begin(forms[i], 1000);
		model_insert_and_tidy(1000);
		model_sweep(10);
		for (RowId row = 1; row <= 2100; row++)
		{
			uint64_t body[VECTOR_WORDS];
			IndexEntry entry = vector_entry(forms[i], row, body);

			CHECK(contains(&entry) == model.present[row]);
		}
		pool_close(&model.pool);
	}
}

/* NULLs, zero vectors and deleted vectors of another length, each in a pack of many pages. */
TEST(contains_finds_entries_without_a_tree_in_any_order_of_rows)
{
	static const float vectors[][2] = {{0, 0}, {1, 2}};
	const IndexEntry kinds[] = {
		{0}, {.size = 8, .body = vectors[0]}, {.size = 4, .body = vectors[1]}};
	const RowId rows = 6007;
	const RowId strides[] = {1, rows - 1, 1000};

	for (size_t i = 0; i < LENGTH(strides); i++)
	{
		SstreeBuilder *builder;

		model.index = (PoolIndex){.pool = &model.pool, .shape = &clustered_form};
		test_pool_create(&model.pool, "pool", 0);
		builder = sstree_build_begin(&model.index, 2);
		for (RowId step = 1; step < rows; step++)
		{
			RowId row = step * strides[i] % rows;
			IndexEntry entry = kinds[row % LENGTH(kinds)];

			entry.row = row;
			CHECK_OK(&model.pool, sstree_build_add(builder, &entry, false));
		}
		CHECK_OK(&model.pool, sstree_build_finish(builder));
		for (RowId row = 1; row < rows; row++)
			for (size_t kind = 0; kind < LENGTH(kinds); kind++)
			{
				IndexEntry entry = kinds[kind];

				entry.row = row;
				CHECK(contains(&entry) == (kind == row % LENGTH(kinds)));
			}
		pool_close(&model.pool);
	}
}

TEST(searches_read_a_small_part_of_clustered_data)
{
	SstreeWork work;

	model_begin(&clustered_form, 0);
	model_insert_and_tidy(30000);
	CHECK_OK(&model.pool, sstree_estimate(&model.index, &work));
	CHECK(work.first_round_bytes > 0 && work.first_round_bytes < work.record_bytes / 10);
	pool_close(&model.pool);
}

static void
tidy(void)
{
	CHECK_OK(&model.pool, sstree_ops.tidy(&model.index));
}

static void
sweep_a_little(void)
{
	model_sweep(3);
}

TEST(cancelled_packing_loses_nothing_and_leaks_nothing)
{
	void (*operations[])(void) = {tidy, sweep_a_little};
	int cancels = 0;

	model_begin(&short_projected_form, 1500);
	model_track_host();
	for (size_t i = 0; i < LENGTH(operations); i++)
	{
		for (int row = 0; row < 2000; row++)
			CHECK_OK(&model.pool, model_insert(model.last_row + 1));
		for (int64_t checks = 1; !model_completes(operations[i], checks); checks += 1 + checks / 8)
		{
			CHECK_OK(&model.pool, model_insert(model.last_row + 1));
			model_check_structure();
			cancels++;
		}
		model_check_scan();
	}
	CHECK(cancels > 20);
	pool_close(&model.pool);
}

TEST(a_full_disk_stops_inserts_but_not_removal)
{
	PoolStatus status = POOL_OK;

	model_begin(&clustered_form, 4000);
	test_limit_file_size(pool_header(&model.pool)->space.size + 200000);
	while (status == POOL_OK)
		status = model_insert(model.last_row + 1);
	CHECK(status == POOL_SYSTEM_ERROR && sstree_ops.tidy(&model.index) == POOL_SYSTEM_ERROR);
	model_sweep(50);
	model_check_structure();
	model_check_scan();

	test_limit_file_size(UINT64_MAX);
	model_insert_and_tidy(1000);
	model_check_structure();
	pool_close(&model.pool);
}

#define ROWS_OF_FULL_POOL 15000

/* One tree, which is more than ten times the pool's spare room. */
static void
begin_full_pool(void)
{
	vector_memory_limit = 1U << 30;
	model_begin(&clustered_form, ROWS_OF_FULL_POOL);
	test_limit_file_size(pool_header(&model.pool)->space.size);
	while (model_insert(model.last_row + 1) == POOL_OK)
		;
}

static uint64_t
count_loose_records(void)
{
	uint64_t count = 0;
	Forest forest;

	CHECK_OK(&model.pool, ss_forest_read(&model.pool, &forest));
	for (uint32_t i = 0; i < forest.pack_count; i++)
		count += forest.packs[i].kind == PACK_LOOSE ? forest.packs[i].count : 0;
	return count;
}

static void
sweep_half(void)
{
	model_sweep(50);
}

static void
sweep_nothing(void)
{
	model_sweep(0);
}

TEST(a_tree_that_has_no_room_for_a_copy_is_rewritten_in_pieces)
{
	begin_full_pool();
	sweep_half();
	CHECK(count_loose_records() == 0);
	model_check_structure();
	model_check_scan();
	for (int row = 0; row < ROWS_OF_FULL_POOL / 4; row++)
		CHECK_OK(&model.pool, model_insert(model.last_row + 1));
	pool_close(&model.pool);
}

static void
cancel_between_pieces(void)
{
	begin_full_pool();
	model_track_host();
	CHECK(!model_completes(sweep_half, ROWS_OF_FULL_POOL / RECORDS_BETWEEN_PAUSES));
	for (int64_t checks = 1; count_loose_records() == 0; checks += 1 + checks / 4)
		CHECK(!model_completes(sweep_nothing, checks));
	model_check_structure();
	model_check_scan();
}

TEST(a_rewrite_that_is_cancelled_between_pieces_is_finished_later)
{
	cancel_between_pieces();
	sweep_nothing();
	CHECK(count_loose_records() == 0);
	pool_close(&model.pool);

	test_limit_file_size(UINT64_MAX);
	cancel_between_pieces();
	test_limit_file_size(UINT64_MAX);
	tidy();
	CHECK(count_loose_records() == 0);
	model_check_structure();
	pool_close(&model.pool);
}

static void
insert_until_refused(void)
{
	while (model_insert(model.last_row + 1) == POOL_OK)
	{
		PoolStatus status = model.index.wants_tidy ? sstree_ops.tidy(&model.index) : POOL_OK;

		CHECK(status == POOL_OK || pool_is_out_of_space(&model.pool, status));
		model.index.wants_tidy = false;
		pool_pause(&model.pool);
	}
}

TEST(inserts_fill_their_pages_after_a_merge_has_no_room)
{
	const uint64_t room = 2 << 20;

	vector_memory_limit = 1U << 30;
	model_begin(&clustered_form, 0);
	model.index.tidy_budget = room;
	test_limit_file_size(room);
	insert_until_refused();
	CHECK(pool_header(&model.pool)->live.words[LIVE_FROZEN_PAGE] == 0);
	CHECK(model.last_row * record_size(clustered_form.dimensions * sizeof(float)) > room / 2);
	model_check_structure();
	model_check_scan();
	pool_close(&model.pool);
}

/* Dooms the second half of the built tree's chain, so the first pieces free nothing. */
static bool
is_late_in_chain(IndexSweep *sweep, RowId row)
{
	if (row <= ROWS_OF_FULL_POOL && sweep->kept > ROWS_OF_FULL_POOL / 2)
		model.present[row] = false;
	return !model.present[row];
}

static void
fill_meanwhile(IndexSweep *sweep)
{
	pool_enter(&model.pool);
	while (model_insert(model.last_row + 1) == POOL_OK)
		;
	pool_leave(&model.pool);
}

TEST(writers_leave_a_rewrite_in_pieces_the_room_to_finish)
{
	IndexSweep sweep = {.is_doomed = is_late_in_chain, .pace = fill_meanwhile};
	RowId before;

	begin_full_pool();
	before = model.last_row;
	CHECK_OK(&model.pool, sstree_ops.sweep(&model.index, &sweep));
	CHECK(count_loose_records() == 0 && model.last_row > before + ROWS_OF_FULL_POOL / 4);
	model_check_structure();
	model_check_scan();
	pool_close(&model.pool);
}

TEST(a_dropped_tree_asks_for_a_tidy_which_needs_no_more_disk)
{
	cancel_between_pieces();
	CHECK(pool_header(&model.pool)->live.wants_tidy);
	pool_header(&model.pool)->live.wants_tidy = false;
	pool_leave(&model.pool);
	CHECK_OK(&model.pool, test_recover(&sstree_ops, &model.index));
	CHECK(pool_header(&model.pool)->live.wants_tidy);

	pool_enter(&model.pool);
	(void) sstree_ops.tidy(&model.index);
	CHECK(count_loose_records() == 0);
	model_check_structure();
	model_check_scan();
	pool_close(&model.pool);
}

TEST(a_merge_that_cannot_fit_is_not_begun_and_is_made_later)
{
	vector_memory_limit = 1U << 30;
	model_begin(&clustered_form, 5000);
	model.index.tidy_budget = 100000;
	model_insert_and_tidy(6000);

	/* Smaller merges do fit.  One that ran out of space would fail the tidy. */
	test_limit_file_size(pool_header(&model.pool)->space.size + 200000);
	model.index.tidy_budget = TIDY_UNLIMITED;
	tidy();
	CHECK(model.index.tidy_is_unfinished && model.index.tidy_awaits_room > pool_room(&model.pool));

	test_limit_file_size(UINT64_MAX);
	tidy();
	CHECK(!model.index.tidy_is_unfinished);
	model_check_structure();
	pool_close(&model.pool);
}

TEST(space_levels_off_under_churn)
{
	uint64_t settled = 0;

	model_begin(&clustered_form, 3000);
	for (int turn = 0; turn < 100; turn++)
	{
		model_insert_and_tidy(750);
		model_sweep(20);
		if (turn == 30)
			settled = pool_header(&model.pool)->space.used;
	}
	CHECK(pool_header(&model.pool)->space.used < settled + settled / 3);
	model_check_structure();
	pool_close(&model.pool);
}

static void
note_progress(void *last, uint64_t written, uint64_t added)
{
	uint64_t *notes = last;

	CHECK(written >= notes[0] && written <= added);
	notes[0] = written;
	notes[1]++;
}

static void
build_watched(void)
{
	SstreeBuilder *builder = sstree_build_begin(&model.index, 0);
	uint64_t notes[2] = {0};
	uint64_t body[VECTOR_WORDS];

	sstree_build_watch(builder, note_progress, notes);
	for (RowId row = 1; row <= model.last_row; row++)
	{
		IndexEntry entry = vector_entry(model.form, row, body);

		CHECK_OK(&model.pool, sstree_build_add(builder, &entry, true));
		model.present[row] = true;
	}
	CHECK_OK(&model.pool, sstree_build_finish(builder));
	CHECK(notes[0] == model.last_row && notes[1] > 10);
}

TEST(builds_and_merges_hold_to_their_memory_and_report_progress)
{
	VectorForm halves = halved_form(&clustered_form);
	const struct
	{
		const VectorForm *form;
		RowId rows;
		size_t limit;
	} cases[] = {{&lattice_form, 40000, 1U << 20},
				 {&long_form, 2500, 1U << 20},
				 {&halves, 9000, 1U << 20},
				 {&thin_form, 9000, 6U << 20}};

	for (size_t i = 0; i < LENGTH(cases); i++)
	{
		size_t peak;

		vector_memory_limit = cases[i].limit;
		model_begin(cases[i].form, 0);
		model_track_host();
		model.last_row = cases[i].rows;
		CHECK(!model_completes(build_watched, 5));
		CHECK_OK(&model.pool, sstree_ops.tidy(&model.index));
		CHECK(model_completes(build_watched, -1));
		peak = model_peak_memory();
		CHECK(peak <= cases[i].limit && peak > cases[i].limit / 4);
		model_sweep(30);
		CHECK(model_peak_memory() <= cases[i].limit);
		model_check_structure();
		pool_close(&model.pool);
		model_peak_memory();
	}
}

TEST(vectors_that_suit_no_tree_still_fix_the_length)
{
	static const float vectors[][2] = {{0, 0}, {1e30F, 1}, {1e-30F, 0}};

	for (size_t i = 0; i < LENGTH(vectors); i++)
	{
		_Alignas(8) float body[2] = {vectors[i][0], vectors[i][1]};
		IndexEntry entry = {.row = 1, .size = sizeof(body), .body = body};
		uint32_t dimensions;

		model_begin(&lattice_form, 0);
		CHECK_OK(&model.pool, vector_build(&model.index, &entry, 1));
		CHECK_OK(&model.pool, sstree_dimensions(&model.index, &dimensions));
		CHECK(dimensions == 2);
		pool_close(&model.pool);
	}
}
