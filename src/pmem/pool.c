/*
 * Creates, opens, syncs and closes a pool, for the adapter and the GPU worker.  The interface is in
 * pool.h.
 */
#include "pmem/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "pmem/alloc.h"
#include "pmem/disk_space.h"
#include "pmem/huge_pages.h"
#include "pmem/mapping.h"
#include "pmem/pool_file.h"

/* An epoch lasts for one call from the executor, so a second is ample. */
#define READER_POLL_MICROSECONDS 1000
#define MOST_READER_POLLS 1000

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

/* Recovery may find blocks past the size in the header, so we map by the file's length. */
static PoolStatus
map_whole_file(Pool *pool, int fd)
{
	uint64_t length;

	POOL_TRY(pool_file_identify(pool, fd, &length));
	length -= length % memory_page_size();
	if (length < POOL_HEADER_SIZE)
		return pool_fail(pool, POOL_DAMAGED, "the pool file is shorter than a header");
	POOL_TRY(mapping_widen(pool, fd, length));
	pool->mapped = length;
	pool_choose_flusher(pool, false);
	return POOL_OK;
}

static PoolStatus
format(Pool *pool, int fd, uint32_t kind)
{
	uint64_t size = round_up_to_page(POOL_INITIAL_SIZE);
	PoolHeader *header;

	/* Mapping comes first, so that a process that is out of address space takes no disk blocks. */
	POOL_TRY(mapping_widen(pool, fd, size));
	if (!disk_space_extend(fd, 0, size))
		return pool_file_error(pool, "extend");
	POOL_TRY(map_whole_file(pool, fd));
	header = pool_header(pool);
	header->magic = POOL_MAGIC;
	header->version = POOL_FORMAT_VERSION;
	header->kind = kind;
	for (int i = 0; i < POOL_ROOTS; i++)
		header->roots[i] = checked_word(0);
	header->space.size = pool->least_length = size;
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

	/* Not the file's length: disk_space_extend() may be about to undo a growth that failed. */
	pool->least_length = claimed;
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
		pool->is_in_memory = file_is_in_memory(fd);
		status = kind != 0 ? format(pool, fd, kind) : load(pool, fd);
		if (status == POOL_OK)
			folios_begin_watch(pool);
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
	uint64_t size = round_up_to_page(space->used + pool_spare_size(pool));
	PoolStatus status = POOL_OK;

	if (size > space->size)
		size = space->size;
	space->size = size;
	mapping_release(pool);
	if (truncate(pool->path, (off_t) size) != 0)
		status = pool_file_error(pool, "truncate");
	pool_close(pool);
	return status;
}

void
pool_await_readers(Pool *pool)
{
	EpochTable *epochs = pool->host->epochs;
	uint64_t now = atomic_load(&epochs->clock);

	CORE_ASSERT(pool_is_entered(pool) && pool_holds_no_lock(pool));
	pool_leave(pool);
	for (int polls = 0; polls < MOST_READER_POLLS && epoch_horizon(epochs, pool->tag) < now;
		 polls++)
	{
		pool->host->check_interrupts();
		usleep(READER_POLL_MICROSECONDS);
	}
	pool_enter(pool);
}

PoolStatus
pool_sync(Pool *pool)
{
	PoolStatus status;
	int fd;

	POOL_TRY(pool_file_reopen(pool, &fd));

	/* On Linux this covers what any process stored through any mapping. */
	status = fsync(fd) == 0 ? POOL_OK : pool_file_error(pool, "sync");
	close(fd);
	return status;
}

PoolStatus
pool_sync_header(Pool *pool)
{
	return msync(pool->base, POOL_HEADER_SIZE, MS_SYNC) == 0 ? POOL_OK
															 : pool_file_error(pool, "sync");
}

void
pool_commit_root(Pool *pool, int which, uint64_t value)
{
	_Atomic uint64_t *root = &pool_header(pool)->roots[which];

	CORE_ASSERT(which >= 0 && which < POOL_ROOTS);
	atomic_store(root, checked_word(value));
	pool_persist(pool, root, sizeof(*root));
}
