/*
 * Every structure in a process that is short of disk space, memory, descriptors or address space.
 * An operation may then fail, but it reports no damage, and leaves no change half done.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sample.h"

#define MAX_ROWS 200000

/* Which rows have an entry. */
static bool is_in[MAX_ROWS];

static bool is_kernel_short_of_memory;

/* Takes the place of glibc's. */
int
statx(int dirfd, const char *path, int flags, unsigned int mask, struct statx *buf)
{
	if (!is_kernel_short_of_memory)
		return (int) syscall(SYS_statx, dirfd, path, flags, mask, buf);
	errno = ENOMEM;
	return -1;
}

static void
set_limit(int resource, bool is_short)
{
	struct rlimit limit;

	CHECK(getrlimit(resource, &limit) == 0);
	limit.rlim_cur = is_short ? 0 : limit.rlim_max;
	CHECK(setrlimit(resource, &limit) == 0);
}

static void
build_rows(const Subject *subject, PoolIndex *index, RowId last_row)
{
	memset(is_in, 0, sizeof(is_in));
	memset(is_in + 1, true, last_row);
	test_pool_create(index->pool, "pool", 0);
	CHECK_OK(index->pool, subject_build(subject, index, last_row));
}

/* Returns false if the insert was refused.  A tidy that fails is no refusal. */
static bool
try_insert(const Subject *subject, PoolIndex *index, RowId row, int error)
{
	uint64_t body[SUBJECT_BODY_WORDS];
	IndexEntry entry = subject->entry(subject->shape, row, body);
	PoolStatus status = subject_insert(subject, index, &entry);

	CHECK(row < MAX_ROWS);
	is_in[row] = status == POOL_OK;
	if (status == POOL_OK)
		status = subject_tidy(subject, index);
	if (status != POOL_OK && (status != POOL_SYSTEM_ERROR || index->pool->fault_errno != error))
		test_fail(subject->name, (int) row, index->pool->fault);
	return is_in[row];
}

/* Returns the number of entries that went. */
static uint64_t
sweep_rows(const Subject *subject, PoolIndex *index, RowId last_row, int percent)
{
	uint64_t removed = 0;

	CHECK_OK(index->pool, subject_sweep(subject, index, last_row, percent));
	for (RowId row = 1; row <= last_row; row++)
	{
		removed += is_in[row] && row_is_swept(row, percent);
		is_in[row] &= !row_is_swept(row, percent);
	}
	return removed;
}

static void
subtract_from_digest(void *digest, const IndexEntry *entry)
{
	*(uint64_t *) digest -= entry_digest(entry);
}

static void
check_whole(const Subject *subject, PoolIndex *index, RowId last_row)
{
	uint64_t digest = 0;
	uint64_t leaked;

	for (RowId row = 1; row <= last_row; row++)
		digest += is_in[row] ? digest_of_rows(subject, row, row, 0) : 0;
	CHECK_OK(index->pool, test_verify(subject->ops, index, subtract_from_digest, &digest, &leaked));
	CHECK(digest == 0 && leaked == 0);
}

static void
ignore_entry(void *context, const IndexEntry *entry)
{
}

/* The victim opened the pool before the writer's latest inserts, and cannot map what they added. */
static int
use_while_short(const Subject *subject, PoolIndex *victim, RowId *last_row, int error)
{
	const int attempts = 30;
	int failures = 0;
	uint64_t leaked;
	PoolStatus status = test_verify(subject->ops, victim, ignore_entry, NULL, &leaked);

	CHECK(status == POOL_OK || (status == POOL_SYSTEM_ERROR && victim->pool->fault_errno == error));
	for (int i = 0; i < attempts; i++)
	{
		RowId row = 1 + random_below(*last_row);
		bool found = false;

		status = subject_search(subject, victim, row, &found);
		CHECK(status == POOL_OK ? found == is_in[row] : status == POOL_SYSTEM_ERROR);
		failures += !try_insert(subject, victim, ++*last_row, error);
	}
	return failures;
}

static void
run_short_of(const Subject *subject, void (*set_shortage)(bool is_short), int error)
{
	Pool pools[2];
	PoolIndex writer = {.pool = &pools[0], .shape = subject->shape};
	PoolIndex victim = {.pool = &pools[1], .shape = subject->shape};
	RowId last_row = 10;
	const int rounds = 10;
	int failures = 0;

	build_rows(subject, &writer, last_row);
	for (int round = 0; round < rounds; round++)
	{
		uint64_t size = pool_header(writer.pool)->space.size;

		CHECK_OK(victim.pool, pool_open(victim.pool, test_host(1), writer.pool->tag, "pool"));
		while (pool_header(writer.pool)->space.used <= size && last_row < (RowId) subject->rows * 9)
			CHECK(try_insert(subject, &writer, ++last_row, 0));
		if (round == 2 || round == 5)
			sweep_rows(subject, &writer, last_row, 20);
		set_shortage(true);
		failures += use_while_short(subject, &victim, &last_row, error);
		while (round == rounds - 1 && failures == 0)
			failures += !try_insert(subject, &victim, ++last_row, error);
		set_shortage(false);
		check_whole(subject, &victim, last_row);
		pool_close(victim.pool);
	}
	pool_close(writer.pool);
}

static void
set_short_of_memory(bool is_short)
{
	is_kernel_short_of_memory = is_short;
}

static void
set_short_of_descriptors(bool is_short)
{
	set_limit(RLIMIT_NOFILE, is_short);
}

TEST(a_process_short_of_memory_reports_no_damage_and_does_none)
{
	for (int i = 0; i < subject_count; i++)
		run_short_of(subjects[i], set_short_of_memory, ENOMEM);
}

TEST(a_process_short_of_descriptors_reports_no_damage_and_does_none)
{
	for (int i = 0; i < subject_count; i++)
		run_short_of(subjects[i], set_short_of_descriptors, EMFILE);
}

TEST(a_process_short_of_address_space_reports_no_damage_and_takes_no_disk)
{
	const uint64_t far = 64 << 20;
	PoolOffset offset;
	PoolStatus opened;
	PoolStatus grown;
	void *found;
	Pool writer;
	Pool reader;
	Pool late;

	test_pool_create(&writer, "pool", 0);
	CHECK_OK(&reader, pool_open(&reader, test_host(1), writer.tag, "pool"));
	CHECK_OK(&writer, pool_reserve(&writer, far / 8));

	set_limit(RLIMIT_AS, true);
	opened = pool_open(&late, test_host(2), writer.tag, "pool");
	found = pool_at(&reader, far / 16, 1);
	grown = pool_allocate(&writer, far, &offset);
	set_limit(RLIMIT_AS, false);

	CHECK(opened == POOL_SYSTEM_ERROR && late.fault_errno == ENOMEM);
	CHECK(found == NULL && pool_failure(&reader) == POOL_SYSTEM_ERROR);
	CHECK(reader.fault_errno == ENOMEM && pool_at(&reader, far / 16, 1) != NULL);
	CHECK(grown == POOL_SYSTEM_ERROR && pool_header(&writer)->space.size == far / 8);
	pool_close(&reader);
	pool_close(&writer);
}

/* Returns how many went in before the first refusal. */
static uint64_t
insert_until_refused(const Subject *subject, PoolIndex *index, RowId *last_row)
{
	uint64_t inserted = 0;

	while (try_insert(subject, index, ++*last_row, EFBIG))
		inserted++;
	return inserted;
}

/* Every pack of an sstree takes whole pages.  In a smaller pool, a few empty ones would fill it. */
static void
refill_full_pool(const Subject *subject, bool crashes)
{
	Pool pool;
	PoolIndex index = {.pool = &pool, .shape = subject->shape};
	RowId last_row = (RowId) subject->rows * 10;

	build_rows(subject, &index, last_row);
	CHECK_OK(&pool, pool_close_trimmed(&pool));
	CHECK_OK(&pool, pool_open(&pool, test_host(0), 1, "pool"));
	test_limit_file_size(pool.mapped);
	insert_until_refused(subject, &index, &last_row);
	for (int round = 0; round < 2; round++)
	{
		uint64_t removed;
		uint64_t inserted;

		if (crashes)
			CHECK_OK(&pool, test_recover(subject->ops, &index));
		removed = sweep_rows(subject, &index, last_row, round == 0 ? 70 : 90);
		inserted = insert_until_refused(subject, &index, &last_row);

		/* A build packs entries more tightly than inserts do, and these pools have few blocks. */
		if (inserted <= removed / 8)
			test_fail(subject->name, round, "inserts do not use the room that a sweep freed");
		check_whole(subject, &index, last_row);
	}
	test_limit_file_size(UINT64_MAX);
	pool_close(&pool);
}

TEST(inserts_use_the_room_that_a_sweep_frees_in_a_pool_that_cannot_grow)
{
	for (int i = 0; i < subject_count; i++)
	{
		refill_full_pool(subjects[i], false);
		refill_full_pool(subjects[i], true);
	}
}
