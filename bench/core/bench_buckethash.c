/*
 * The claims of Bucket Hash's paper, beside the B³-tree and CCEH in place of its B+-tree and its
 * standard hash table.  All get the same random keys, and grow from empty.
 */
#include <unistd.h>

#include "b3tree_keys.h"
#include "buckethash_keys.h"
#include "cceh_keys.h"
#include "frame.h"
#include "index/buckethash/bucket.h"

#define USUAL_ROWS 5000000
#define GROWTH_ROWS 50000000

/* The sides of a timing take turns, and the median counts. */
#define TURNS 5
#define ENTRIES_PER_TURN 5000000
#define SHORT_RANGE 100

typedef struct Structure
{
	const char *name;
	const IndexOps *ops;
	const void *shape;
	PoolStatus (*build)(PoolIndex *index, IndexEntry *entries, size_t count);
} Structure;

static const Structure bucket_hash = {"buckethash", &buckethash_ops, NULL, bh_test_build};
static const Structure tree = {"b3tree", &b3tree_ops, &word_form, test_build};
static const Structure hash_table = {"cceh", &cceh_ops, &hashes_as_in_use, hashed_build};

typedef struct Side
{
	const Structure *structure;
	Pool pool;
	PoolIndex index;
} Side;

static void
side_begin(Side *side, const Structure *structure)
{
	*side = (Side){.structure = structure, .index = {&side->pool, structure->shape, false}};
	test_pool_create(&side->pool, structure->name, 0);
	CHECK_OK(&side->pool, structure->build(&side->index, &(IndexEntry){0}, 0));
}

static void
side_end(Side *side)
{
	pool_close(&side->pool);
	unlink(side->structure->name);
}

static void
insert_row(Side *side, RowId row)
{
	IndexEntry entry = {.row = row, .prefix = mix_word(mix_word(test_seed) + row)};

	bench_insert(side->structure->ops, &side->index, &entry);
}

static void
grow(Side *side, uint64_t rows)
{
	for (RowId row = 1; row <= rows; row++)
		insert_row(side, row);
}

/* Splits come in waves, so the mean is taken over one whole doubling of the size. */
static double
lines_per_insert(const Structure *structure, uint64_t rows)
{
	FlushCounter counter = bench_flush_counter();
	uint64_t first_half = 0;
	Side side;

	side_begin(&side, structure);
	side.pool.flusher = &counter.flusher;
	for (RowId row = 1; row <= 2 * rows; row++)
	{
		insert_row(&side, row);
		first_half = row == rows ? counter.lines : first_half;
	}
	side_end(&side);
	return (double) (counter.lines - first_half) / (double) rows;
}

BENCHMARK(writes)
{
	uint64_t rows = bench_rows(USUAL_ROWS) / 2;
	double ours = lines_per_insert(&bucket_hash, rows);
	double of_tree = lines_per_insert(&tree, rows);
	double of_table = lines_per_insert(&hash_table, rows);

	bench_report("cache lines flushed for an insert", "%.2f", ours);
	bench_report("lines flushed, beside b3tree", "%+.0f%% (%.2f against %.2f)",
				 100 * (ours / of_tree - 1), ours, of_tree);
	bench_report("lines flushed, beside cceh", "%+.0f%% (%.2f against %.2f)",
				 100 * (ours / of_table - 1), ours, of_table);
}

/* These return the sum of the rows whose keys lie from one up to another. */
typedef uint64_t (*RangeReader)(Side *side, uint64_t from, uint64_t to);

static uint64_t
read_buckets(Side *side, uint64_t from, uint64_t to)
{
	uint64_t sum = 0;
	BhBatch batch;

	for (BhRange left = {bh_place(from, 0), bh_place(to, 0)}; left.from < left.to;)
	{
		CHECK_OK(&side->pool, buckethash_read(&side->index, &left, &batch));
		for (uint32_t i = 0; i < batch.count; i++)
			sum += bh_row(batch.entries[i]);
	}
	return sum;
}

static uint64_t
read_tree(Side *side, uint64_t from, uint64_t to)
{
	B3Key keys[BH_BUCKET_SLOTS];
	B3Batch batch = {.keys = keys, .limit = LENGTH(keys), .more = true};
	B3Place lower = {.key = {from, B3_FIRST_ROW, NULL}};
	B3Place upper = {.key = {to, B3_FIRST_ROW, NULL}};
	uint64_t sum = 0;

	while (batch.more)
	{
		CHECK_OK(&side->pool, b3tree_read(&side->index, &lower, &upper, false, &batch));
		for (uint32_t i = 0; i < batch.count; i++)
			sum += b3_row(&keys[i]);
		if (batch.more)
			lower = b3_place_after(side->index.shape, &keys[batch.count - 1]);
	}
	return sum;
}

static void
compare_ranges(Side *sides, uint64_t rows, uint64_t entries, const char *what)
{
	static const RangeReader readers[] = {read_buckets, read_tree};
	uint64_t width = UINT64_MAX / rows * entries;
	uint64_t ranges = ENTRIES_PER_TURN / entries + 1;
	double seconds[2][TURNS];

	for (int turn = 0; turn < TURNS; turn++)
	{
		uint64_t sums[2] = {0, 0};

		for (int side = 0; side < 2; side++)
		{
			double began = bench_now();

			for (uint64_t i = 0; i < ranges; i++)
			{
				uint64_t from = mix_word(i * TURNS + (uint64_t) turn) % (UINT64_MAX - width);

				sums[side] += readers[side](&sides[side], from, from + width);
			}
			seconds[side][turn] = (bench_now() - began) / (double) ranges;
		}
		CHECK(sums[0] == sums[1] && sums[0] > 0);
	}
	qsort(seconds[0], TURNS, sizeof(double), bench_compare_doubles);
	qsort(seconds[1], TURNS, sizeof(double), bench_compare_doubles);
	bench_report(what, "%.2f times b3tree's time (%.2f us against %.2f)",
				 seconds[0][TURNS / 2] / seconds[1][TURNS / 2], seconds[0][TURNS / 2] * 1e6,
				 seconds[1][TURNS / 2] * 1e6);
}

BENCHMARK(ranges)
{
	uint64_t rows = bench_rows(USUAL_ROWS);
	Side sides[2];

	side_begin(&sides[0], &bucket_hash);
	side_begin(&sides[1], &tree);
	grow(&sides[0], rows);
	grow(&sides[1], rows);
	compare_ranges(sides, rows, SHORT_RANGE, "a range of 100 entries");
	compare_ranges(sides, rows, rows / 100, "a range of 1% of the entries");
	side_end(&sides[0]);
	side_end(&sides[1]);
}

/* What an insert did, as far as the pool's header shows it.  The first that applies counts. */
enum
{
	GREW_THE_FILE,
	REPLACED_ALL_TABLES,
	OTHER,
	EVENTS
};

BENCHMARK(slowest_insert)
{
	static const char *const names[EVENTS] = {"slowest insert that extended the file",
											  "slowest insert that laid out all lookup tables anew",
											  "slowest other insert"};
	uint64_t rows = bench_rows(GROWTH_ROWS);
	uint64_t counts[EVENTS] = {0};
	double slowest[EVENTS] = {0};
	double total = 0;
	Side side;

	side_begin(&side, &bucket_hash);
	for (RowId row = 1; row <= rows; row++)
	{
		uint64_t size = pool_header(&side.pool)->space.size;
		uint64_t top = pool_root(&side.pool, BH_LOOKUP);
		double began = bench_now();
		double took;
		int event;

		insert_row(&side, row);
		took = bench_now() - began;
		event = pool_header(&side.pool)->space.size != size ? GREW_THE_FILE
				: pool_root(&side.pool, BH_LOOKUP) != top   ? REPLACED_ALL_TABLES
															: OTHER;
		total += took;
		counts[event]++;
		slowest[event] = took > slowest[event] ? took : slowest[event];
	}
	bench_report("mean insert, with a reading of the clock", "%.0f ns",
				 total / (double) rows * 1e9);
	for (int event = 0; event < EVENTS; event++)
		bench_report(names[event], "%.2f ms, of %.0f inserts", slowest[event] * 1e3,
					 (double) counts[event]);
	bench_report("bytes for an entry", "%.1f",
				 (double) pool_header(&side.pool)->space.used / (double) rows);
	side_end(&side);
}
