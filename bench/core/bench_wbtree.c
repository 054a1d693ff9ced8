/*
 * The Write Buffer tree alone: inserts beside LevelDB and RocksDB, the bytes that it writes as it
 * grows, and the pages that a lookup reads.  One thread inserts, and does every spill and split.
 */
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "frame.h"
#include "index/doubles.h"
#include "index/wbtree/operations.h"
#include "lsm_rivals.h"
#include "wbtree_keys.h"

#define USUAL_ROWS 20000000
#define LOOKUPS 200000
#define COLD_LOOKUPS 5000

/* As often as workload U has a checkpoint. */
#define ROWS_PER_SYNC 100000

#define ROWS_PER_SURVEY 1000

/* Times of inserts are counted in steps of a microsecond, up to so many. */
#define TIME_STEPS 100000

/* The unit of getrusage()'s counts of input and output. */
#define SECTOR 512

static Pool pool;
static PoolIndex tree = {.pool = &pool, .shape = &wb_as_in_use};

static uint64_t
hash_of(RowId row)
{
	return wb_as_in_use.hashes->hash(row);
}

static struct rusage
usage(void)
{
	struct rusage now;

	CHECK(getrusage(RUSAGE_SELF, &now) == 0);
	return now;
}

static void
create_tree(void)
{
	test_pool_create(&pool, "pool", 0);
	CHECK_OK(&pool, wb_test_build(&tree, NULL, 0));
}

static void
tidy(uint64_t budget)
{
	tree.wants_tidy = false;
	tree.tidy_budget = budget;
	CHECK_OK(&pool, IN_EPOCH(&pool, wbtree_ops.tidy(&tree)));
}

static void
insert(RowId row)
{
	pool.folios.has_written = true;
	pool_watch_folios(&pool);
	bench_insert(&wbtree_ops, &tree, &(IndexEntry){.row = row, .prefix = hash_of(row)});
	if (tree.wants_tidy)
		tidy(1);
}

/* Looks up random rows out of "rows", or as many that follow those and are absent. */
static void
look_up(int lookups, RowId rows, bool are_present)
{
	for (int i = 0; i < lookups; i++)
	{
		RowId row = 1 + random_below(rows) + (are_present ? 0 : rows);
		WbCursor cursor = wbtree_cursor_on(hash_of(row));
		WbKey keys[WB_FIRST_ROOM];
		uint32_t count;

		pool_watch_folios(&pool);
		CHECK_OK(&pool, IN_EPOCH(&pool, wbtree_read(&tree, &cursor, keys, WB_FIRST_ROOM, &count)));
		CHECK(count == are_present && (count == 0 || wb_row(keys) == row));
	}
}

static double
time_lookups(RowId rows, bool are_present)
{
	double began;

	look_up(LOOKUPS, rows, are_present);
	began = bench_now();
	look_up(LOOKUPS, rows, are_present);
	return (bench_now() - began) / LOOKUPS;
}

static double
time_lookups_in_groups(RowId rows)
{
	double began = bench_now();

	for (int done = 0; done < LOOKUPS; done += LOOKUP_GROUP)
	{
		RowId first = 1 + random_below(rows - LOOKUP_GROUP);
		uint64_t hashes[LOOKUP_GROUP];
		Lookup lookups[LOOKUP_GROUP];

		for (int i = 0; i < LOOKUP_GROUP; i++)
			hashes[i] = hash_of(first + (RowId) i);
		CHECK_OK(&pool,
				 IN_EPOCH(&pool, wbtree_look_up(&tree, hashes, LOOKUP_GROUP, false, lookups)));
		for (int i = 0; i < LOOKUP_GROUP; i++)
			CHECK(lookups[i].count == LOOKUP_UNSURE ||
				  (lookups[i].count == 1 && lookups[i].rows[0] == first + (RowId) i));
	}
	return (bench_now() - began) / LOOKUPS;
}

/* Our time runs until all is tidy and on disk.  A rival's ends with its last insert. */
static double
time_own_inserts(RowId rows)
{
	double took = -bench_now();

	create_tree();
	for (RowId row = 1; row <= rows; row++)
		insert(row);
	tidy(TIDY_UNLIMITED);
	CHECK_OK(&pool, pool_sync(&pool));
	took += bench_now();
	bench_report("an insert", "%.0f ns", took / (double) rows * 1e9);
	bench_report("a warm lookup", "%.0f ns if present, %.0f ns if absent",
				 time_lookups(rows, true) * 1e9, time_lookups(rows, false) * 1e9);
	bench_report("a warm lookup in a group", "%.0f ns", time_lookups_in_groups(rows) * 1e9);
	pool_close(&pool);
	return took;
}

static void
compare_with(const Store *rival, RowId rows, double own_time)
{
	void *store = rival->open(rival->name);
	double took = -bench_now();
	char what[64];

	for (RowId row = 1; row <= rows; row++)
		rival->put(store, hash_of(row), row);
	took += bench_now();
	for (int i = 0; i < COLD_LOOKUPS; i++)
	{
		RowId row = 1 + random_below(rows);
		uint64_t value = 0;

		CHECK(rival->get(store, hash_of(row), &value) && value == row);
	}
	rival->close(store);
	(void) snprintf(what, sizeof(what), "inserts, beside %s", rival->name);
	bench_report(what, "%.1f times as fast (%.2f s against %.2f)", took / own_time, own_time, took);
}

BENCHMARK(inserts)
{
	RowId rows = bench_rows(USUAL_ROWS);
	double own_time = time_own_inserts(rows);

	compare_with(&leveldb_store, rows, own_time);
	compare_with(&rocksdb_store, rows, own_time);
}

static WbSurvey
survey(void)
{
	WbSurvey facts;

	CHECK_OK(&pool, IN_EPOCH(&pool, wbtree_survey(&tree, &facts)));
	return facts;
}

static void
report_times(const uint64_t *counts, RowId rows, double slowest)
{
	uint64_t slower = rows;
	int step = 0;

	while ((slower -= counts[step++]) > rows / 10000)
		;
	bench_report("time of an insert that may have to spill", "99.99%% under %d us, slowest %.1f ms",
				 step, slowest * 1e3);
}

static void
grow(RowId rows)
{
	static uint64_t counts[TIME_STEPS];
	long sectors_before = usage().ru_oublock;
	double most_summary = 0;
	double slowest = 0;

	create_tree();
	for (RowId row = 1; row <= rows; row++)
	{
		double took = -bench_now();

		insert(row);
		took += bench_now();
		counts[took * 1e6 < TIME_STEPS ? (int) (took * 1e6) : TIME_STEPS - 1]++;
		slowest = greater(took, slowest);
		if (row % ROWS_PER_SYNC == 0 || row == rows)
			CHECK_OK(&pool, pool_sync(&pool));
		if (row % ROWS_PER_SURVEY == 0 && row >= rows / 10 && !survey().has_work)
			most_summary = greater(most_summary, (double) survey().summary_bytes / (double) row);
		if (row == rows / 10 || row == rows)
			bench_report(row == rows ? "bytes written for a key"
									 : "bytes written for a key, at a tenth of the size",
						 "%.0f, at height %u",
						 (double) (usage().ru_oublock - sectors_before) * SECTOR / (double) row,
						 survey().height);
	}
	report_times(counts, rows, slowest);
	bench_report("filters and offset indexes", "%.2f bytes a key; at most %.2f while growing",
				 (double) survey().summary_bytes / (double) rows, most_summary);
	bench_report("the whole pool", "%.1f bytes a key",
				 (double) pool_header(&pool)->space.used / (double) rows);
}

static void
read_into_memory(PoolOffset offset, uint64_t size)
{
	const volatile char *bytes = pool_at_unchanging(&pool, offset, size);

	CHECK(bytes != NULL);
	pool_fetch(&pool, offset, size);
	for (uint64_t i = 0; i < size; i += POOL_UNIT)
		(void) bytes[i];
}

typedef struct Resident
{
	PoolOffset offset;
	uint64_t size;
} Resident;

static Resident *residents;
static size_t resident_count;

static PoolStatus
note_buffer(void *context, const WbBuffer *buffer)
{
	residents[resident_count++] = (Resident){wb_offset(buffer->unit), buffer->head->size};
	return POOL_OK;
}

static PoolStatus
note_node(void *context, WbPath *path)
{
	const WbNode *node = wb_path_end(path);

	residents[resident_count++] = (Resident){wb_offset(path->units[path->depth]), sizeof(WbNode)};
	for (uint32_t i = 0; i < node->list_count; i++)
	{
		WbRun run;

		POOL_TRY(wb_run_open(&pool, &node->lists[i], &run));
		residents[resident_count++] = (Resident){wb_offset(run.unit), wb_run_summary_size(&run)};
	}
	return POOL_OK;
}

/* Leaves only the root buffers, the nodes and the summaries in the page cache. */
static void
evict_lists(void)
{
	int fd = open("pool", O_RDONLY);

	residents = test_allocate(pool.mapped / POOL_UNIT * (WB_MAX_LISTS + 1) * sizeof(Resident));
	CHECK_OK(&pool, wb_visit_buffers(&pool, note_buffer, NULL));
	CHECK_OK(&pool, wb_visit_nodes(&pool, note_node, NULL));
	pool_close(&pool);
	CHECK(fd >= 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0 && close(fd) == 0);
	CHECK_OK(&pool, pool_open(&pool, test_host(0), 1, "pool"));
	for (size_t i = 0; i < resident_count; i++)
		read_into_memory(residents[i].offset, residents[i].size);
	free(residents);
}

static double
pages_read_by_lookup(RowId rows, bool are_present)
{
	long sectors_before = usage().ru_inblock;

	look_up(COLD_LOOKUPS, rows, are_present);
	return (double) (usage().ru_inblock - sectors_before) * SECTOR / (double) getpagesize() /
		   COLD_LOOKUPS;
}

BENCHMARK(growth)
{
	RowId rows = bench_rows(USUAL_ROWS);

	grow(rows);
	evict_lists();
	bench_report("pages read for a present key", "%.2f", pages_read_by_lookup(rows, true));
	bench_report("pages read for an absent key", "%.2f, with %u lists on a path",
				 pages_read_by_lookup(rows, false), survey().lists);
	pool_close(&pool);
}
