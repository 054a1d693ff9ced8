/*
 * Damages pools at random.  Opening, verifying and using one may fail, but never crashes or hangs.
 * A pool that passes its verifier and has the right digest must be as good as an undamaged one:
 * every search gives the right answer, and inserts and a sweep leave the right entries.
 */
#include <inttypes.h>

#include "sample.h"

/* In a pool that was found damaged, searches only have to end. */
#define SEARCHES_OF_DAMAGED 20
#define INSERTS 70
#define LATER_SWEPT_PERCENT 90

typedef struct Tally
{
	int rounds;
	int refused; /* by pool_open() */
	int noticed; /* by the verifier, or the digest */
} Tally;

/* Headers, of the pool and of its blocks, are where damage does most. */
static size_t
choose_place(size_t size)
{
	size_t place = random_below(size);

	if (random_below(8) == 0)
		return place % sizeof(PoolHeader);
	return random_below(2) ? place : place - place % POOL_UNIT + random_below(128);
}

static void
damage(char *bytes, size_t size)
{
	size_t place = choose_place(size);
	size_t length = 1 + random_below(random_below(2) ? 8 : 2000);
	size_t from = choose_place(size) / 4 * 4;

	length = length < size - place ? length : size - place;
	switch (random_below(4))
	{
		case 0:
			bytes[place] = (char) (bytes[place] ^ 1 << random_below(8));
			break;
		case 1:
			memset(bytes + place, random_below(2) ? 0 : 0xff, length);
			break;
		case 2:
			for (size_t i = 0; i < length; i++)
				bytes[place + i] = (char) random_word();
			break;
		default:
			memmove(bytes + place / 4 * 4, bytes + from,
					length < size - from ? length : size - from);
	}
}

static void
write_damaged(const Sample *sample, char *scratch)
{
	size_t size = random_below(50) == 0 ? random_below(sample->size) : sample->size;

	memcpy(scratch, sample->bytes, sample->size);
	for (uint64_t times = 1 + random_below(random_below(4) ? 2 : 30); times > 0; times--)
		damage(scratch, sample->size);
	sample_write(scratch, size);
}

static void
use_damaged(const Sample *sample, PoolIndex *index)
{
	const Subject *subject = sample->subject;
	uint64_t digest;
	bool found;

	for (int i = 0; i < SEARCHES_OF_DAMAGED; i++)
		subject_search(subject, index, 1 + random_below(sample->last_row), &found);
	if (random_below(2) == 0 && test_recover(subject->ops, index, random_below(2)) != POOL_OK)
		return;
	for (RowId row = 1; row <= INSERTS; row++)
		insert_row(subject, index, sample->last_row + row);
	subject_sweep(subject, index, sample->last_row, LATER_SWEPT_PERCENT);
	verify_and_digest(subject, index, &digest);
}

/* Returns what went wrong, or NULL.  "later_digest" is that of the entries after the writes. */
static const char *
use_sound(const Sample *sample, PoolIndex *index, uint64_t later_digest)
{
	const Subject *subject = sample->subject;
	Pool *pool = index->pool;
	uint64_t digest;

	for (RowId row = 1; row <= sample->last_row; row++)
	{
		bool found = false;

		if (subject_search(subject, index, row, &found) != POOL_OK)
			return pool->fault;
		if (found == row_is_swept(row, SAMPLE_SWEPT_PERCENT))
			return "a search gave the wrong answer";
	}

	/* No verifier covers PoolLive, because the host zeroes it before the first write. */
	memset(&pool_header(pool)->live, 0, sizeof(PoolLive));
	if (random_below(2) == 0 && test_recover(subject->ops, index, random_below(2)) != POOL_OK)
		return pool->fault;
	for (RowId row = 1; row <= INSERTS; row++)
		if (insert_row(subject, index, sample->last_row + row) != POOL_OK)
			return pool->fault;
	if (subject_sweep(subject, index, sample->last_row, LATER_SWEPT_PERCENT) != POOL_OK ||
		verify_and_digest(subject, index, &digest) != POOL_OK)
		return pool->fault;
	return digest == later_digest ? NULL : "writes left the wrong entries";
}

static void
show_damage(const Sample *sample, const char *damaged)
{
	const uint64_t *before = (const uint64_t *) sample->bytes;
	const uint64_t *after = (const uint64_t *) damaged;

	for (size_t i = 0; i < sample->size / sizeof(uint64_t); i++)
		if (before[i] != after[i])
			printf("# at %zu, %016" PRIx64 " became %016" PRIx64 "\n", i * sizeof(uint64_t),
				   before[i], after[i]);
}

/* Returns the number of pools that passed for sound and were not. */
static int
fuzz(const Subject *subject, int rounds, Tally *tally)
{
	Sample sample = sample_make(subject);
	char *damaged = test_allocate(sample.size);
	uint64_t later_digest =
		digest_of_rows(subject, 1, sample.last_row, LATER_SWEPT_PERCENT) +
		digest_of_rows(subject, sample.last_row + 1, sample.last_row + INSERTS, 0);
	int holes = 0;

	random_reseed(test_seed ^ mix_bytes(0, subject->name, strlen(subject->name)));
	for (int round = 0; round < rounds; round++, tally->rounds++)
	{
		Pool pool;
		PoolIndex index = {.pool = &pool, .shape = subject->shape};
		const char *fault;
		uint64_t digest;

		write_damaged(&sample, damaged);
		if (pool_open(&pool, test_host(0), 1, SAMPLE_FILE) != POOL_OK)
			tally->refused++;
		else if (verify_and_digest(subject, &index, &digest) != POOL_OK || digest != sample.digest)
		{
			tally->noticed++;
			use_damaged(&sample, &index);
		}
		else if ((fault = use_sound(&sample, &index, later_digest)) != NULL)
		{
			printf("# %s passed for sound, with seed %" PRIu64 " in round %d, but %s\n",
				   subject->name, test_seed, round, fault);
			show_damage(&sample, damaged);
			holes++;
		}
		pool_close(&pool);
	}
	free(damaged);
	free(sample.bytes);
	return holes;
}

/* A seed decides the keys as well as the damage, and some holes show only with certain keys. */
TEST(damage_never_crashes_or_misleads)
{
	const int seeds = test_size(5, 1000);
	const int rounds = 100;
	Tally tallies[MAX_SUBJECTS] = {0};
	int holes = 0;

	for (int seed = 0; seed < seeds; seed++, test_seed++)
	{
		/* Now, because a crash would leave no other trace of it. */
		printf("# seed %" PRIu64 "\n", test_seed);
		(void) fflush(stdout);
		for (int i = 0; i < subject_count; i++)
			holes += fuzz(subjects[i], rounds, &tallies[i]);
	}
	for (int i = 0; i < subject_count; i++)
	{
		printf("# %s: of %d from %d seeds, %d refused and %d found damaged\n", subjects[i]->name,
			   tallies[i].rounds, seeds, tallies[i].refused, tallies[i].noticed);
		CHECK(tallies[i].refused > 0 && tallies[i].noticed > 0);
	}
	CHECK(holes == 0);
}
