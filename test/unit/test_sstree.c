/*
 * sstree against a sorted list of the rows that it should hold.
 */
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>

#include "index/sstree/geometry.h"
#include "sstree_vectors.h"

#define MAX_ROWS 100000

static const VectorForm *form;
static Pool pool;
static PoolIndex forest = {.pool = &pool};
static bool present[MAX_ROWS + 1];
static RowId last_row;

/* Builds from the first rows, and leaves the caller in an epoch. */
static void
begin(const VectorForm *chosen, RowId rows)
{
	SstreeBuilder *builder;

	forest.shape = form = chosen;
	memset(present, 0, sizeof(present));
	test_pool_create(&pool, "pool", 0);
	pool_enter(&pool);
	builder = sstree_build_begin(&forest, 0);
	for (last_row = 0; last_row < rows; present[last_row] = true)
	{
		uint64_t body[VECTOR_WORDS];
		IndexEntry entry = vector_entry(form, ++last_row, body);

		CHECK_OK(&pool, sstree_build_add(builder, &entry, true));
	}
	CHECK_OK(&pool, sstree_build_finish(builder));
}

static PoolStatus
insert_row(RowId row, bool may_exist)
{
	uint64_t body[VECTOR_WORDS];
	IndexEntry entry = vector_entry(form, row, body);

	CHECK(row <= MAX_ROWS);
	POOL_TRY(sstree_ops.insert(&forest, &entry, may_exist));
	present[row] = true;
	last_row = row > last_row ? row : last_row;
	return POOL_OK;
}

static void
insert_and_tidy(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
	{
		CHECK_OK(&pool, insert_row(last_row + 1, false));
		if (forest.wants_tidy)
			CHECK_OK(&pool, sstree_ops.tidy(&forest));
		forest.wants_tidy = false;
	}
}

static uint64_t doomed_percent;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	CHECK(present[row]);
	present[row] = random_below(100) >= doomed_percent;
	return !present[row];
}

static void
sweep(uint64_t percent)
{
	IndexSweep sweeping = {.is_doomed = is_doomed};

	doomed_percent = percent;
	CHECK_OK(&pool, sstree_ops.sweep(&forest, &sweeping));
	for (RowId row = 1; row <= last_row; row++)
		sweeping.kept -= present[row];
	CHECK(sweeping.kept == 0);
}

static void
see_entry(void *seen, const IndexEntry *entry)
{
	uint64_t body[VECTOR_WORDS];
	IndexEntry expected = vector_entry(form, entry->row, body);

	CHECK(!((bool *) seen)[entry->row] && entry_fingerprint(entry) == entry_fingerprint(&expected));
	((bool *) seen)[entry->row] = true;
}

static void
check_structure(void)
{
	bool *seen = test_allocate(sizeof(present));
	uint64_t leaked = 1;

	CHECK_OK(&pool, test_verify(&sstree_ops, &forest, see_entry, seen, &leaked));
	CHECK(leaked == 0 && memcmp(seen, present, sizeof(present)) == 0);
	free(seen);
	pool_enter(&pool);
}

static int
compare_neighbors(const void *left, const void *right)
{
	const SstreeNeighbor *a = left;
	const SstreeNeighbor *b = right;

	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	return a->row < b->row ? -1 : a->row > b->row;
}

static size_t
rank_all_rows(const SstreeScan *scan, SstreeNeighbor *all)
{
	size_t count = 0;

	for (RowId row = 1; row <= last_row; row++)
	{
		uint64_t body[VECTOR_WORDS];
		IndexEntry entry = vector_entry(form, row, body);

		if (present[row])
			all[count++] = (SstreeNeighbor){
				sstree_rank(&form->shape, &entry, scan->query, scan->query_size), row};
	}
	qsort(all, count, sizeof(SstreeNeighbor), compare_neighbors);
	return count;
}

/* Each round has its own size, traversal and instruction set. */
static void
check_whole_scan(void)
{
	SstreeNeighbor *expected = test_allocate((last_row + 1) * sizeof(SstreeNeighbor));
	SstreeNeighbor *found = test_allocate((last_row + 8) * sizeof(SstreeNeighbor));
	uint64_t body[VECTOR_WORDS];
	IndexEntry query = vector_entry(form, 1 + random_below(2 * last_row + 1), body);
	SstreeScan scan = {.query = query.body, .query_size = query.size};
	size_t total = rank_all_rows(&scan, expected);
	size_t done = 0;

	while (!scan.finished)
	{
		uint32_t count;

		scan.traversal = random_below(2) ? SSTREE_PSB : SSTREE_NEAREST_FIRST;
		sstree_allow_simd(random_below(2));
		CHECK_OK(&pool,
				 sstree_search(&forest, &scan, 1 + random_below(8 + done / 2), found, &count));
		CHECK(done + count <= total);
		CHECK(memcmp(found, expected + done, count * sizeof(SstreeNeighbor)) == 0);
		done += count;
	}
	CHECK(done == total);
	free(found);
	free(expected);
}

static void
run_random_changes(const VectorForm *chosen, uint64_t rows)
{
	for (int round = 0; round < test_size(2, 40); round++)
	{
		vector_memory_limit = round % 2 ? 1U << 30 : 100000;
		begin(chosen, random_below(rows));
		for (int step = 0; step < 6; step++)
		{
			insert_and_tidy(random_below(rows / 2));
			sweep(random_below(3) == 0 ? random_below(101) : random_below(10));
			for (int i = 0; i < 4; i++)
				check_whole_scan();
			check_structure();
		}
		pool_close(&pool);
	}
}

TEST(clusters_are_scanned_in_order)
{
	run_random_changes(&clustered_form, 5000);
}

TEST(ties_are_scanned_in_order)
{
	run_random_changes(&lattice_form, 8000);
}

TEST(extreme_floats_are_scanned_in_order)
{
	run_random_changes(&extreme_form, 8000);
}

TEST(long_vectors_are_scanned_in_order)
{
	run_random_changes(&long_form, 300);
}

TEST(extreme_points_are_scanned_in_order)
{
	run_random_changes(&point_form, 8000);
}

TEST(the_largest_score_fits_at_every_length)
{
	for (int64_t length = 1; length <= SSTREE_MAX_DIMENSIONS; length++)
	{
		int64_t limit = query_code_limit(length);

		CHECK(limit >= CODE_LIMIT && limit <= INT16_MAX);
		CHECK(length * CODE_LIMIT * (CODE_LIMIT + 2 * limit) <= INT32_MAX);
	}
}

TEST(an_entry_that_may_exist_is_added_once)
{
	const VectorForm *forms[] = {&clustered_form, &lattice_form, &point_form};

	for (size_t i = 0; i < LENGTH(forms); i++)
	{
		begin(forms[i], 1000);
		insert_and_tidy(1000);
		sweep(10);
		for (RowId row = 1; row <= 2100; row++)
			CHECK_OK(&pool, insert_row(row, true));
		check_structure();
		pool_close(&pool);
	}
}

TEST(searches_read_a_small_part_of_clustered_data)
{
	SstreeWork work;

	begin(&clustered_form, 0);
	insert_and_tidy(30000);
	CHECK_OK(&pool, sstree_estimate(&forest, &work));
	CHECK(work.first_round_bytes > 0 && work.first_round_bytes < work.record_bytes / 10);
	pool_close(&pool);
}

/* A host that is cancelled, and then releases what the core had allocated. */
static jmp_buf cancelled;
static int64_t checks_until_cancel;
static void *allocations[256];

static void
cancel_in_time(void)
{
	if (--checks_until_cancel == 0)
		longjmp(cancelled, 1);
}

static void *
replace_allocation(void *old, void *new)
{
	size_t i = 0;

	while (allocations[i] != old)
		CHECK(++i < LENGTH(allocations));
	free(old);
	return allocations[i] = new;
}

static void *
allocate_tracked(size_t size)
{
	return replace_allocation(NULL, test_allocate(size));
}

static void
release_tracked(void *memory)
{
	replace_allocation(memory, NULL);
}

static bool
completes(void (*operation)(void), int64_t checks)
{
	checks_until_cancel = checks;
	if (setjmp(cancelled) == 0)
	{
		operation();
		checks_until_cancel = 0;
		return true;
	}
	for (size_t i = 0; i < LENGTH(allocations); i++)
		if (allocations[i] != NULL)
			release_tracked(allocations[i]);
	return false;
}

static void
tidy(void)
{
	CHECK_OK(&pool, sstree_ops.tidy(&forest));
}

static void
sweep_a_little(void)
{
	sweep(3);
}

TEST(cancelled_upkeep_loses_nothing_and_leaks_nothing)
{
	void (*operations[])(void) = {tidy, sweep_a_little};
	PoolHost host = *test_host(0);
	int cancels = 0;

	begin(&clustered_form, 1500);
	host.check_interrupts = cancel_in_time;
	host.allocate = allocate_tracked;
	host.release = release_tracked;
	pool.host = &host;
	for (size_t i = 0; i < LENGTH(operations); i++)
	{
		for (int row = 0; row < 2000; row++)
			CHECK_OK(&pool, insert_row(last_row + 1, false));
		for (int64_t checks = 1; !completes(operations[i], checks); checks += 1 + checks / 8)
		{
			CHECK_OK(&pool, insert_row(last_row + 1, false));
			check_structure();
			cancels++;
		}
		check_whole_scan();
	}
	CHECK(cancels > 20);
	pool_close(&pool);
}

static void
limit_file_size(rlim_t size)
{
	struct rlimit limit;

	CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &limit) == 0);
	limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
	CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

TEST(a_full_disk_stops_inserts_but_not_removal)
{
	PoolStatus status = POOL_OK;

	begin(&clustered_form, 4000);
	limit_file_size(pool_header(&pool)->space.size + 200000);
	while (status == POOL_OK)
		status = insert_row(last_row + 1, false);
	CHECK(status == POOL_SYSTEM_ERROR && sstree_ops.tidy(&forest) == POOL_SYSTEM_ERROR);
	sweep(50);
	check_structure();
	check_whole_scan();

	limit_file_size(RLIM_INFINITY);
	insert_and_tidy(1000);
	check_structure();
	pool_close(&pool);
}

TEST(space_levels_off_under_churn)
{
	uint64_t settled = 0;

	begin(&clustered_form, 3000);
	for (int turn = 0; turn < 100; turn++)
	{
		insert_and_tidy(750);
		sweep(20);
		if (turn == 30)
			settled = pool_header(&pool)->space.used;
	}
	CHECK(pool_header(&pool)->space.used < settled + settled / 3);
	check_structure();
	pool_close(&pool);
}
