/*
 * The compressed buffer tree beside Google's sparse hash table, on the rows of workload G1: a
 * count and a sum for each random 8-byte key, all in memory.
 */
#include <malloc.h>

#include "agg/cbt/cbt.h"
#include "frame.h"
#include "sparse_table.h"

#define USUAL_ROWS 10000000

/* Drawing n times from this many times n values gives about n / 2 distinct ones. */
#define VALUES_PER_ROW 0.6275
#define AMPLE_MEMORY ((size_t) 2 << 30)

/* The keys are random, so each serves as its own hash. */
enum
{
	KEY = CBT_HASH_COLUMN,
	COUNT,
	SUM,
	WORDS = SUM
};

typedef struct Outcome
{
	uint64_t groups;
	uint64_t digest;
	size_t peak_memory;
	double seconds;
} Outcome;

typedef struct Host
{
	Cbt *tree;
	size_t memory;
	size_t peak_memory;
} Host;

static uint64_t
key_of(uint64_t row, uint64_t rows)
{
	return mix_word(mix_word(test_seed + row) % (uint64_t) (VALUES_PER_ROW * (double) rows));
}

static void
note_group(void *context, uint64_t key, uint64_t count, uint64_t sum)
{
	Outcome *outcome = context;

	outcome->groups++;
	outcome->digest += mix_word(mix_word(key + count) + sum);
}

static void
release(void *context, void *memory)
{
	((Host *) context)->memory -= malloc_usable_size(memory);
	free(memory);
}

static void *
allocate(void *context, void *old, size_t size)
{
	Host *host = context;
	void *memory;

	host->memory -= malloc_usable_size(old);
	memory = realloc(old, size);
	CHECK(memory != NULL);
	host->memory += malloc_usable_size(memory);
	host->peak_memory = host->memory > host->peak_memory ? host->memory : host->peak_memory;
	return memory;
}

static size_t
memory_used(void *context)
{
	return ((Host *) context)->memory;
}

static void
refuse_to_spill(void *context, uint64_t offset, const void *data, size_t size)
{
	test_fail(__FILE__, __LINE__, "the groups do not fit in memory");
}

static void
never_cancel(void *context)
{
}

static void
merge(void *context, const CbtPair *pairs, uint32_t count)
{
	const CbtBatch *batch = cbt_batch(((Host *) context)->tree);

	for (int column = COUNT; column <= SUM; column++)
		for (const CbtPair *pair = pairs; pair < pairs + count; pair++)
			cbt_column(batch, column)[pair->into] += cbt_column(batch, column)[pair->from];
}

static void
read_groups(Cbt *tree, Outcome *outcome)
{
	uint64_t count = 0;
	uint64_t sum = 0;
	CbtGroup group;

	while (cbt_read(tree, &group))
		for (uint32_t i = 0; i < group.count; i++)
		{
			const CbtBatch *batch = cbt_batch(tree);
			uint32_t record = group.records[i];

			count += cbt_column(batch, COUNT)[record];
			sum += cbt_column(batch, SUM)[record];
			if (group.is_series || (group.ends && i + 1 == group.count))
			{
				note_group(outcome, cbt_column(batch, KEY)[record], count, sum);
				count = sum = 0;
			}
		}
}

static Outcome
group_in_tree(uint64_t rows)
{
	CbtShape shape = {
		.words = WORDS, .expected_records = (double) rows, .memory_limit = AMPLE_MEMORY};
	Host host = {0};
	CbtHost callbacks = {.context = &host,
						 .allocate = allocate,
						 .release = release,
						 .memory_used = memory_used,
						 .write = refuse_to_spill,
						 .poll = never_cancel,
						 .merge = merge};
	Outcome outcome = {0};
	double began = bench_now();

	host.tree = cbt_create(&shape, &callbacks);
	for (uint64_t row = 1; row <= rows; row++)
	{
		uint32_t record = cbt_append(host.tree);
		const CbtBatch *batch = cbt_batch(host.tree);

		cbt_column(batch, KEY)[record] = key_of(row, rows);
		cbt_column(batch, COUNT)[record] = 1;
		cbt_column(batch, SUM)[record] = row;
	}
	read_groups(host.tree, &outcome);
	outcome.seconds = bench_now() - began;
	outcome.peak_memory = host.peak_memory;
	return outcome;
}

static size_t
heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

/* The table is charged what it holds when full, and nothing for the times that it grew. */
static Outcome
group_in_table(uint64_t rows)
{
	size_t before = heap_in_use();
	double began = bench_now();
	SparseTable *table = sparse_table_create();
	Outcome outcome = {0};

	for (uint64_t row = 1; row <= rows; row++)
		sparse_table_add(table, key_of(row, rows), row);
	outcome.peak_memory = heap_in_use() - before;
	sparse_table_finish(table, note_group, &outcome);
	outcome.seconds = bench_now() - began;
	return outcome;
}

BENCHMARK(memory)
{
	uint64_t rows = bench_rows(USUAL_ROWS);
	Outcome ours = group_in_tree(rows);
	Outcome theirs = group_in_table(rows);

	CHECK(ours.groups == theirs.groups && ours.digest == theirs.digest);
	bench_report("groups", "%lu, of %lu rows", ours.groups, rows);
	bench_report("peak memory, beside the sparse hash table", "%+.0f%% (%.1f MB against %.1f)",
				 100 * ((double) ours.peak_memory / (double) theirs.peak_memory - 1),
				 (double) ours.peak_memory / 1e6, (double) theirs.peak_memory / 1e6);
	bench_report("time, beside the sparse hash table", "%.2f s against %.2f", ours.seconds,
				 theirs.seconds);
}
