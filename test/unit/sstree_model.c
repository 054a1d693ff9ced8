/*
 * The oracle of sstree's tests: all rows, sorted by rank.  Also a host that counts its memory.
 */
#include "sstree_model.h"

#include <malloc.h>
#include <setjmp.h>

ForestModel model = {.index.pool = &model.pool};

void
model_begin(const VectorForm *chosen, RowId rows)
{
	SstreeBuilder *builder;

	model.index.shape = model.form = chosen;
	memset(model.present, 0, sizeof(model.present));
	test_pool_create(&model.pool, "pool", 0);
	pool_enter(&model.pool);
	sstree_limit_simd(SSTREE_AVX512);
	builder = sstree_build_begin(&model.index, 0);
	for (model.last_row = 0; model.last_row < rows; model.present[model.last_row] = true)
	{
		uint64_t body[VECTOR_WORDS];
		IndexEntry entry = vector_entry(model.form, ++model.last_row, body);

		CHECK_OK(&model.pool, sstree_build_add(builder, &entry, true));
	}
	CHECK_OK(&model.pool, sstree_build_finish(builder));
}

PoolStatus
model_insert(RowId row)
{
	uint64_t body[VECTOR_WORDS];
	IndexEntry entry = vector_entry(model.form, row, body);

	CHECK(row <= MAX_ROWS);
	POOL_TRY(sstree_ops.insert(&model.index, &entry));
	model.present[row] = true;
	model.last_row = row > model.last_row ? row : model.last_row;
	return POOL_OK;
}

void
model_insert_and_tidy(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
	{
		CHECK_OK(&model.pool, model_insert(model.last_row + 1));
		if (model.index.wants_tidy)
			CHECK_OK(&model.pool, sstree_ops.tidy(&model.index));
		model.index.wants_tidy = false;
	}
}

static uint64_t doomed_percent;

static bool
is_doomed(IndexSweep *sweep, RowId row)
{
	CHECK(model.present[row]);
	model.present[row] = random_below(100) >= doomed_percent;
	return !model.present[row];
}

void
model_sweep(uint64_t percent)
{
	IndexSweep sweeping = {.is_doomed = is_doomed};

	doomed_percent = percent;
	CHECK_OK(&model.pool, sstree_ops.sweep(&model.index, &sweeping));
	for (RowId row = 1; row <= model.last_row; row++)
		sweeping.kept -= model.present[row];
	CHECK(sweeping.kept == 0);
}

static void
see_entry(void *seen, const IndexEntry *entry)
{
	uint64_t body[VECTOR_WORDS];
	IndexEntry expected = vector_entry(model.form, entry->row, body);

	CHECK(!((bool *) seen)[entry->row] && entry_fingerprint(entry) == entry_fingerprint(&expected));
	((bool *) seen)[entry->row] = true;
}

void
model_check_structure(void)
{
	bool *seen = test_allocate(sizeof(model.present));
	uint64_t leaked = 1;

	CHECK_OK(&model.pool, test_verify(&sstree_ops, &model.index, see_entry, seen, &leaked));
	CHECK(leaked == 0 && memcmp(seen, model.present, sizeof(model.present)) == 0);
	free(seen);
	pool_enter(&model.pool);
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

static SstreeMetric
random_metric(const SstreeShape *shape)
{
	if (shape->coordinate_size == SSTREE_BITS)
		return SSTREE_HAMMING + random_below(2);
	if (shape->metrics != 0)
		return __builtin_ctz(shape->metrics);
	return random_below(METRICS + (shape->rough_distance != NULL));
}

SstreeScan
model_random_scan(uint64_t *body)
{
	IndexEntry query = vector_entry(model.form, 1 + random_below(2 * model.last_row + 1), body);

	return (SstreeScan){
		.query = query.body, .query_size = query.size, .metric = random_metric(&model.form->shape)};
}

SstreeNeighbor *
model_answer(const SstreeScan *scan, size_t *count)
{
	SstreeNeighbor *all = test_allocate((model.last_row + 1) * sizeof(SstreeNeighbor));
	uint64_t body[VECTOR_WORDS];

	*count = 0;
	for (RowId row = 1; row <= model.last_row; row++)
	{
		IndexEntry entry;
		uint64_t rank;

		if (!model.present[row])
			continue;
		entry = vector_entry(model.form, row, body);
		rank =
			sstree_rank_by(&model.form->shape, scan->metric, &entry, scan->query, scan->query_size);
		if (scan->last_rank == 0 || rank <= scan->last_rank)
			all[(*count)++] = (SstreeNeighbor){rank, row};
	}
	qsort(all, *count, sizeof(SstreeNeighbor), compare_neighbors);
	return all;
}

static void
check_rounds(SstreeScan scan, const SstreeNeighbor *expected, size_t total)
{
	SstreeNeighbor *found = test_allocate((model.last_row + 8) * sizeof(SstreeNeighbor));
	size_t done = 0;

	while (!scan.finished)
	{
		uint32_t count;

		scan.traversal = random_below(2) ? SSTREE_PSB : SSTREE_NEAREST_FIRST;
		sstree_limit_simd(random_below(SSTREE_AVX512 + 1));
		CHECK_OK(&model.pool,
				 sstree_search(&model.index, &scan, 1 + random_below(8 + done), found, &count));
		CHECK(done + count <= total);
		CHECK(memcmp(found, expected + done, count * sizeof(SstreeNeighbor)) == 0);
		done += count;
	}
	CHECK(done == total);
	sstree_limit_simd(SSTREE_AVX512);
	free(found);
}

void
model_check_rounds(SstreeScan scan)
{
	size_t total;
	SstreeNeighbor *expected = model_answer(&scan, &total);

	check_rounds(scan, expected, total);
	free(expected);
}

/* A radius is some entry's own distance, or the number just below. */
void
model_check_scan(void)
{
	uint64_t body[VECTOR_WORDS];
	SstreeScan scan = model_random_scan(body);
	size_t total;
	SstreeNeighbor *expected = model_answer(&scan, &total);

	if (total > 0 && random_below(2) == 0)
		scan.last_rank = expected[random_below(1 + random_below(total))].rank - random_below(2);
	while (scan.last_rank != 0 && total > 0 && expected[total - 1].rank > scan.last_rank)
		total--;
	check_rounds(scan, expected, total);
	free(expected);
}

static jmp_buf cancelled;
static int64_t checks_until_cancel;
static void *allocations[256];
static size_t memory_held;
static size_t peak_memory;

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
	memory_held += malloc_usable_size(new) - malloc_usable_size(old);
	peak_memory = memory_held > peak_memory ? memory_held : peak_memory;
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

void
model_track_host(void)
{
	static PoolHost host;

	host = *test_host(0);
	host.check_interrupts = cancel_in_time;
	host.allocate = allocate_tracked;
	host.release = release_tracked;
	model.pool.host = &host;
}

size_t
model_peak_memory(void)
{
	size_t peak = peak_memory;

	peak_memory = memory_held;
	return peak;
}

bool
model_completes(void (*operation)(void), int64_t checks)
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
	pool_enter(&model.pool);
	return false;
}
