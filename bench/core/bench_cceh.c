/*
 * CCEH alone: its slowest insert while it grows, how full its segments get, and the cache lines
 * that it reads and flushes.
 */
#include "cceh_keys.h"
#include "frame.h"
#include "index/cceh/directory.h"

/* Inserts are counted by their time, in powers of ten from a microsecond up. */
#define DECADES 5

#define CHECKED_ROWS 100000

typedef struct Bench
{
	Pool pool;
	PoolIndex index;
	const HashForm *form;
} Bench;

static void
bench_begin(Bench *bench, const HashForm *form)
{
	test_pool_create(&bench->pool, "pool", 0);
	bench->form = form;
	bench->index = (PoolIndex){.pool = &bench->pool, .shape = form};
	CHECK_OK(&bench->pool, hashed_build(&bench->index, NULL, 0));
}

static void
insert(Bench *bench, RowId row)
{
	IndexEntry entry = hashed_entry(bench->form, row, NULL);

	bench_insert(&cceh_ops, &bench->index, &entry);
}

/* Returns the seconds for each. */
static double
look_up_sample(Bench *bench, RowId rows)
{
	double began = bench_now();

	CHECK(rows > 0);
	for (int i = 0; i < CHECKED_ROWS; i++)
	{
		IndexEntry entry = hashed_entry(bench->form, 1 + random_below(rows), NULL);
		bool found = false;

		CHECK_OK(&bench->pool, hashed_search(&bench->index, &entry, &found));
		CHECK(found);
	}
	return (bench_now() - began) / CHECKED_ROWS;
}

typedef enum Event
{
	PLAIN,
	SPLIT,
	DOUBLING,
	GROWTH,
	EVENTS
} Event;

static const char *const event_names[EVENTS] = {
	"slowest other insert", "slowest insert that split a segment",
	"slowest insert that doubled the directory", "slowest insert that extended the file"};

typedef struct Landmarks
{
	uint64_t of[EVENTS];
} Landmarks;

static Landmarks
landmarks_of(const Pool *pool)
{
	return (Landmarks){{[SPLIT] = pool_root(pool, CCEH_LATEST_ROOT),
						[DOUBLING] = pool_root(pool, CCEH_DIRECTORY_ROOT),
						[GROWTH] = pool->mapped}};
}

static Event
event_between(const Landmarks *before, const Landmarks *after)
{
	Event event = GROWTH;

	while (event > PLAIN && before->of[event] == after->of[event])
		event--;
	return event;
}

BENCHMARK(growth)
{
	RowId rows = bench_rows(50000000);
	uint64_t at_least[DECADES] = {0};
	uint64_t counts[EVENTS] = {0};
	double slowest[EVENTS] = {0};
	Landmarks before;
	double began;
	double last;
	Bench bench;

	bench_begin(&bench, &hashes_as_in_use);
	before = landmarks_of(&bench.pool);
	last = began = bench_now();
	for (RowId row = 1; row <= rows; row++)
	{
		Landmarks after;
		double took;
		Event event;

		insert(&bench, row);
		took = bench_now() - last;
		last += took;
		after = landmarks_of(&bench.pool);
		event = event_between(&before, &after);
		before = after;
		counts[event]++;
		slowest[event] = took > slowest[event] ? took : slowest[event];
		for (int decade = 0, micros = 1; decade < DECADES && took * 1e6 >= micros;
			 decade++, micros *= 10)
			at_least[decade]++;
	}
	bench_report("inserts into an empty table", "%lu", rows);
	bench_report("mean, with a reading of the clock", "%.0f ns",
				 (last - began) / (double) rows * 1e9);
	for (int decade = 0, micros = 1; decade < DECADES; decade++, micros *= 10)
		bench_report("inserts that took", "%6d us or more: %lu", micros, at_least[decade]);
	for (int event = 0; event < EVENTS; event++)
		bench_report(event_names[event], "%.2f ms, of %lu inserts", slowest[event] * 1e3,
					 counts[event]);
	bench_report("lookup, independent of the one before", "%.0f ns",
				 look_up_sample(&bench, rows) * 1e9);
	pool_close(&bench.pool);
}

static CcehCensus
census_of(Bench *bench, uint64_t first_hash, uint64_t last_hash)
{
	CcehCensus census;

	CHECK_OK(&bench->pool, cceh_census(&bench->index, first_hash, last_hash, &census));
	return census;
}

/* Right after a split and its insert. */
static double
fill_before_split(Bench *bench)
{
	Table table = table_of(&bench->index);
	SegmentLink link;
	CcehCensus halves;
	Span right;

	CHECK_OK(&bench->pool, table_load(&table));
	CHECK_OK(&bench->pool, cceh_latest_installed(&table, &right, &link));
	halves = census_of(bench, cceh_last_hash_before(right.first), cceh_last_hash_before(right.end));
	CHECK(halves.segments == 2);
	return 100.0 * (double) (halves.used_slots - 1) / table_slots(&table);
}

static bool
is_every_other_row(IndexSweep *sweep, RowId row)
{
	return row % 2 == 0;
}

BENCHMARK(fill_and_lines)
{
	RowId rows = bench_rows(5000000);
	FlushCounter counter = bench_flush_counter();
	IndexSweep sweep = {.is_doomed = is_every_other_row};
	double least_fill = 100;
	double fill_sum = 0;
	CcehCensus census;
	Bench bench;

	bench_begin(&bench, &hashes_as_in_use);
	bench.pool.flusher = &counter.flusher;
	for (RowId row = 1; row <= rows; row++)
	{
		uint64_t latest = pool_root(&bench.pool, CCEH_LATEST_ROOT);
		double fill;

		insert(&bench, row);
		if (pool_root(&bench.pool, CCEH_LATEST_ROOT) == latest)
			continue;
		fill = fill_before_split(&bench);
		fill_sum += fill;
		least_fill = fill < least_fill ? fill : least_fill;
	}
	census = census_of(&bench, 0, UINT64_MAX);
	look_up_sample(&bench, rows);
	bench_report("inserts into an empty table", "%lu", rows);
	bench_report("fill of a segment when it splits", "mean %.1f%%, least %.1f%%",
				 fill_sum / (double) (census.segments - 1), least_fill);
	bench_report("fill of the table", "%.1f%%",
				 100.0 * (double) census.used_slots / (double) census.slots);
	bench_report("bytes in use for each key", "%.1f",
				 (double) pool_header(&bench.pool)->space.used / (double) rows);
	bench_report("cache lines read by a lookup, directory included", "%.2f",
				 (double) census.lookup_lines / (double) census.used_slots);
	bench_report("cache lines flushed for an insert, splits included", "%.2f",
				 (double) counter.lines / (double) rows);

	counter.lines = 0;
	pool_enter(&bench.pool);
	CHECK_OK(&bench.pool, cceh_ops.sweep(&bench.index, &sweep));
	pool_leave(&bench.pool);
	bench_report("cache lines flushed for a delete, merges included", "%.2f",
				 (double) counter.lines / (double) sweep.removed);
	pool_close(&bench.pool);
}

static uint64_t rows_per_key;

static uint64_t
repeating_hash(RowId row)
{
	return mix_word(test_seed + row / rows_per_key);
}

BENCHMARK(duplicates)
{
	static const HashForm form = {{CCEH_SEGMENT_SIZE}, repeating_hash};
	static const uint64_t repeats[] = {4, 16, 20, 100, 1000000};
	RowId rows = bench_rows(1000000);

	for (size_t i = 0; i < LENGTH(repeats); i++)
	{
		double began = bench_now();
		Bench bench;

		rows_per_key = repeats[i];
		bench_begin(&bench, &form);
		for (RowId row = 1; row <= rows; row++)
			insert(&bench, row);
		bench_report("rows of a key, inserted together", "%7lu: %.0f ns and %.1f bytes a row",
					 rows_per_key, (bench_now() - began) / (double) rows * 1e9,
					 (double) pool_header(&bench.pool)->space.used / (double) rows);
		pool_close(&bench.pool);
	}
}
