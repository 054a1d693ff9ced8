/*
 * Damages pools at random.  Opening, verifying and using one may fail, but never crashes or hangs;
 * and if the verifier finds all entries in order, so does a search.
 */
#include <fcntl.h>
#include <unistd.h>

#include "subject.h"

#define SEARCHES 40
#define INSERTS 70

typedef struct Sample
{
	const Subject *subject;
	char *bytes;
	size_t size;
	RowId last_row;
	uint64_t digest;
} Sample;

#define SWEPT_PERCENT 40

static void
add_to_digest(void *digest, const IndexEntry *entry)
{
	*(uint64_t *) digest += mix_word(entry_fingerprint(entry) ^ mix_word(entry->row));
}

static PoolStatus
insert_row(const Subject *subject, PoolIndex *index, RowId row)
{
	uint64_t body[SUBJECT_BODY_WORDS];
	IndexEntry entry = subject->entry(subject->shape, row, body);

	POOL_TRY(subject_insert(subject, index, &entry));
	return subject_tidy(subject, index);
}

static Sample
make_sample(const Subject *subject)
{
	Sample sample = {.subject = subject, .last_row = (RowId) subject->rows};
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = subject->shape};
	uint64_t leaked;

	test_pool_create(&pool, "pool", 0);
	CHECK_OK(&pool, subject_build(subject, &index, sample.last_row / 2));
	for (RowId row = sample.last_row / 2 + 1; row <= sample.last_row; row++)
		CHECK_OK(&pool, insert_row(subject, &index, row));
	CHECK_OK(&pool, subject_sweep(subject, &index, sample.last_row, SWEPT_PERCENT));
	CHECK_OK(&pool, test_verify(subject->ops, &index, add_to_digest, &sample.digest, &leaked));
	CHECK_OK(&pool, pool_close_trimmed(&pool));
	CHECK_OK(&pool, pool_open(&pool, test_host(0), 1, "pool"));
	sample.size = pool.mapped;
	sample.bytes = memcpy(test_allocate(sample.size), pool.base, sample.size);
	pool_close(&pool);
	return sample;
}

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
	int fd = open("pool", O_WRONLY);
	size_t size = random_below(50) == 0 ? random_below(sample->size) : sample->size;

	memcpy(scratch, sample->bytes, sample->size);
	for (uint64_t times = 1 + random_below(random_below(4) ? 2 : 30); times > 0; times--)
		damage(scratch, sample->size);
	CHECK(fd >= 0 && write(fd, scratch, size) == (ssize_t) size &&
		  ftruncate(fd, (off_t) size) == 0);
	close(fd);
}

/* Returns true if the verifier noticed. */
static bool
use_damaged(const Sample *sample, PoolIndex *index)
{
	const Subject *subject = sample->subject;
	uint64_t digest = 0;
	uint64_t leaked;
	bool sound = test_verify(subject->ops, index, add_to_digest, &digest, &leaked) == POOL_OK &&
				 digest == sample->digest;

	for (int i = 0; i < SEARCHES; i++)
	{
		RowId row = 1 + random_below(sample->last_row);
		bool found = false;
		PoolStatus status = subject_search(subject, index, row, &found);

		CHECK(!sound || (status == POOL_OK && found == !row_is_swept(row, SWEPT_PERCENT)));
	}
	if (random_below(2) == 0 && test_recover(subject->ops, index, random_below(2)) != POOL_OK)
		return !sound;
	for (RowId row = 1; row <= INSERTS; row++)
		insert_row(subject, index, sample->last_row + row);
	subject_sweep(subject, index, sample->last_row, 90);
	test_verify(subject->ops, index, add_to_digest, &digest, &leaked);
	return !sound;
}

TEST(damage_never_crashes_or_misleads)
{
	int rounds = test_size(1500, 50000);

	for (int i = 0; i < subject_count; i++)
	{
		Sample sample = make_sample(subjects[i]);
		char *scratch = test_allocate(sample.size);
		int refused = 0;
		int noticed = 0;

		for (int round = 0; round < rounds; round++)
		{
			Pool pool;
			PoolIndex index = {.pool = &pool, .shape = sample.subject->shape};

			write_damaged(&sample, scratch);
			if (pool_open(&pool, test_host(0), 1, "pool") != POOL_OK)
			{
				refused++;
				continue;
			}
			noticed += use_damaged(&sample, &index);
			pool_close(&pool);
		}
		printf("# %s: of %d, %d refused and %d found damaged\n", sample.subject->name, rounds,
			   refused, noticed);
		CHECK(refused > 0 && noticed > 0);
		free(scratch);
		free(sample.bytes);
	}
}
