/*
 * Growth that fails takes no disk space, even where fallocate() keeps part of what it was asked
 * for.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pmem/disk_space.h"
#include "support.h"

static bool is_over_quota;

/* Takes the place of glibc's.  Over a quota it does as ext4 does: it fails halfway. */
int
posix_fallocate(int fd, off_t offset, off_t len)
{
	if (fallocate(fd, 0, offset, is_over_quota ? len / 2 : len) != 0)
		return errno;
	return is_over_quota ? EDQUOT : 0;
}

static struct stat
facts_of(const char *path)
{
	struct stat facts;

	CHECK(stat(path, &facts) == 0);
	return facts;
}

TEST(growth_that_fails_halfway_gives_its_blocks_back)
{
	PoolOffset offset;
	struct stat before;
	Pool pool;

	test_pool_create(&pool, "pool", 1 << 20);
	before = facts_of("pool");
	is_over_quota = true;
	CHECK(pool_allocate(&pool, 4 << 20, &offset) == POOL_SYSTEM_ERROR);
	CHECK(pool.fault_errno == EDQUOT && pool_is_linked(&pool));
	CHECK(facts_of("pool").st_size == before.st_size);
	CHECK(facts_of("pool").st_blocks == before.st_blocks);
	is_over_quota = false;
	CHECK_OK(&pool, pool_allocate(&pool, 4 << 20, &offset));
	pool_close(&pool);
}

TEST(a_pool_that_cannot_be_created_takes_no_blocks)
{
	Pool pool;

	is_over_quota = true;
	CHECK(pool_create(&pool, test_host(0), 1, "pool", 1) == POOL_SYSTEM_ERROR);
	CHECK(pool.fault_errno == EDQUOT && facts_of("pool").st_blocks == 0);
}

TEST(holes_are_filled_wholly_or_not_at_all)
{
	const off_t size = 1 << 20;
	int fd = open("sparse", O_RDWR | O_CREAT, 0600);
	struct stat before;
	char kept[4];

	CHECK(fd >= 0 && ftruncate(fd, size) == 0 && pwrite(fd, "data", 4, size / 4) == 4);
	before = facts_of("sparse");
	is_over_quota = true;
	CHECK(!disk_space_fill_holes(fd) && errno == EDQUOT);
	CHECK(facts_of("sparse").st_blocks == before.st_blocks);
	is_over_quota = false;
	CHECK(disk_space_fill_holes(fd) && facts_of("sparse").st_blocks * S_BLKSIZE >= size);
	CHECK(pread(fd, kept, 4, size / 4) == 4 && memcmp(kept, "data", 4) == 0);
	close(fd);
}
