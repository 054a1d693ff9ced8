/*
 * A pool's file: creating, opening, growing and syncing it.
 */
#include "pmem/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pmem/mapping.h"

/* Holds the header and an empty structure. */
#define INITIAL_SIZE (16U << 10)

/* A pool doubles up to here, and then grows by an eighth. */
#define DOUBLING_LIMIT (1U << 20)

/* The kernel cuts one request short at its read-ahead size, which is this by default. */
#define PREPARE_STEP (128U << 10)

void
pool_record_fault(Pool *pool, PoolStatus status, const char *format, ...)
{
	va_list arguments;

	pool->fault_errno = errno;
	pool->status = status;
	va_start(arguments, format);
	(void) vsnprintf(pool->fault, sizeof(pool->fault), format, arguments);
	va_end(arguments);
}

static PoolStatus
file_error(Pool *pool, const char *verb)
{
	return pool_fail(pool, POOL_SYSTEM_ERROR, "could not %s pool file \"%s\"", verb, pool->path);
}

static uint64_t
page_size(void)
{
	return (uint64_t) sysconf(_SC_PAGESIZE);
}

static uint64_t
round_up_to_page(uint64_t size)
{
	return (size + page_size() - 1) / page_size() * page_size();
}

/* Looks at the descriptor if the path is empty. */
static bool
identify(int fd, const char *path, FileIdentity *identity, uint64_t *size)
{
	struct statx facts;

	if (statx(fd, path, AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_BTIME, &facts) != 0)
		return false;
	identity->inode = facts.stx_ino;
	identity->birth = 0;
	if (facts.stx_mask & STATX_BTIME)
		identity->birth = (uint64_t) facts.stx_btime.tv_sec * 1000000000 + facts.stx_btime.tv_nsec;
	*size = facts.stx_size;
	return true;
}

static bool
is_mapped_file(const Pool *pool, int fd, const char *path, uint64_t *size)
{
	FileIdentity found;

	return identify(fd, path, &found, size) && file_equal(found, pool->file);
}

bool
pool_is_linked(const Pool *pool)
{
	uint64_t size;

	return is_mapped_file(pool, AT_FDCWD, pool->path, &size) && size >= pool->mapped;
}

/* Opens the file that is mapped once more.  Returns -1 on failure. */
static int
reopen(Pool *pool, uint64_t *size)
{
	int fd = open(pool->path, O_RDWR | O_CLOEXEC);

	if (fd < 0 && errno != ENOENT)
	{
		file_error(pool, "open");
		return -1;
	}
	if (fd >= 0 && is_mapped_file(pool, fd, "", size))
		return fd;
	if (fd >= 0)
		close(fd);
	pool_record_fault(pool, POOL_DAMAGED, "the pool file was removed or replaced while in use");
	return -1;
}

/* Reserves disk blocks now, so that a full disk is an error here and not a SIGBUS later. */
static bool
allocate_file(int fd, uint64_t from, uint64_t to)
{
	do
		errno = posix_fallocate(fd, (off_t) from, (off_t) (to - from));
	while (errno == EINTR);
	return errno == 0;
}

static PoolStatus
map_whole_file(Pool *pool, int fd)
{
	uint64_t size;

	if (!identify(fd, "", &pool->file, &size))
		return file_error(pool, "examine");
	size -= size % page_size();
	if (size < POOL_HEADER_SIZE)
		return pool_fail(pool, POOL_DAMAGED, "the pool file is shorter than a header");
	mapping_probe(pool, fd);
	POOL_TRY(mapping_extend(pool, fd, size));
	pool_choose_flusher(pool, false);
	return POOL_OK;
}

static PoolStatus
format(Pool *pool, int fd, uint32_t kind)
{
	PoolHeader *header;

	if (!allocate_file(fd, 0, round_up_to_page(INITIAL_SIZE)))
		return file_error(pool, "extend");
	POOL_TRY(map_whole_file(pool, fd));
	header = pool_header(pool);
	header->magic = POOL_MAGIC;
	header->version = POOL_FORMAT_VERSION;
	header->kind = kind;
	for (int i = 0; i < POOL_ROOTS; i++)
		header->roots[i] = checked_word(0);
	header->ring = checked_word(0);
	header->space.size = pool->mapped;
	header->space.used = POOL_HEADER_SIZE;
	return POOL_OK;
}

static PoolStatus
load(Pool *pool, int fd)
{
	const char *fault;
	uint64_t claimed;

	POOL_TRY(map_whole_file(pool, fd));
	fault = header_fault(pool_header(pool));
	claimed = pool_header(pool)->space.size;

	/* Another process may have grown the file since it was measured. */
	if (fault == NULL && claimed > pool->mapped)
	{
		POOL_TRY(map_whole_file(pool, fd));
		if (claimed > pool->mapped)
			fault = "the pool file is shorter than its header says";
	}
	return fault == NULL ? POOL_OK : pool_fail(pool, POOL_DAMAGED, "%s", fault);
}

/* Creates the pool if the kind is not zero. */
static PoolStatus
attach(Pool *pool, const PoolHost *host, uint32_t tag, const char *path, uint32_t kind)
{
	PoolStatus status;
	int fd = -1;

	*pool = (Pool){.host = host, .tag = tag, .path = strdup(path)};
	if (pool->path != NULL)
		fd = open(path, O_RDWR | O_CLOEXEC | (kind != 0 ? O_CREAT | O_TRUNC : 0), 0600);
	if (fd < 0)
		status = pool_fail(pool, POOL_SYSTEM_ERROR, "could not %s pool file \"%s\"",
						   kind != 0 ? "create" : "open", path);
	else
	{
		status = kind != 0 ? format(pool, fd, kind) : load(pool, fd);
		close(fd);
	}
	if (status != POOL_OK)
		pool_close(pool);
	return status;
}

PoolStatus
pool_create(Pool *pool, const PoolHost *host, uint32_t tag, const char *path, uint32_t kind)
{
	return attach(pool, host, tag, path, kind);
}

PoolStatus
pool_open(Pool *pool, const PoolHost *host, uint32_t tag, const char *path)
{
	return attach(pool, host, tag, path, 0);
}

void
pool_close(Pool *pool)
{
	mapping_release(pool);
	free(pool->path);
	pool->path = NULL;
}

PoolStatus
pool_close_trimmed(Pool *pool)
{
	PoolSpace *space = &pool_header(pool)->space;
	uint64_t size = round_up_to_page(space->used);
	PoolStatus status = POOL_OK;

	space->size = size;
	mapping_release(pool);
	if (truncate(pool->path, (off_t) size) != 0)
		status = file_error(pool, "truncate");
	pool_close(pool);
	return status;
}

void *
pool_at_unmapped(Pool *pool, PoolOffset offset, uint64_t size)
{
	uint64_t wanted = pool_header(pool)->space.size;
	uint64_t file_size;
	PoolStatus status;
	int fd;

	if (offset < POOL_HEADER_SIZE || offset + size > wanted)
	{
		pool_record_fault(pool, POOL_DAMAGED, "offset %" PRIu64 " lies outside the pool", offset);
		return NULL;
	}
	fd = reopen(pool, &file_size);
	if (fd < 0)
		return NULL;
	if (wanted > file_size || wanted % page_size() != 0)
		status = pool_fail(pool, POOL_DAMAGED, "the pool file is shorter than its header says");
	else
		status = mapping_extend(pool, fd, wanted);
	close(fd);
	return status == POOL_OK ? pool->base + offset : NULL;
}

/* The caller holds the space lock, or has the pool to itself. */
PoolStatus
pool_reserve(Pool *pool, uint64_t size)
{
	uint64_t old = pool_header(pool)->space.size;
	uint64_t needed = round_up_to_page(size);
	uint64_t ample = round_up_to_page(old < DOUBLING_LIMIT ? old * 2 : old + old / 8);
	uint64_t file_size;
	PoolStatus status = POOL_OK;
	int fd;

	if (needed <= old)
		return POOL_OK;
	if (needed > POOL_MAX_SIZE)
	{
		errno = EFBIG;
		return file_error(pool, "extend");
	}
	fd = reopen(pool, &file_size);
	if (fd < 0)
		return pool_failure(pool);
	if (ample > needed && ample <= POOL_MAX_SIZE && allocate_file(fd, old, ample))
		pool_header(pool)->space.size = ample;
	else if (allocate_file(fd, old, needed))
		pool_header(pool)->space.size = needed;
	else
		status = file_error(pool, "extend");
	close(fd);
	return status;
}

/*
 * Left to itself, the kernel answers a run of faults with ever larger folios, and it dirties and
 * writes a folio whole.  A scattered insert would then pay for a large folio, in its fault and in
 * bytes written.  Pages that are asked for beforehand come singly.
 */
void
pool_prepare_fresh(Pool *pool, PoolOffset offset, uint64_t size)
{
	if (pool->medium != POOL_MEDIUM_FILE || offset + size <= pool->prepared)
		return;
	if (pool->prepared < offset)
		pool->prepared = offset - offset % page_size();
	while (pool->prepared < offset + size)
	{
		uint64_t left = pool->mapped - pool->prepared;
		uint64_t step = left < PREPARE_STEP ? left : PREPARE_STEP;

		(void) madvise(pool->base + pool->prepared, step, MADV_WILLNEED);
		pool->prepared += step;
	}
}

PoolStatus
pool_sync(Pool *pool)
{
	uint64_t size;
	int fd = reopen(pool, &size);
	PoolStatus status;

	if (fd < 0)
		return pool_failure(pool);

	/* On Linux this covers what any process stored through any mapping. */
	status = fsync(fd) == 0 ? POOL_OK : file_error(pool, "sync");
	close(fd);
	return status;
}

PoolStatus
pool_sync_header(Pool *pool)
{
	/* Not libpmem2's persist, which aborts the process when msync fails. */
	return msync(pool->base, POOL_HEADER_SIZE, MS_SYNC) == 0 ? POOL_OK : file_error(pool, "sync");
}

void
pool_commit_root(Pool *pool, int which, uint64_t value)
{
	_Atomic uint64_t *root = &pool_header(pool)->roots[which];

	atomic_store(root, checked_word(value));
	pool_persist(pool, root, sizeof(*root));
}
