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
/* Memory holds a small entry for each block of the file. */
#define FILE_BYTES_PER_MEMORY_BYTE 300

enum
{
	KEY = 1,
	ROWS,
	DIGEST,
	WORDS = DIGEST
};

typedef struct Trial
{
	uint32_t rows;
	uint32_t keys;
	size_t memory;
	bool keeps_all;       /* records are not merged */
	uint32_t hashes;      /* how many there are; zero gives each key its own */
	bool unmixed;         /* the hashes are small numbers */
	bool in_hash_order;   /* as the output of another tree is */
	uint32_t hot_percent; /* of the rows have key 0 */
	uint32_t body;        /* the most bytes in one */
	double expected;
	CbtRival rival;
	int rewinds;
	int range_bits; /* if not zero, the tree is exported, and imported in 2^range_bits ranges */
} Trial;

typedef struct Tally
{
	uint64_t rows;
	uint64_t digest;
} Tally;

typedef struct Attempt
{
	Trial trial;
	CbtHost host;
	Cbt *tree;
	FILE *file;
	uint64_t file_size;
	uint64_t bytes_written;
	size_t memory;
	size_t peak_memory;
	long allocations;
	CbtCounts counts;
} Attempt;

static void
release(void *context, void *memory)
{
	Attempt *attempt = context;

	attempt->memory -= malloc_usable_size(memory);
	attempt->allocations -= memory != NULL;
	free(memory);
}

static void *
allocate(void *context, void *old, size_t size)
{
	Attempt *attempt = context;
	void *memory;

	attempt->memory += size - malloc_usable_size(old);
	attempt->peak_memory =
		attempt->memory > attempt->peak_memory ? attempt->memory : attempt->peak_memory;
	attempt->allocations += old == NULL;
	memory = realloc(old, size);
	CHECK(memory != NULL);
	return memory;
}

static size_t
memory_used(void *context)
{
	return ((Attempt *) context)->memory;
}

static void
write_block(void *context, uint64_t offset, const void *data, size_t size)
{
	Attempt *attempt = context;

	CHECK(pwrite(fileno(attempt->file), data, size, (off_t) offset) == (ssize_t) size);
	attempt->file_size = offset + size > attempt->file_size ? offset + size : attempt->file_size;
	attempt->bytes_written += size;
}

static void
read_back(void *context, uint64_t offset, void *data, size_t size)
{
	CHECK(pread(fileno(((Attempt *) context)->file), data, size, (off_t) offset) == (ssize_t) size);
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
word(const Attempt *attempt, int column, uint32_t record)
{
	return cbt_column(cbt_batch(attempt->tree), column) + record;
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
body_size(const Attempt *attempt, uint64_t key)
{
	return mix_word(key) % (attempt->trial.body + 1);
}

/* With an even limit on their size, bodies compress well. */
static char
body_byte(const Attempt *attempt, uint64_t key, size_t position)
{
	return (char) (attempt->trial.body % 2 == 0 ? key % 3 : mix_word(key << 20 | position));
}

static void
write_body(Attempt *attempt, uint32_t record)
{
	uint64_t key = *word(attempt, KEY, record);
	char *body = attempt->trial.body > 0
					 ? cbt_set_body(attempt->tree, record, body_size(attempt, key))
					 : NULL;

	for (size_t i = 0; body != NULL && i < body_size(attempt, key); i++)
		body[i] = body_byte(attempt, key, i);
}

static void
fill(Attempt *attempt, Tally *tallies)
{
	const Trial *trial = &attempt->trial;

	for (uint32_t row = 0; row < trial->rows; row++)
	{
		uint64_t key = random_below(100) < trial->hot_percent ? 0 : random_below(trial->keys);
		uint64_t hash = trial->hashes > 0 ? key % trial->hashes : key;
		uint32_t record = cbt_append(attempt->tree);

		if (trial->in_hash_order)
		{
			key = row;
			hash = UINT64_MAX / trial->rows * row;
		}
		else if (!trial->unmixed)
			hash = mix_word(hash) - 1;
		*word(attempt, CBT_HASH_COLUMN, record) = hash;
		*word(attempt, KEY, record) = key;
		*word(attempt, ROWS, record) = 1;
		*word(attempt, DIGEST, record) = row;
		write_body(attempt, record);
		add_to_tally(&tallies[key], 1, row);
	}
}

static void
check_record(const Attempt *attempt, uint32_t record, uint64_t key)
{
	const CbtBatch *batch = cbt_batch(attempt->tree);

	CHECK(*word(attempt, KEY, record) == key);
	if (attempt->trial.body == 0)
		return;
	CHECK(cbt_body_size(batch, record) == body_size(attempt, key));
	for (size_t i = 0; i < body_size(attempt, key); i++)
		CHECK(cbt_body(batch, record)[i] == body_byte(attempt, key, i));
}

static void
check_group(const Attempt *attempt, const CbtGroup *group, Tally *tally, Tally *tallies)
{
	uint64_t key = *word(attempt, KEY, group->leader);

	CHECK(group->begins == (tally->rows == 0) && key < attempt->trial.keys);
	check_record(attempt, group->leader, key);
	for (uint32_t i = 0; i < group->count; i++)
	{
		uint32_t record = group->records[i];

		check_record(attempt, record, key);
		add_to_tally(tally, *word(attempt, ROWS, record), *word(attempt, DIGEST, record));
	}
	if (!group->ends)
		return;
	CHECK(tally->rows == tallies[key].rows && tally->digest == tallies[key].digest);
	*tally = tallies[key] = (Tally){0};
}

/* Clears the tally of each group that it has checked.  Returns what is left of "most_reads". */
static uint64_t
check_groups(Attempt *attempt, Tally *tallies, uint64_t most_reads)
{
	Tally tally = {0};
	CbtGroup group;

	for (; most_reads > 0 && cbt_read(attempt->tree, &group); most_reads--)
	{
		CbtGroup single = {.count = 1, .begins = true, .ends = true};

		if (!group.is_series)
			check_group(attempt, &group, &tally, tallies);
		for (uint32_t i = 0; group.is_series && i < group.count; i++)
		{
			single.records = &group.records[i];
			single.leader = group.records[i];
			check_group(attempt, &single, &tally, tallies);
		}
	}
	CHECK(most_reads == 0 || !cbt_read(attempt->tree, &group));
	return most_reads;
}

/* Reads the tree as pieces, and then checks the groups of one range of hashes after another. */
static void
check_by_ranges(Attempt *attempt, Tally *tallies)
{
	CbtPiece *pieces = test_allocate((attempt->trial.rows + 1) * sizeof(CbtPiece));
	uint64_t width = (uint64_t) 1 << (64 - attempt->trial.range_bits);
	uint64_t low = 0;
	size_t count = 0;

	for (CbtPiece *piece = pieces; cbt_export(attempt->tree, piece); piece++, count++)
	{
		CHECK(count == 0 || piece->first_hash >= piece[-1].last_hash);
		piece->data = memcpy(test_allocate(piece->size), piece->data, piece->size);
	}
	do
	{
		cbt_restart(attempt->tree, low, low + width - 1, attempt->trial.expected, false);
		for (size_t i = 0; i < count; i++)
			cbt_import(attempt->tree, pieces[i].data);
		check_groups(attempt, tallies, UINT64_MAX);
	} while ((low += width) != 0);
	for (size_t i = 0; i < count; i++)
		free((void *) pieces[i].data);
	free(pieces);
}

/* Checks the groups from the first on, and stops early after so many calls of cbt_read(). */
static void
drain(Attempt *attempt, const Tally *expected, uint64_t most_reads)
{
	size_t size = attempt->trial.keys * sizeof(Tally);
	Tally *tallies = memcpy(test_allocate(size), expected, size);

	if (attempt->trial.range_bits > 0)
		check_by_ranges(attempt, tallies);
	else
		most_reads = check_groups(attempt, tallies, most_reads);
	for (uint32_t key = 0; most_reads > 0 && key < attempt->trial.keys; key++)
		CHECK(tallies[key].rows == 0);
	free(tallies);
}

/* Rewinds after whole and partial passes, and then lets a last pass free the tree. */
static void
drain_repeatedly(Attempt *attempt, const Tally *expected)
{
	CbtGroup group;

	cbt_keep_groups(attempt->tree);
	for (int pass = 0; pass < attempt->trial.rewinds; pass++)
	{
		drain(attempt, expected, random_below(2) == 0 ? UINT64_MAX : random_below(20));

		/* The tree may refuse only in the middle of keys that share a hash. */
		while (!cbt_rewind(attempt->tree))
		{
			CHECK(attempt->trial.hashes > 0);
			cbt_read(attempt->tree, &group);
		}
	}
	attempt->tree->keeps_groups = false;
}

/* Checks the groups, and that reading them has freed every node and fragment. */
static Attempt
try(Trial trial)
{
	Attempt attempt = {.trial = trial, .file = tmpfile()};
	CbtShape shape = {WORDS, (trial.body + 1) / 2, trial.expected, trial.memory, trial.rival};
	Tally *tallies = test_allocate(trial.keys * sizeof(Tally));

	attempt.host = (CbtHost){.context = &attempt,
							 .allocate = allocate,
							 .release = release,
							 .memory_used = memory_used,
							 .write = write_block,
							 .read = read_back,
							 .damaged = damaged,
							 .poll = do_nothing,
							 .same_key = trial.hashes > 0 ? same_key : NULL,
							 .merge = trial.keeps_all ? NULL : merge};
	attempt.tree = cbt_create(&shape, &attempt.host);
	fill(&attempt, tallies);
	if (trial.rewinds > 0)
		drain_repeatedly(&attempt, tallies);
	drain(&attempt, tallies, UINT64_MAX);
	attempt.counts = *cbt_counts(attempt.tree);
	release(&attempt, attempt.tree->batch.columns);
	release(&attempt, attempt.tree->batch.bodies);
	release(&attempt, attempt.tree->load.sources.data);
	release(&attempt, attempt.tree->fragment.data);
	release(&attempt, attempt.tree->fragment_bodies.data);
	release(&attempt, attempt.tree->file.blocks.data);
	release(&attempt, attempt.tree->file.pending);
	release(&attempt, attempt.tree);
	CHECK(attempt.allocations == 0);
	free(tallies);
	CHECK(fclose(attempt.file) == 0);
	return attempt;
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
	Attempt attempt = try((Trial){.rows = 100, .keys = 30, .memory = 8192 * KILOBYTE});

	CHECK(attempt.counts.plain_bytes == 0 && attempt.peak_memory < 32 * KILOBYTE);
}

TEST(memory_follows_the_groups_and_not_the_rows)
{
	Attempt attempt = try((Trial){.rows = 300000, .keys = 3000, .memory = 1024 * KILOBYTE});

	CHECK(attempt.file_size == 0 && attempt.counts.slow_splits > 0);
}

TEST(distinct_keys_are_split_fast_and_written_about_once)
{
	Attempt attempt = try((Trial){.rows = 200000, .keys = 2000000, .memory = 1024 * KILOBYTE});

	CHECK(attempt.counts.fast_splits > 4 * attempt.counts.slow_splits);
	CHECK(attempt.file_size > 0 && attempt.counts.plain_bytes < 200000 * 32 * 5 / 4);
	CHECK(attempt.counts.compressed_bytes < attempt.counts.plain_bytes / 2);
	CHECK(attempt.peak_memory <= attempt.trial.memory);
}

TEST(input_in_the_order_of_its_hashes_costs_little_more)
{
	Attempt attempt = try(
		(Trial){.rows = 200000, .keys = 200000, .memory = 1024 * KILOBYTE, .in_hash_order = true});

	CHECK(attempt.counts.plain_bytes < 200000 * 32 * 3);
}

TEST(a_deep_tree_stays_within_its_memory)
{
	Attempt attempt =
		try((Trial){.rows = 200000, .keys = 200000, .memory = 64 * KILOBYTE, .body = 20});

	CHECK(attempt.counts.height > 3);
	CHECK(attempt.peak_memory <=
		  attempt.trial.memory + attempt.file_size / FILE_BYTES_PER_MEMORY_BYTE);
}

TEST(one_huge_group_is_read_in_parts)
{
	Attempt attempt = try((Trial){.rows = 200000,
								  .keys = 1000,
								  .memory = 256 * KILOBYTE,
								  .keeps_all = true,
								  .hot_percent = 90});

	CHECK(attempt.peak_memory <= attempt.trial.memory &&
		  attempt.counts.plain_bytes < 200000 * 32 * 5);
}

TEST(bodies_may_be_larger_than_the_memory)
{
	try((Trial){.rows = 60, .keys = 25, .memory = 64 * KILOBYTE, .hashes = 9, .body = 200000});
}

TEST(the_file_follows_the_records_held_and_not_the_bytes_written)
{
	Trial trial = {.rows = 60000, .keys = 60000, .memory = 128 * KILOBYTE, .body = 201};
	Attempt merged;
	Attempt kept;

	trial.keeps_all = true;
	kept = try(trial);
	CHECK(kept.bytes_written > 2 * kept.file_size && kept.file_size < trial.rows * 120 * 3 / 2);
	trial = (Trial){.rows = 200000, .keys = 3000, .memory = 128 * KILOBYTE, .body = 201};
	merged = try(trial);
	CHECK(merged.bytes_written > 10 * merged.file_size && merged.file_size < trial.keys * 120 * 8);
}

TEST(no_file_is_written_where_the_rival_would_write_none)
{
	Trial trial = {.rows = 60000, .keys = 1900, .memory = 256 * KILOBYTE, .body = 201};
	Attempt attempt = try(trial);

	CHECK(attempt.file_size > 0);
	trial.rival = (CbtRival){.memory_limit = trial.memory, .record_bytes = 32};
	attempt = try(trial);
	CHECK(attempt.file_size == 0 && attempt.peak_memory < trial.memory * 2);
	trial.keys *= 2;
	CHECK(try(trial).file_size > 0);

	trial.keeps_all = true;
	trial.rows = 1850;
	attempt = try(trial);
	CHECK(attempt.file_size == 0 && attempt.peak_memory < trial.memory * 2);
	trial.rows *= 2;
	CHECK(try(trial).file_size > 0);
}

TEST(random_shapes_give_the_right_groups)
{
	for (int round = 0; round < test_size(120, 5000); round++)
	{
		Trial trial = {.rows = 1 + random_below(1 << (8 + random_below(8))),
					   .keys = 1 + random_below(1 << random_below(16)),
					   .memory = 4 * KILOBYTE << random_below(8),
					   .keeps_all = random_below(2) == 0,
					   .rewinds = (int) (random_below(2) * random_below(4)),
					   .unmixed = random_below(4) == 0,
					   .hot_percent = random_below(2) * random_below(100),
					   .body = random_below(2) * random_below(1 << random_below(8)),
					   .expected = (double) random_below(1 << random_below(24))};

		trial.hashes = random_below(2) * (1 + trial.keys / (1 + random_below(20)));
		trial.rival = (CbtRival){random_below(2) * trial.memory, random_below(64)};
		if (trial.rewinds == 0)
			trial.range_bits = (int) random_below(3);
		try(trial);
	}
}
