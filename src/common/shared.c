/*
 * Sets up shared memory in the postmaster, and implements PoolHost on PostgreSQL's LWLocks and
 * memory contexts.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/wait_event.h"

#include "common/compat.h"
#include "common/shared.h"

#define HUGE_PAGE_SIZE ((uintptr_t) 2 << 20)

#define TRANCHE_NAME "pmaccel"

Shared *shared;
void (*long_work_hook)(void);

static LWLockPadded *locks;
static PoolHost host;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

LWLock *
shared_lock(int lock_class, uint32 stripe)
{
	return &locks[lock_class * POOL_LOCK_STRIPES + stripe % POOL_LOCK_STRIPES].lock;
}

static void
host_lock(PoolLockClass lock_class, uint32_t stripe)
{
	LWLockAcquire(shared_lock(lock_class, stripe), LW_EXCLUSIVE);
}

static void
host_unlock(PoolLockClass lock_class, uint32_t stripe)
{
	LWLockRelease(shared_lock(lock_class, stripe));
}

static bool
host_holds_lock(PoolLockClass lock_class, uint32_t stripe)
{
	return LWLockHeldByMe(shared_lock(lock_class, stripe));
}

static bool
host_holds_any_lock(PoolLockClass lock_class)
{
	return LWLockAnyHeldByMe(shared_lock(lock_class, 0), POOL_LOCK_STRIPES, sizeof(LWLockPadded));
}

/*
 * Most of the cost of a large new array is its page faults.  Transparent huge pages spare nearly
 * all of them, and it does no harm if the kernel refuses.
 */
void *
allocate_array(size_t size)
{
	char *array = palloc_extended(size, MCXT_ALLOC_HUGE);
	uintptr_t start = TYPEALIGN(HUGE_PAGE_SIZE, array);
	uintptr_t end = TYPEALIGN_DOWN(HUGE_PAGE_SIZE, array + size);

	if (start < end)
		(void) madvise(array + (start - (uintptr_t) array), end - start, MADV_HUGEPAGE);
	return array;
}

void
long_work_check(void)
{
	CHECK_FOR_INTERRUPTS();
	if (long_work_hook != NULL && INTERRUPTS_CAN_BE_PROCESSED())
		long_work_hook();
}

const PoolHost *
shared_host(void)
{
	host.epoch_slot = MyProc != NULL ? MyProcNumber : -1;
	return &host;
}

static Size
shared_size(void)
{
	return sizeof(Shared) + MaxBackends * sizeof(BackendSlot);
}

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(shared_size() + epoch_table_size(MaxBackends));
	RequestNamedLWLockTranche(TRANCHE_NAME, LOCK_CLASSES * POOL_LOCK_STRIPES);
}

/* Runs in the postmaster, at its start and again after every crash. */
static void
start_memory(void)
{
	Size size = shared_size() + epoch_table_size(MaxBackends);
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();
	shared = memset(ShmemInitStruct("pmaccel", size, &found), 0, size);
	locks = GetNamedLWLockTranche(TRANCHE_NAME);
	shared->scan_tranche = locks->lock.tranche;
	shared->backend_count = MaxBackends;
	host = (PoolHost){
		.lock = host_lock,
		.unlock = host_unlock,
		.holds_lock = host_holds_lock,
		.holds_any_lock = host_holds_any_lock,
		.allocate = allocate_array,
		.release = pfree,
		.check_interrupts = long_work_check,
		.epochs = (EpochTable *) ((char *) shared + shared_size()),
	};
	host.epochs->slot_count = MaxBackends;
}

void
shared_init(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_memory;
}

void
shared_require(void)
{
	if (shared == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("pmaccel must be loaded via shared_preload_libraries"),
			errhint(
				"Add pmaccel to shared_preload_libraries in postgresql.conf, and restart the server."));
}

void
shared_advance_generation(uint32 tag)
{
	atomic_fetch_add(&shared->generations[tag % SHARED_COUNTERS], 1);
	atomic_fetch_add(&shared->any_generation, 1);
}

void
shared_drain(uint32 tag)
{
	uint64 tick = epoch_tick(host.epochs);

	while (epoch_horizon(host.epochs, tag) <= tick)
		shared_nap(1);
}

void
shared_nap(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
