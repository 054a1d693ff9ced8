/*
 * Finds a mapped pool's file again by its path.  See pool_file.h.
 *
 * A file that was removed or replaced makes the pool unusable for everyone.  A system call that
 * fails for want of memory or descriptors says nothing about the file, and must not be taken for
 * that: the adapter would condemn a sound pool.
 */
#include "pmem/pool_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define NANOSECONDS_PER_SECOND 1000000000

/* Looks at the descriptor if the path is empty. */
static bool
identify(int fd, const char *path, FileIdentity *identity, uint64_t *length)
{
	struct statx facts;

	if (statx(fd, path, AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_BTIME, &facts) != 0)
		return false;
	identity->inode = facts.stx_ino;
	identity->birth = 0;
	if (facts.stx_mask & STATX_BTIME)
		identity->birth =
			(uint64_t) facts.stx_btime.tv_sec * NANOSECONDS_PER_SECOND + facts.stx_btime.tv_nsec;
	*length = facts.stx_size;
	return true;
}

PoolStatus
pool_file_identify(Pool *pool, int fd, uint64_t *length)
{
	return identify(fd, "", &pool->file, length) ? POOL_OK : pool_file_error(pool, "examine");
}

static bool
path_names_nothing(int error)
{
	return error == ENOENT || error == ENOTDIR;
}

static PoolStatus
file_is_gone(Pool *pool)
{
	return pool_fail(pool, POOL_DAMAGED, "the pool file was removed or replaced while in use");
}

static PoolStatus
measure_mapped_file(Pool *pool, int fd, const char *path, uint64_t *length)
{
	FileIdentity found;

	if (!identify(fd, path, &found, length))
		return path_names_nothing(errno) ? file_is_gone(pool) : pool_file_error(pool, "examine");
	return file_equal(found, pool->file) ? POOL_OK : file_is_gone(pool);
}

PoolStatus
pool_file_measure(Pool *pool, uint64_t *length)
{
	return measure_mapped_file(pool, AT_FDCWD, pool->path, length);
}

PoolStatus
pool_file_reopen(Pool *pool, int *fd)
{
	PoolStatus status;
	uint64_t length;

	*fd = open(pool->path, O_RDWR | O_CLOEXEC);
	if (*fd < 0)
		return path_names_nothing(errno) ? file_is_gone(pool) : pool_file_error(pool, "open");
	status = measure_mapped_file(pool, *fd, "", &length);
	if (status != POOL_OK)
		close(*fd);
	return status;
}

bool
pool_is_linked(const Pool *pool)
{
	FileIdentity found;
	uint64_t length;

	if (!identify(AT_FDCWD, pool->path, &found, &length))
		return errno == ENOMEM;
	return file_equal(found, pool->file) && length >= pool->least_length;
}
