/*
 * CCEH against a model: a plain array that says which rows are in.
 */
#include "cceh_keys.h"
#include "index/cceh/segment.h"
#include "support.h"

typedef struct Model
{
	const HashForm *form;
	Pool pool;
	PoolIndex index;
	RowId rows;
	bool *present;
	uint8_t *seen;
} Model;

static IndexEntry
entry_for(const Model *model, RowId row)
{
	return hashed_entry(model->form, row, NULL);
}

static void
model_begin(Model *model, const HashForm *form, RowId rows, RowId built)
{
	IndexEntry *entries = test_allocate((built + 1) * sizeof(IndexEntry));

	*model = (Model){.form = form,
					 .index = {.pool = &model->pool, .shape = form},
					 .rows = rows,
					 .present = test_allocate(rows + 1),
					 .seen = test_allocate(rows + 1)};
	test_pool_create(&model->pool, "pool", 0);
	for (RowId row = 1; row <= built; row++)
	{
		entries[row - 1] = entry_for(model, row);
		model->present[row] = true;
	}
	CHECK_OK(&model->pool, hashed_build(&model->index, entries, built));
	free(entries);
}

static void
model_end(Model *model)
{
	pool_close(&model->pool);
	free(model->present);
	free(model->seen);
}

static PoolStatus
try_insert(Model *model, RowId row)
{
	IndexEntry entry = entry_for(model, row);
	PoolStatus status;

	if (model->present[row])
		return POOL_OK;
	pool_enter(&model->pool);
	status = cceh_ops.insert(&model->index, &entry);
	pool_leave(&model->pool);
	model->present[row] |= status == POOL_OK;
	return status;
}

static void
insert_rows(Model *model, RowId first, RowId last)
{
	for (RowId row = first; row <= last; row++)
		CHECK_OK(&model->pool, try_insert(model, row));
}

typedef struct Doom
{
	IndexSweep sweep;
	uint64_t salt;
	uint64_t percent;
	RowId only_row;
} Doom;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	const Doom *doom = (const Doom *) sweep;

	return row == doom->only_row || mix_word(row + doom->salt) % 100 < doom->percent;
}

static void
run_sweep(Model *model, Doom doom)
{
	uint64_t removed = 0;
	uint64_t kept = 0;

	doom.sweep.is_doomed = is_doomed;
	pool_enter(&model->pool);
	CHECK_OK(&model->pool, cceh_ops.sweep(&model->index, &doom.sweep));
	pool_leave(&model->pool);
	for (RowId row = 1; row <= model->rows; row++)
	{
		removed += model->present[row] && is_doomed(&doom.sweep, row);
		model->present[row] &= !is_doomed(&doom.sweep, row);
		kept += model->present[row];
	}
	CHECK(doom.sweep.removed == removed);
	CHECK(doom.sweep.kept == kept);
}

static void
sweep(Model *model, uint64_t percent)
{
	run_sweep(model, (Doom){.salt = random_word(), .percent = percent});
}

static void
see(void *context, const IndexEntry *entry)
{
	Model *model = context;
	IndexEntry expected;

	CHECK(entry->row >= 1 && entry->row <= model->rows);
	expected = entry_for(model, entry->row);
	CHECK(entry_fingerprint(entry) == entry_fingerprint(&expected));
	CHECK(model->seen[entry->row]++ == 0);
}

static void
read_batch(Model *model, CcehCursor *cursor)
{
	CcehBatch batch;

	CHECK_OK(&model->pool, IN_EPOCH(&model->pool, cceh_read(&model->index, cursor, &batch)));
	for (const CcehKey *key = batch.keys; key < batch.keys + batch.count; key++)
		see(model, &(IndexEntry){.row = b3_row(key), .prefix = key->prefix, .flag = b3_flag(key)});
}

static void
expect_seen(Model *model, uint64_t first_hash, uint64_t last_hash)
{
	for (RowId row = 1; row <= model->rows; row++)
		CHECK(model->seen[row] == (model->present[row] &&
								   model->form->hash(row) - first_hash <= last_hash - first_hash));
	memset(model->seen, 0, model->rows + 1);
}

static void
check_scan(Model *model, CcehCursor wanted)
{
	for (CcehCursor cursor = wanted; !cursor.is_done;)
		read_batch(model, &cursor);
	expect_seen(model, wanted.hash, wanted.last_hash);
}

static void
check_contents(Model *model)
{
	uint64_t leaked = 1;
	uint64_t start = random_word() / 2;

	CHECK_OK(&model->pool, test_verify(&cceh_ops, &model->index, see, model, &leaked));
	CHECK(leaked == 0);
	expect_seen(model, 0, UINT64_MAX);
	check_scan(model, CCEH_WHOLE_TABLE);
	check_scan(model, (CcehCursor){.hash = start, .last_hash = start + random_word() / 2});
	for (int i = 0; i < 4; i++)
		check_scan(model, cceh_cursor_on(model->form->hash(1 + random_below(model->rows))));
	for (RowId row = 1; row <= model->rows; row++)
	{
		IndexEntry entry = entry_for(model, row);
		CcehKey key = b3_key_of(&entry);
		bool found = !model->present[row];

		CHECK_OK(&model->pool, IN_EPOCH(&model->pool, cceh_contains(&model->index, &key, &found)));
		CHECK(found == model->present[row]);
	}
}

static CcehCensus
census_of(Model *model, uint64_t first_hash, uint64_t last_hash)
{
	CcehCensus census;

	CHECK_OK(&model->pool, cceh_census(&model->index, first_hash, last_hash, &census));
	return census;
}

static uint64_t
bytes_used(const Model *model)
{
	return pool_header(&model->pool)->space.used;
}

static void
take_random_step(Model *model)
{
	RowId row = 1 + random_below(model->rows);

	switch (random_below(6))
	{
		case 0:
			sweep(model, random_below(4) == 0 ? 100 : random_below(100));
			break;
		case 1:
			run_sweep(model, (Doom){.only_row = row});
			break;
		case 2:
			CHECK_OK(&model->pool, test_recover(&cceh_ops, &model->index));
			break;
		default:
			insert_rows(model, row, row + random_below(model->rows - row + 1));
	}
}

TEST(random_operations_match_the_model)
{
	const HashForm *forms[] = {&hashes_as_in_use, &hashes_random, &hashes_repeated,
							   &hashes_colliding};

	for (int round = 0; round < test_size(8, 400); round++)
	{
		RowId rows = 1000 + random_below(9000);
		Model model;

		model_begin(&model, forms[round % LENGTH(forms)], rows,
					round / LENGTH(forms) % 2 * random_below(rows));
		for (int step = 0; step < 15; step++)
		{
			check_contents(&model);
			take_random_step(&model);
		}
		model_end(&model);
	}
}

/* A rebuild moves entries between segments and the spill tree. */
TEST(a_cursor_goes_on_in_a_rebuilt_table)
{
	const HashForm *forms[] = {&hashes_repeated, &hashes_colliding};

	for (int round = 0; round < 4; round++)
	{
		const HashForm *form = forms[round % 2];
		CcehCursor wanted = round < 2 ? CCEH_WHOLE_TABLE : cceh_cursor_on(form->hash(1));
		Model models[2];
		uint8_t *own_room;

		model_begin(&models[0], form, 5000, 0);
		insert_rows(&models[0], 1, 5000);
		CHECK(rename("pool", "grown") == 0);
		model_begin(&models[1], form, 5000, 5000);
		own_room = models[1].seen;
		models[1].seen = models[0].seen;
		for (CcehCursor cursor = wanted; !cursor.is_done;)
			read_batch(&models[random_below(2)], &cursor);
		expect_seen(&models[0], wanted.hash, wanted.last_hash);
		models[1].seen = own_room;
		model_end(&models[0]);
		model_end(&models[1]);
	}
}

TEST(segments_are_full_when_they_split_and_split_in_turn)
{
	uint64_t splits = 0;
	Model model;

	model_begin(&model, &hashes_as_in_use, 100000, 0);
	for (RowId row = 1; row <= model.rows; row++)
	{
		uint64_t hash = model.form->hash(row);
		Table table = table_of(&model.index);
		uint64_t latest = pool_root(&model.pool, CCEH_LATEST_ROOT);
		CcehCensus halves;
		SegmentLink link;
		Span right;

		insert_rows(&model, row, row);
		if (pool_root(&model.pool, CCEH_LATEST_ROOT) == latest)
			continue;
		CHECK_OK(&model.pool, table_load(&table));
		CHECK_OK(&model.pool, cceh_latest_installed(&table, &right, &link));
		halves =
			census_of(&model, cceh_last_hash_before(right.first), cceh_last_hash_before(right.end));
		CHECK(halves.segments == 2 && position_of(hash) < right.end);
		CHECK((halves.used_slots - 1) * 100 >= CCEH_MAX_SLOTS * 80);
		if (++splits > 100)
			CHECK(row * 100 > (splits + 1) * CCEH_MAX_SLOTS * 58);
	}
	CHECK(splits > 200);
	model_end(&model);
}

static uint64_t
one_hash(RowId row)
{
	return test_seed;
}

static uint64_t
one_segment(RowId row)
{
	return row;
}

static uint64_t
one_bucket(RowId row)
{
	return mix_word(row) << 16;
}

TEST(colliding_hashes_take_space_in_proportion)
{
	static const HashForm forms[] = {{{CCEH_SEGMENT_SIZE}, one_hash},
									 {{CCEH_SEGMENT_SIZE}, one_segment},
									 {{CCEH_SEGMENT_SIZE}, one_bucket}};
	RowId rows = (RowId) test_size(10000, 1000000);

	for (size_t i = 0; i < 2 * LENGTH(forms); i++)
	{
		RowId built = i % 2 * rows;
		Model model;

		model_begin(&model, &forms[i / 2], rows, built);
		insert_rows(&model, built + 1, rows);
		check_contents(&model);
		CHECK(bytes_used(&model) < rows * 32 + 16 * CCEH_SEGMENT_SIZE);
		CHECK((census_of(&model, 0, UINT64_MAX).overflowed_segments > 0) == (i / 2 == 1));
		model_end(&model);
	}
}

TEST(an_emptied_table_is_one_segment_and_reuses_its_space)
{
	uint64_t first_size = 0;
	Model model;

	model_begin(&model, &hashes_colliding, 12000, 0);
	for (int round = 0; round < 6; round++)
	{
		CcehCensus census;

		insert_rows(&model, 1, model.rows);
		CHECK(census_of(&model, 0, UINT64_MAX).overflowed_segments > 0);
		first_size = round == 0 ? bytes_used(&model) : first_size;

		/* A directory stays deep, so the colliding hashes split further the second time. */
		CHECK(bytes_used(&model) < first_size * 2);
		sweep(&model, 100);
		census = census_of(&model, 0, UINT64_MAX);
		CHECK(census.segments == 1 && census.used_slots == 0 && census.overflowed_segments == 0);
	}
	check_contents(&model);
	model_end(&model);
}

TEST(a_doubling_finds_its_directory_written)
{
	uint64_t copied = 0;
	int doublings = 0;
	Model model;

	model_begin(&model, &hashes_random, 100000, 0);
	for (RowId row = 1; row <= model.rows; row++)
	{
		Table table = table_of(&model.index);
		int depth;

		CHECK_OK(&model.pool, table_load(&table));
		depth = table.depth;
		copied = table.directory->copied;
		insert_rows(&model, row, row);
		CHECK_OK(&model.pool, table_load(&table));
		if (table.depth == depth || directory_size(depth) < POOL_UNIT)
			continue;
		CHECK(copied == UINT64_C(1) << depth);
		doublings++;
	}
	CHECK(doublings >= 3);
	check_contents(&model);
	model_end(&model);
}

static void
ignore_entry(void *context, const IndexEntry *entry)
{
}

/* Changes every word of a segment by a mask, expects the verifier's complaint, and undoes it. */
static void
expect_fault(Model *model, Segment *segment, uint64_t kept_bits, const char *fault)
{
	static char sound[CCEH_SEGMENT_SIZE];
	Table table = table_of(&model->index);
	uint64_t leaked;

	memcpy(sound, segment, table.segment_size);
	for (uint32_t at = 0; at < table.buckets; at++)
		for (int slot = 0; slot < CCEH_BUCKET_SLOTS; slot++)
			segment->buckets[at].words[slot] &= kept_bits;
	CHECK(test_verify(&cceh_ops, &model->index, ignore_entry, NULL, &leaked) == POOL_DAMAGED);
	CHECK(strstr(model->pool.fault, fault) != NULL);
	memcpy(segment, sound, table.segment_size);
}

TEST(the_verifier_names_each_fault)
{
	static const HashForm form = {{CCEH_SEGMENT_SIZE}, one_hash};
	SegmentLink link;
	Segment *segment;
	Table table;
	Model model;

	model_begin(&model, &form, 100, 0);
	insert_rows(&model, 1, model.rows);
	table = table_of(&model.index);
	CHECK_OK(&model.pool, segment_find(&table, 0, &link, &segment));
	expect_fault(&model, segment, SLOT_CONTENT, "beyond its bucket's reach");
	expect_fault(&model, segment, ~SLOT_MARKER, "nothing leads to");
	expect_fault(&model, segment, ~B3_LAST_ROW, "impossible row");
	expect_fault(&model, segment, ~UINT64_C(2), "too many slots");
	pool_commit_root(&model.pool, CCEH_LATEST_ROOT, link | LINK_OVERFLOWED);
	expect_fault(&model, segment, UINT64_MAX, "not where it says");
	pool_commit_root(&model.pool, CCEH_LATEST_ROOT, 0);
	check_contents(&model);
	model_end(&model);
}

/* We set the mark that a split leaves when the disk has no room for a larger directory. */
TEST(a_directory_that_once_had_no_room_to_double_doubles_later)
{
	SegmentLink link;
	Segment *segment;
	Table table;
	Model model;

	model_begin(&model, &hashes_as_in_use, 5000, 0);
	table = table_of(&model.index);
	pool_enter(&model.pool);
	CHECK_OK(&model.pool, segment_find(&table, 0, &link, &segment));
	CHECK(table.depth == 0);
	pool_lock(&model.pool, POOL_LOCK_SEGMENT, segment_offset(link));
	CHECK_OK(&model.pool,
			 cceh_install(&table, cceh_span_at(&table, 0, link), link | LINK_OVERFLOWED));
	pool_unlock(&model.pool, POOL_LOCK_SEGMENT, segment_offset(link));
	pool_leave(&model.pool);

	insert_rows(&model, 1, model.rows);
	CHECK_OK(&model.pool, IN_EPOCH(&model.pool, table_load(&table)));
	CHECK(table.depth >= 3);
	check_contents(&model);
	model_end(&model);
}

TEST(a_pool_that_cannot_grow_refuses_inserts_and_still_sweeps)
{
	Model model;
	int refused = 0;

	model_begin(&model, &hashes_colliding, 20000, 2000);
	test_limit_file_size(pool_header(&model.pool)->space.size);
	for (RowId row = 2001; row <= model.rows; row++)
	{
		PoolStatus status = try_insert(&model, row);

		CHECK(status == POOL_OK || status == POOL_SYSTEM_ERROR);
		refused += status != POOL_OK;
	}
	check_contents(&model);
	sweep(&model, 90);
	test_limit_file_size(UINT64_MAX);
	CHECK(refused > 0);
	check_contents(&model);
	model_end(&model);
}
