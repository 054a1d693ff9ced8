/*
 * The maintenance lock and the reservation are heavyweight locks on two page numbers of the index.
 * Waits for them can therefore be cancelled, and take part in deadlock detection.
 *
 * The processes of a parallel query share their heavyweight locks, so among themselves they also
 * take turns by a flag in their leader's BackendSlot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"

#include "am/pools/handle.h"
#include "am/pools/maintenance_lock.h"
#include "common/compat.h"
#include "common/shared.h"

#define LOCK_PAGE 0
#define RESERVATION_PAGE 1

#define TURN_POLL_MS 10

static _Atomic bool *group_turn;
static Oid turn_index; /* whose lock took the turn; others may be locked within it */
static int turn_nest_level;

static bool
try_take_turn(Relation index)
{
	_Atomic bool *turn;

	if (group_turn == NULL && MyProc->lockGroupLeader != NULL)
	{
		turn =
			&shared->backends[MyProc->lockGroupLeader - ProcGlobal->allProcs].group_in_maintenance;
		if (atomic_exchange(turn, true))
			return false;
		group_turn = turn;
		turn_index = RelationGetRelid(index);
		turn_nest_level = GetCurrentTransactionNestLevel();
	}
	return true;
}

static void
give_up_turn(void)
{
	*group_turn = false;
	group_turn = NULL;
}

void
maintenance_lock(Relation index)
{
	/* The holder may be waiting in shared_drain() for every epoch to end. */
	Assert(!handle_in_epoch(NULL));
	LockPage(index, LOCK_PAGE, ExclusiveLock);
	while (!try_take_turn(index))
		shared_nap(TURN_POLL_MS);
}

bool
maintenance_try_lock(Relation index)
{
	if (!ConditionalLockPage(index, LOCK_PAGE, ExclusiveLock))
		return false;
	if (try_take_turn(index))
		return true;
	UnlockPage(index, LOCK_PAGE, ExclusiveLock);
	return false;
}

void
maintenance_unlock(Relation index)
{
	UnlockPage(index, LOCK_PAGE, ExclusiveLock);
	if (group_turn != NULL && turn_index == RelationGetRelid(index) &&
		!maintenance_lock_is_held(index))
		give_up_turn();
}

void
maintenance_lock_abort(void)
{
	if (group_turn != NULL && GetCurrentTransactionNestLevel() <= turn_nest_level)
		give_up_turn();
}

static LOCKTAG
page_tag(Relation index, BlockNumber page)
{
	LOCKTAG tag;

	SET_LOCKTAG_PAGE(tag, MyDatabaseId, RelationGetRelid(index), page);
	return tag;
}

bool
maintenance_lock_is_held(Relation index)
{
	LOCKTAG tag = page_tag(index, LOCK_PAGE);

	return LockHeldByMe(&tag, ExclusiveLock, false);
}

bool
maintenance_reserve(Relation index, bool wait)
{
	LOCKTAG tag = page_tag(index, RESERVATION_PAGE);

	return LockAcquire(&tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

bool
maintenance_is_reserved(Relation index)
{
	if (!ConditionalLockPage(index, RESERVATION_PAGE, ShareLock))
		return true;
	UnlockPage(index, RESERVATION_PAGE, ShareLock);
	return false;
}

void
maintenance_await_worker(Relation index)
{
	Assert(!maintenance_lock_is_held(index));
	LockPage(index, RESERVATION_PAGE, ShareLock);
	UnlockPage(index, RESERVATION_PAGE, ShareLock);
}

bool
maintenance_is_awaited(Relation index)
{
	LOCKTAG lock = page_tag(index, LOCK_PAGE);
	LOCKTAG reservation = page_tag(index, RESERVATION_PAGE);

	/* Each count includes the holder. */
	return LockWaiterCount(&lock) > 1 || LockWaiterCount(&reservation) > 1;
}
