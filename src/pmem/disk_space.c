/*
 * posix_fallocate(), made all or nothing.  See disk_space.h.
 *
 * When ext4 cannot satisfy a request, it allocates every free block before it reports ENOSPC, and
 * keeps them.  We therefore ask fstatvfs() first.  A quota, or a process that takes the space in
 * between, can still make the request fail, and then we give back what it got.
 */
#include "pmem/disk_space.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "pmem/assertion.h"

/*
 * Pools leave room for two WAL segments of the default size.  On a small file system they leave a
 * share instead, so that most of it can still hold pools.
 */
#define MOST_LEFT_FREE (32U << 20)
#define LEFT_FREE_ONE_IN 32

uint64_t
disk_space_available(int fd)
{
	struct statvfs facts;
	uint64_t free_bytes;
	uint64_t left_free;

	/* A file system without a size, such as ramfs, reports no blocks at all. */
	if (fstatvfs(fd, &facts) != 0 || facts.f_blocks == 0)
		return UINT64_MAX;
	free_bytes = (uint64_t) facts.f_bavail * facts.f_frsize;
	left_free = (uint64_t) facts.f_blocks * facts.f_frsize / LEFT_FREE_ONE_IN;
	if (left_free > MOST_LEFT_FREE)
		left_free = MOST_LEFT_FREE;
	return free_bytes > left_free ? free_bytes - left_free : 0;
}

static bool
has_room(int fd, uint64_t bytes)
{
	if (bytes <= disk_space_available(fd))
		return true;
	errno = ENOSPC;
	return false;
}

/* Returns zero, or an error number. */
static int
allocate_range(int fd, uint64_t from, uint64_t to)
{
	int error;

	do
		error = posix_fallocate(fd, (off_t) from, (off_t) (to - from));
	while (error == EINTR);
	return error;
}

bool
disk_space_extend(int fd, uint64_t from, uint64_t to)
{
	CORE_ASSERT(from < to);
	struct stat before;
	int error;

	if (fstat(fd, &before) != 0 ||
		(to > (uint64_t) before.st_size && !has_room(fd, to - (uint64_t) before.st_size)))
		return false;
	error = allocate_range(fd, from, to);

	/* If this fails too, the next growth of the pool uses the blocks. */
	while (error != 0 && ftruncate(fd, before.st_size) != 0 && errno == EINTR)
		;
	errno = error;
	return error == 0;
}

/* SEEK_HOLE also finds the blocks that were allocated and never written. */
static void
release_unwritten(int fd, off_t size)
{
	off_t hole = 0;

	while ((hole = lseek(fd, hole, SEEK_HOLE)) >= 0 && hole < size)
	{
		off_t data = lseek(fd, hole, SEEK_DATA);

		if (data < 0 && errno != ENXIO)
			return;
		if (data < 0)
			data = size;
		(void) fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole, data - hole);
		hole = data;
	}
}

bool
disk_space_fill_holes(int fd)
{
	struct stat before;
	off_t missing;
	int error;

	if (fstat(fd, &before) != 0)
		return false;
	missing = before.st_size - before.st_blocks * S_BLKSIZE;
	if (missing <= 0)
		return true;
	if (!has_room(fd, (uint64_t) missing))
		return false;
	error = allocate_range(fd, 0, (uint64_t) before.st_size);
	if (error != 0)
		release_unwritten(fd, before.st_size);
	errno = error;
	return error == 0;
}
