/*
 * The compressed buffer tree, against plain arrays.
 *
 * A record holds its key, the number of rows that it stands for, and a polynomial digest of their
 * serial numbers.  The digest is associative but not commutative, so it also checks their order.
 */
#include <malloc.h>
#include <unistd.h>

#include "agg/cbt/packing.h"
#include "agg/cbt/tree.h"
#include "support.h"

#define DIGEST_BASE 0x100000001b3U
#define KILOBYTE ((size_t) 1024)

enum
{
	KEY = 1,
	ROWS,
	DIGEST,
	WORDS = DIGEST
};

typedef enum Collapsing
{
	MERGE,
	FOLD,
	KEEP_ALL
} Collapsing;

typedef struct Trial
{
	uint32_t rows;
	uint32_t keys;
	size_t memory;
	Collapsing collapsing;
	uint32_t hashes;      /* how many there are; zero gives each key its own */
	bool unmixed;         /* the hashes are small numbers */
	bool in_hash_order;   /* as the output of another tree is */
	uint32_t hot_percent; /* of the rows have key 0 */
	uint32_t body;        /* the most bytes in one */
	double expected;
} Trial;

typedef struct Tally
{
	uint64_t rows;
	uint64_t digest;
} Tally;

typedef struct Run
{
	Trial trial;
	CbtHost host;
	Cbt *tree;
	FILE *file;
	uint64_t file_size;
	size_t memory;
	size_t peak_memory;
	long allocations;
	CbtCounts counts;
} Run;

static void
release(void *context, void *memory)
{
	Run *run = context;

	run->memory -= malloc_usable_size(memory);
	run->allocations -= memory != NULL;
	free(memory);
}

static void *
allocate(void *context, void *old, size_t size)
{
	Run *run = context;
	void *memory;

	run->memory += size - malloc_usable_size(old);
	run->peak_memory = run->memory > run->peak_memory ? run->memory : run->peak_memory;
	run->allocations += old == NULL;
	memory = realloc(old, size);
	CHECK(memory != NULL);
	return memory;
}

static size_t
memory_used(void *context)
{
	return ((Run *) context)->memory;
}

static uint64_t
append(void *context, const void *data, size_t size)
{
	Run *run = context;

	CHECK(write(fileno(run->file), data, size) == (ssize_t) size);
	run->file_size += size;
	return run->file_size - size;
}

static void
read_back(void *context, uint64_t offset, void *data, size_t size)
{
	CHECK(pread(fileno(((Run *) context)->file), data, size, (off_t) offset) == (ssize_t) size);
}

static void
damaged(void *context)
{
	CHECK(false);
}

static void
do_nothing(void *context)
{
}

static uint64_t *
word(const Run *run, int column, uint32_t record)
{
	return cbt_column(cbt_batch(run->tree), column) + record;
}

static bool
same_key(void *context, uint32_t a, uint32_t b)
{
	CHECK(*word(context, CBT_HASH_COLUMN, a) == *word(context, CBT_HASH_COLUMN, b));
	return *word(context, KEY, a) == *word(context, KEY, b);
}

static void
add_to_tally(Tally *tally, uint64_t rows, uint64_t digest)
{
	uint64_t power = DIGEST_BASE;

	tally->rows += rows;
	for (; rows > 0; rows /= 2, power *= power)
		tally->digest *= rows % 2 == 1 ? power : 1;
	tally->digest += digest;
}

static void
merge(void *context, const CbtPair *pairs, uint32_t count)
{
	for (const CbtPair *pair = pairs; pair < pairs + count; pair++)
	{
		Tally tally = {*word(context, ROWS, pair->into), *word(context, DIGEST, pair->into)};

		CHECK(same_key(context, pair->into, pair->from));
		add_to_tally(&tally, *word(context, ROWS, pair->from), *word(context, DIGEST, pair->from));
		*word(context, ROWS, pair->into) = tally.rows;
		*word(context, DIGEST, pair->into) = tally.digest;
	}
}

static size_t
body_size(const Run *run, uint64_t key)
{
	return mix_word(key) % (run->trial.body + 1);
}

/* With an even limit on their size, bodies compress well. */
static char
body_byte(const Run *run, uint64_t key, size_t position)
{
	return (char) (run->trial.body % 2 == 0 ? key % 3 : mix_word(key << 20 | position));
}

static void
write_body(Run *run, uint32_t record)
{
	uint64_t key = *word(run, KEY, record);
	char *body = run->trial.body > 0 ? cbt_set_body(run->tree, record, body_size(run, key)) : NULL;

	for (size_t i = 0; body != NULL && i < body_size(run, key); i++)
		body[i] = body_byte(run, key, i);
}

static void
fold(void *context, const CbtGroup *group)
{
	for (uint32_t i = 1; i < group->count; i++)
		merge(context, &(CbtPair){group->leader, group->records[i]}, 1);
	write_body(context, group->leader);
}

static void
fill(Run *run, Tally *tallies)
{
	const Trial *trial = &run->trial;

	for (uint32_t row = 0; row < trial->rows; row++)
	{
		uint64_t key = random_below(100) < trial->hot_percent ? 0 : random_below(trial->keys);
		uint64_t hash = trial->hashes > 0 ? key % trial->hashes : key;
		uint32_t record = cbt_append(run->tree);

		if (trial->in_hash_order)
		{
			key = row;
			hash = UINT64_MAX / trial->rows * row;
		}
		else if (!trial->unmixed)
			hash = mix_word(hash) - 1;
		*word(run, CBT_HASH_COLUMN, record) = hash;
		*word(run, KEY, record) = key;
		*word(run, ROWS, record) = 1;
		*word(run, DIGEST, record) = row;
		write_body(run, record);
		add_to_tally(&tallies[key], 1, row);
	}
}

static void
check_record(const Run *run, uint32_t record, uint64_t key)
{
	const CbtBatch *batch = cbt_batch(run->tree);

	CHECK(*word(run, KEY, record) == key);
	if (run->trial.body == 0)
		return;
	CHECK(cbt_body_size(batch, record) == body_size(run, key));
	for (size_t i = 0; i < body_size(run, key); i++)
		CHECK(cbt_body(batch, record)[i] == body_byte(run, key, i));
}

static void
check_group(const Run *run, const CbtGroup *group, Tally *tally, Tally *tallies)
{
	uint64_t key = *word(run, KEY, group->leader);

	CHECK(group->begins == (tally->rows == 0) && key < run->trial.keys);
	check_record(run, group->leader, key);
	for (uint32_t i = 0; i < group->count; i++)
	{
		uint32_t record = group->records[i];

		check_record(run, record, key);
		add_to_tally(tally, *word(run, ROWS, record), *word(run, DIGEST, record));
	}
	if (!group->ends)
		return;
	CHECK(tally->rows == tallies[key].rows && tally->digest == tallies[key].digest);
	*tally = tallies[key] = (Tally){0};
}

static void
drain(Run *run, Tally *tallies)
{
	Tally tally = {0};
	CbtGroup group;

	while (cbt_read(run->tree, &group))
	{
		CbtGroup single = {.count = 1, .begins = true, .ends = true};

		if (!group.is_series)
			check_group(run, &group, &tally, tallies);
		for (uint32_t i = 0; group.is_series && i < group.count; i++)
		{
			single.records = &group.records[i];
			single.leader = group.records[i];
			check_group(run, &single, &tally, tallies);
		}
	}
	CHECK(!cbt_read(run->tree, &group));
	for (uint32_t key = 0; key < run->trial.keys; key++)
		CHECK(tallies[key].rows == 0);
}

/* Checks the groups, and that reading them has freed every node and fragment. */
static Run
try(Trial trial)
{
	Run run = {.trial = trial, .file = tmpfile()};
	CbtShape shape = {WORDS, (trial.body + 1) / 2, trial.expected, trial.memory};
	Tally *tallies = test_allocate(trial.keys * sizeof(Tally));

	run.host = (CbtHost){.context = &run,
						 .allocate = allocate,
						 .release = release,
						 .memory_used = memory_used,
						 .append = append,
						 .read = read_back,
						 .damaged = damaged,
						 .poll = do_nothing,
						 .same_key = trial.hashes > 0 ? same_key : NULL,
						 .merge = trial.collapsing == MERGE ? merge : NULL,
						 .fold = trial.collapsing == FOLD ? fold : NULL};
	run.tree = cbt_create(&shape, &run.host);
	fill(&run, tallies);
	drain(&run, tallies);
	run.counts = *cbt_counts(run.tree);
	release(&run, run.tree->batch.columns);
	release(&run, run.tree->batch.bodies);
	release(&run, run.tree->load.sources.data);
	release(&run, run.tree->fragment.data);
	release(&run, run.tree->fragment_bodies.data);
	release(&run, run.tree);
	CHECK(run.allocations == 0);
	free(tallies);
	CHECK(fclose(run.file) == 0);
	return run;
}

TEST(columns_survive_packing_at_every_width)
{
	uint64_t values[MAX_FRAGMENT_RECORDS];
	uint64_t copy[MAX_FRAGMENT_RECORDS];

	for (int round = 0; round < 5000; round++)
	{
		uint32_t count = 1 + random_below(MAX_FRAGMENT_RECORDS);
		uint32_t to = random_below(count + 1);
		uint32_t from = random_below(to + 1);
		uint64_t base = random_word();
		uint64_t run_length = 1 + random_below(2) * random_below(count);
		int shift = (int) (random_below(2) * random_below(64));
		char *packed = test_allocate(packed_column_bound(count) + PACKING_SLACK);
		char *end;

		for (uint32_t i = 0; i < count; i++)
			copy[i] = values[i] = i > 0 && random_below(run_length) > 0
									  ? values[i - 1]
									  : base + (random_word() >> round % 64 << shift);
		end = pack_column(packed, copy, count);
		CHECK(unpack_column(packed, count, from, to, copy) == end);
		CHECK(memcmp(copy, values + from, (to - from) * sizeof(uint64_t)) == 0);
		free(packed);
	}
}

TEST(a_small_input_is_never_compressed)
{
	try((Trial){.rows = 0, .keys = 1, .memory = 64 * KILOBYTE});
	Run run = try((Trial){.rows = 100, .keys = 30, .memory = 8192 * KILOBYTE});

	CHECK(run.counts.plain_bytes == 0 && run.peak_memory < 32 * KILOBYTE);
}

TEST(memory_follows_the_groups_and_not_the_rows)
{
	Run run = try((Trial){.rows = 300000, .keys = 3000, .memory = 1024 * KILOBYTE});

	CHECK(run.file_size == 0 && run.counts.slow_splits > 0);
}

TEST(distinct_keys_are_split_fast_and_written_about_once)
{
	Run run = try((Trial){.rows = 200000, .keys = 2000000, .memory = 1024 * KILOBYTE});

	CHECK(run.counts.fast_splits > 4 * run.counts.slow_splits);
	CHECK(run.file_size > 0 && run.counts.plain_bytes < 200000 * 32 * 5 / 4);
	CHECK(run.counts.compressed_bytes < run.counts.plain_bytes / 2);
	CHECK(run.peak_memory <= run.trial.memory);
}

TEST(input_in_the_order_of_its_hashes_costs_little_more)
{
	Run run = try(
		(Trial){.rows = 200000, .keys = 200000, .memory = 1024 * KILOBYTE, .in_hash_order = true});

	CHECK(run.counts.plain_bytes < 200000 * 32 * 3);
}

TEST(a_deep_tree_stays_within_its_memory)
{
	Run run = try((Trial){.rows = 200000, .keys = 200000, .memory = 64 * KILOBYTE, .body = 20});

	CHECK(run.counts.height > 3 && run.peak_memory <= run.trial.memory);
}

TEST(one_huge_group_is_read_in_parts)
{
	Run run = try((Trial){.rows = 200000,
						  .keys = 1000,
						  .memory = 256 * KILOBYTE,
						  .collapsing = KEEP_ALL,
						  .hot_percent = 90});

	CHECK(run.peak_memory <= run.trial.memory && run.counts.plain_bytes < 200000 * 32 * 5);
}

TEST(bodies_may_be_larger_than_the_memory)
{
	try((Trial){.rows = 60, .keys = 25, .memory = 64 * KILOBYTE, .hashes = 9, .body = 200000});
}

TEST(random_shapes_give_the_right_groups)
{
	for (int round = 0; round < test_size(120, 5000); round++)
	{
		Trial trial = {.rows = 1 + random_below(1 << (8 + random_below(8))),
					   .keys = 1 + random_below(1 << random_below(16)),
					   .memory = 4 * KILOBYTE << random_below(8),
					   .collapsing = random_below(3),
					   .unmixed = random_below(4) == 0,
					   .hot_percent = random_below(2) * random_below(100),
					   .body = random_below(2) * random_below(1 << random_below(8)),
					   .expected = (double) random_below(1 << random_below(24))};

		trial.hashes = random_below(2) * (1 + trial.keys / (1 + random_below(20)));
		try(trial);
	}
}
