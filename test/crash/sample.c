/*
 * Makes the samples that the tests of damage start from, and digests their entries.
 */
#include "sample.h"

#include <fcntl.h>
#include <unistd.h>

/*
 * The key and the row go through different numbers of mixes.  The fingerprint of an entry without
 * a body is mix_word(prefix), so combining it with mix_word(row) would cancel out wherever a key
 * equals its row number, and the loss of such an entry would not change the sum.
 */
uint64_t
entry_digest(const IndexEntry *entry)
{
	return mix_word(mix_word(entry_fingerprint(entry) + GOLDEN_WORD) + entry->row);
}

uint64_t
digest_of_rows(const Subject *subject, RowId first, RowId last, int swept_percent)
{
	uint64_t digest = 0;

	for (RowId row = first; row <= last; row++)
	{
		uint64_t body[SUBJECT_BODY_WORDS];
		IndexEntry entry = subject->entry(subject->shape, row, body);

		if (!row_is_swept(row, swept_percent))
			digest += entry_digest(&entry);
	}
	return digest;
}

static void
add_to_digest(void *digest, const IndexEntry *entry)
{
	*(uint64_t *) digest += entry_digest(entry);
}

PoolStatus
verify_and_digest(const Subject *subject, PoolIndex *index, uint64_t *digest)
{
	uint64_t leaked;

	*digest = 0;
	return test_verify(subject->ops, index, add_to_digest, digest, &leaked);
}

PoolStatus
insert_row(const Subject *subject, PoolIndex *index, RowId row)
{
	uint64_t body[SUBJECT_BODY_WORDS];
	IndexEntry entry = subject->entry(subject->shape, row, body);

	POOL_TRY(subject_insert(subject, index, &entry));
	return subject_tidy(subject, index);
}

Sample
sample_make(const Subject *subject)
{
	Sample sample = {.subject = subject, .last_row = (RowId) subject->rows};
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = subject->shape};

	test_pool_create(&pool, SAMPLE_FILE, 0);
	CHECK_OK(&pool, subject_build(subject, &index, sample.last_row / 2));
	for (RowId row = sample.last_row / 2 + 1; row <= sample.last_row; row++)
		CHECK_OK(&pool, insert_row(subject, &index, row));
	CHECK_OK(&pool, subject_sweep(subject, &index, sample.last_row, SAMPLE_SWEPT_PERCENT));
	CHECK_OK(&pool, verify_and_digest(subject, &index, &sample.digest));
	CHECK(sample.digest == digest_of_rows(subject, 1, sample.last_row, SAMPLE_SWEPT_PERCENT));
	CHECK_OK(&pool, pool_close_trimmed(&pool));
	CHECK_OK(&pool, pool_open(&pool, test_host(0), 1, SAMPLE_FILE));
	sample.size = pool.mapped;
	sample.bytes = memcpy(test_allocate(sample.size), pool.base, sample.size);
	pool_close(&pool);
	return sample;
}

void
sample_write(const char *bytes, size_t size)
{
	int fd = open(SAMPLE_FILE, O_WRONLY);

	CHECK(fd >= 0 && write(fd, bytes, size) == (ssize_t) size && ftruncate(fd, (off_t) size) == 0);
	close(fd);
}
