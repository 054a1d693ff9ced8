/*
 * A host for the core, made of threads.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "pmem/seal.h"
#include "support.h"

#define TEST_TAG 7

/* All zeros is an unlocked mutex on Linux. */
static pthread_mutex_t locks[POOL_LOCK_CLASSES][POOL_LOCK_STRIPES];
static PoolHost hosts[TEST_HOSTS];

/* Every lock that a thread takes must come after the last one that it holds. */
static _Thread_local int held[POOL_LOCK_CLASSES];
static _Thread_local uint32_t last_stripe[POOL_LOCK_CLASSES];
static _Thread_local bool is_held[POOL_LOCK_CLASSES][POOL_LOCK_STRIPES];

static void
lock(PoolLockClass lock_class, uint32_t stripe)
{
	for (int later = (int) lock_class + 1; later < POOL_LOCK_CLASSES; later++)
		CHECK(held[later] == 0);
	CHECK(held[lock_class] == 0 || stripe > last_stripe[lock_class]);
	pthread_mutex_lock(&locks[lock_class][stripe]);
	held[lock_class]++;
	is_held[lock_class][stripe] = true;
	last_stripe[lock_class] = stripe;
}

static void
unlock(PoolLockClass lock_class, uint32_t stripe)
{
	CHECK(held[lock_class]-- > 0);
	is_held[lock_class][stripe] = false;
	pthread_mutex_unlock(&locks[lock_class][stripe]);
}

static bool
holds_lock(PoolLockClass lock_class, uint32_t stripe)
{
	return is_held[lock_class][stripe];
}

static bool
holds_any_lock(PoolLockClass lock_class)
{
	return held[lock_class] > 0;
}

void *
test_allocate(size_t size)
{
	void *memory = calloc(1, size);

	CHECK(memory != NULL);
	return memory;
}

static void *
allocate(size_t size)
{
	void *memory = malloc(size);

	CHECK(memory != NULL);
	return memory;
}

static void
check_interrupts(void)
{
}

__attribute__((constructor)) static void
make_hosts(void)
{
	size_t size = epoch_table_size(TEST_HOSTS);
	EpochTable *epochs = memset(aligned_alloc(CACHE_LINE, size), 0, size);

	epochs->slot_count = TEST_HOSTS;
	for (int i = 0; i < TEST_HOSTS; i++)
		hosts[i] = (PoolHost){lock,   unlock, allocate,   free,          check_interrupts,
							  epochs, i,      holds_lock, holds_any_lock};
}

PoolHost *
test_host(int number)
{
	return &hosts[number];
}

void
test_pool_create(Pool *pool, const char *name, uint64_t size)
{
	CHECK_OK(pool, pool_create(pool, test_host(0), TEST_TAG, name, 1));
	CHECK_OK(pool, pool_reserve(pool, size));
	CHECK(pool_at(pool, pool_header(pool)->space.size - 1, 1) != NULL);
	pool_drop_outgrown(pool);
}

void
test_limit_file_size(uint64_t size)
{
	struct rlimit limit;

	CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &limit) == 0);
	limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
	CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

Pool
test_pool_view(const Pool *pool, int host)
{
	Pool view = *pool;

	view.host = test_host(host);
	return view;
}

static PoolStatus
verify(const IndexOps *ops, PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context,
	   uint64_t *leaked)
{
	POOL_TRY(ops->verify(index, marks, visit, context));
	return marks_check_free_space(marks, leaked);
}

PoolStatus
test_verify(const IndexOps *ops, PoolIndex *index, EntryVisitor visit, void *context,
			uint64_t *leaked)
{
	PoolStatus status;
	PoolMarks marks;

	pool_enter(index->pool);
	marks_begin(&marks, index->pool);
	status = verify(ops, index, &marks, visit, context, leaked);
	marks_end(&marks);
	pool_leave(index->pool);
	return status;
}

PoolStatus
test_recover(const IndexOps *ops, PoolIndex *index)
{
	PoolStatus status;
	PoolMarks marks;

	memset(&pool_header(index->pool)->live, 0, sizeof(PoolLive));
	pool_enter(index->pool);
	marks_begin(&marks, index->pool);
	status = ops->recover(index, &marks);
	if (status == POOL_OK)
		status = marks_free_the_rest(&marks);
	marks_end(&marks);
	pool_leave(index->pool);
	return status;
}

static bool
always(void)
{
	return true;
}

void
test_seal(Pool *pool)
{
	seal_begin(pool);
	CHECK_OK(pool, seal_sum_extents(pool, always));
	CHECK(seal_commit(pool) && seal_is_sound(pool_header(pool)));
}

void
test_open_seal(Pool *pool)
{
	memset(&pool_header(pool)->live, 0, sizeof(PoolLive));
	seal_open(pool);
}
