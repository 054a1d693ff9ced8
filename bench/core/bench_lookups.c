/*
 * Lookups of present keys in random order, in b3tree, cceh and buckethash alone: one at a time, and
 * in the groups of a batched join.
 */
#include "b3tree_keys.h"
#include "buckethash_keys.h"
#include "cceh_keys.h"
#include "frame.h"

#define USUAL_ROWS 5000000
#define ROUNDS 7
#define ROWS_PER_LOOKUP 10

typedef struct Structure
{
	const char *name;
	const void *shape;
	PoolStatus (*build)(PoolIndex *index, IndexEntry *entries, size_t count);
	RowId (*read)(PoolIndex *index, uint64_t word); /* as a scan would; gives the first row */
	LookUpWords *look_up;
} Structure;

static RowId
read_b3tree(PoolIndex *index, uint64_t word)
{
	B3Place before = {.key = {word, B3_FIRST_ROW, NULL}};
	B3Place after = {.key = {word, B3_LAST_ROW, NULL}};
	B3Key keys[LOOKUP_ROWS];
	B3Batch batch = {.keys = keys, .limit = LOOKUP_ROWS};

	CHECK_OK(index->pool, b3tree_read(index, &before, &after, false, &batch));
	return batch.count > 0 ? b3_row(keys) : 0;
}

static RowId
read_cceh(PoolIndex *index, uint64_t word)
{
	CcehCursor cursor = cceh_cursor_on(word);
	CcehBatch batch;

	CHECK_OK(index->pool, cceh_read(index, &cursor, &batch));
	return batch.count > 0 ? b3_row(batch.keys) : 0;
}

static RowId
read_buckethash(PoolIndex *index, uint64_t word)
{
	BhRange range = {bh_place(word, 0), bh_place(word, UINT64_MAX)};
	BhBatch batch;

	for (batch.count = 0; batch.count == 0 && range.from < range.to;)
		CHECK_OK(index->pool, buckethash_read(index, &range, &batch));
	return batch.count > 0 ? bh_row(batch.entries[0]) : 0;
}

static void
look_up_singly(const Structure *structure, PoolIndex *index, const uint64_t *words)
{
	for (int i = 0; i < LOOKUP_GROUP; i++)
	{
		pool_enter(index->pool);
		CHECK(mix_word(structure->read(index, words[i])) == words[i]);
		pool_leave(index->pool);
	}
}

static void
look_up_together(const Structure *structure, PoolIndex *index, const uint64_t *words)
{
	Lookup lookups[LOOKUP_GROUP];

	pool_enter(index->pool);
	CHECK_OK(index->pool, structure->look_up(index, words, LOOKUP_GROUP, false, lookups));
	for (int i = 0; i < LOOKUP_GROUP; i++)
		CHECK(mix_word(lookups[i].count == 1 ? lookups[i].rows[0]
											 : structure->read(index, words[i])) == words[i]);
	pool_leave(index->pool);
}

/* Gives the seconds for each key. */
static double
time_round(const Structure *structure, PoolIndex *index, RowId rows, bool together)
{
	uint64_t groups = rows / ROWS_PER_LOOKUP / LOOKUP_GROUP + 1;
	double began = bench_now();

	for (uint64_t group = 0; group < groups; group++)
	{
		uint64_t words[LOOKUP_GROUP];

		for (int i = 0; i < LOOKUP_GROUP; i++)
			words[i] = mix_word(1 + random_below(rows));
		(together ? look_up_together : look_up_singly)(structure, index, words);
	}
	return (bench_now() - began) / (double) (groups * LOOKUP_GROUP);
}

static void
measure(const Structure *structure)
{
	RowId rows = bench_rows(USUAL_ROWS);
	IndexEntry *entries = test_allocate(rows * sizeof(IndexEntry));
	double times[2][ROUNDS];
	char line[64];
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = structure->shape};

	CHECK(rows > 0);
	for (RowId row = 1; row <= rows; row++)
		entries[row - 1] = (IndexEntry){.row = row, .prefix = mix_word(row)};
	test_pool_create(&pool, "pool", 0);
	CHECK_OK(&pool, IN_EPOCH(&pool, structure->build(&index, entries, rows)));
	free(entries);
	for (int round = 0; round < 2 * ROUNDS; round++)
		times[round % 2][round / 2] = time_round(structure, &index, rows, round % 2);
	for (int together = 0; together < 2; together++)
		qsort(times[together], ROUNDS, sizeof(double), bench_compare_doubles);
	snprintf(line, sizeof(line), "%s: a lookup", structure->name);
	bench_report(line, "%.0f ns alone, %.0f ns in a group", 1e9 * times[0][ROUNDS / 2],
				 1e9 * times[1][ROUNDS / 2]);
	pool_close(&pool);
}

BENCHMARK(b3tree)
{
	measure(&(Structure){"b3tree", &word_form, test_build, read_b3tree, b3tree_look_up});
}

BENCHMARK(cceh)
{
	measure(&(Structure){"cceh", &hashes_as_in_use, hashed_build, read_cceh, cceh_look_up});
}

BENCHMARK(buckethash)
{
	measure(&(Structure){"buckethash", NULL, bh_test_build, read_buckethash, buckethash_look_up});
}
