/*
 * Announcements of scans to VACUUM.
 */
#include "postgres.h"

#include "utils/wait_event.h"

#include "am/scan_hold.h"

#define WAIT_CLASS_MASK 0xFF000000U

/* This backend's slot, as last written: a pool's tag above a count of sweeps, or zero. */
static uint64 announced;

uint32
scan_hold(const IndexHandle *handle)
{
	for (;;)
	{
		uint32 sweeps = sweeps_finished(handle);
		uint64 wanted = (uint64) handle->tag << 32 | sweeps;

		if (likely(announced == wanted))
			return sweeps;
		announced = wanted;
		atomic_store(&shared->backends[MyProcNumber].hold, wanted);
	}
}

void
scan_hold_release(void)
{
	if (announced == 0)
		return;
	announced = 0;

	/* If VACUUM sees this late it only waits longer, so no full fence is needed. */
	atomic_store_explicit(&shared->backends[MyProcNumber].hold, 0, memory_order_release);
}

/*
 * None of these waits can fall between an entry's return and the look at its heap page.  A write
 * to the client can: there the leader of a parallel query passes on its workers' notices.
 */
static bool
is_between_rows(int backend)
{
	uint32 wait = *(volatile uint32 *) &ProcGlobal->allProcs[backend].wait_event_info;

	return wait == WAIT_EVENT_CLIENT_READ || (wait & WAIT_CLASS_MASK) == PG_WAIT_LOCK ||
		   wait == WAIT_EVENT_PG_SLEEP;
}

static bool
is_behind(int backend, uint32 tag, uint32 sweeps)
{
	uint64 hold = atomic_load(&shared->backends[backend].hold);

	return hold >> 32 == tag && (int32) (sweeps - (uint32) hold) > 0 && !is_between_rows(backend);
}

void
scan_hold_await(const IndexHandle *handle)
{
	uint32 sweeps = atomic_fetch_add(&shared->sweeps[handle->tag % SHARED_COUNTERS], 1) + 1;

	scan_hold_release();
	for (int backend = 0; backend < shared->backend_count; backend++)
		while (is_behind(backend, handle->tag, sweeps))
			shared_nap(1);
}
