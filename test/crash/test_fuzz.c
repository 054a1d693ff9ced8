/*
 * Damages pools at random, or mixes the pages of several moments as a power cut does.  Opening,
 * recovering, verifying and using one may fail, but never crashes or hangs.
 *
 * The host accepts a pool that passes its verifier with the entries that its log has.  Any set of
 * right entries could be the log's, so we ask of every such pool that it be as good as an undamaged
 * one: every search gives the right answer, and inserts and a sweep leave the right entries.
 */
#include <inttypes.h>

#include "history.h"
#include "roster.h"
#include "sample.h"

/* In a pool that was found damaged, searches only have to end. */
#define SEARCHES_OF_DAMAGED 20
#define INSERTS 70
#define ROUNDS 100
#define DROPPED_PERCENT 5
#define LATER_SWEPT_PERCENT 90

typedef struct Tally
{
	int rounds;
	int refused; /* by pool_open() */
	int noticed; /* by recovery, the verifier or the digest */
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
add_to_digest(void *digest, const IndexEntry *entry)
{
	*(uint64_t *) digest += entry_digest(entry);
}

static void
use_damaged(const Roster *roster, PoolIndex *index)
{
	const Subject *subject = roster->subject;
	uint64_t digest = 0;
	bool found;

	for (int i = 0; i < SEARCHES_OF_DAMAGED; i++)
	{
		subject_search(subject, index, 1 + random_below(roster->last_row), &found);
		subject_contains(subject, index, 1 + random_below(roster->last_row), &found);
	}
	IN_EPOCH(index->pool, subject->ops->walk(index, add_to_digest, &digest));
	for (RowId row = 1; row <= INSERTS; row++)
		insert_row(subject, index, roster->last_row + row);
	subject_drop(subject, index, roster->last_row, DROPPED_PERCENT);
	subject_sweep(subject, index, roster->last_row, LATER_SWEPT_PERCENT);
	verify_and_digest(subject, index, &digest);
}

static const char *
use_sound(Roster *roster, PoolIndex *index)
{
	ROSTER_TRY(roster_check(roster, index));
	if (random_below(4) == 0)
		ROSTER_TRY(fault_of(index, subject_recover(roster->subject, index)));
	ROSTER_TRY(roster_insert(roster, index, INSERTS));
	ROSTER_TRY(roster_sweep(roster, index, LATER_SWEPT_PERCENT));
	ROSTER_TRY(roster_insert(roster, index, INSERTS / 4));
	ROSTER_TRY(roster_check_walk(roster, index));
	return roster_check_verifier(roster, index);
}

/* Returns false if the pool in the sample's file passed for sound and was not. */
static bool
judge(const Subject *subject, RowId last_row, bool recovers, Tally *tally)
{
	Roster roster = {.subject = subject, .last_row = last_row};
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = subject->shape};
	const char *fault = NULL;

	tally->rounds++;
	if (pool_open(&pool, test_host(0), 1, SAMPLE_FILE) != POOL_OK)
	{
		tally->refused++;
		return true;
	}

	/* No verifier covers PoolLive, because the host zeroes it before it follows any offset. */
	memset(&pool_header(&pool)->live, 0, sizeof(PoolLive));
	if ((recovers && subject_recover(subject, &index) != POOL_OK) ||
		roster_adopt(&roster, &index) != NULL)
	{
		tally->noticed++;
		use_damaged(&roster, &index);
	}
	else if ((fault = use_sound(&roster, &index)) != NULL)
		printf("# %s passed for sound, with seed %" PRIu64 " in round %d, but %s\n", subject->name,
			   test_seed, tally->rounds, fault);
	pool_close(&pool);
	return fault == NULL;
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
typedef int (*Fuzzer)(const Subject *subject, Tally *tally);

/* Without recovery, this is what pmaccel_check() sees. */
static int
fuzz_bytes(const Subject *subject, Tally *tally)
{
	Sample sample = sample_make(subject);
	char *damaged = test_allocate(sample.size);
	int holes = 0;

	for (int round = 0; round < ROUNDS; round++)
	{
		write_damaged(&sample, damaged);
		if (judge(subject, sample.last_row, round % 2 == 0, tally))
			continue;
		show_damage(&sample, damaged);
		holes++;
	}
	free(damaged);
	free(sample.bytes);
	return holes;
}

static int
fuzz_moments(const Subject *subject, Tally *tally)
{
	History history = history_record(subject);
	int holes = 0;

	for (int round = 0; round < ROUNDS; round++)
		holes += !judge(subject, history_write_mixture(&history), true, tally);
	history_release(&history);
	return holes;
}

/* A seed decides the keys as well as the damage, and some holes show only with certain keys. */
static void
run_fuzzer(Fuzzer fuzz, int seeds, Tally *tallies)
{
	int holes = 0;

	for (int seed = 0; seed < seeds; seed++, test_seed++)
	{
		/* Now, because a crash would leave no other trace of it. */
		printf("# seed %" PRIu64 "\n", test_seed);
		(void) fflush(stdout);
		for (int i = 0; i < subject_count; i++)
		{
			random_reseed(test_seed ^ mix_bytes(0, subjects[i]->name, strlen(subjects[i]->name)));
			holes += fuzz(subjects[i], &tallies[i]);
		}
	}
	for (int i = 0; i < subject_count; i++)
	{
		const Tally *tally = &tallies[i];

		printf("# %s: of %d from %d seeds, %d refused and %d found damaged\n", subjects[i]->name,
			   tally->rounds, seeds, tally->refused, tally->noticed);
		CHECK(tally->noticed > 0 && tally->refused + tally->noticed < tally->rounds);
	}
	CHECK(holes == 0);
}

TEST(damage_never_crashes_or_misleads)
{
	Tally tallies[MAX_SUBJECTS] = {0};

	run_fuzzer(fuzz_bytes, test_size(5, 1000), tallies);
	for (int i = 0; i < subject_count; i++)
		CHECK(tallies[i].refused > 0);
}

TEST(stale_pages_never_crash_or_mislead)
{
	Tally tallies[MAX_SUBJECTS] = {0};

	run_fuzzer(fuzz_moments, test_size(2, 1000), tallies);
}
