/*
 * The upkeep lock is a heavyweight lock on the index's page, so waits for it can be cancelled and
 * take part in deadlock detection.  The processes of a parallel query share such locks, so among
 * themselves they take turns by a flag as well.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"

#include "am/shared.h"
#include "am/upkeep.h"
#include "compat.h"

#define TURN_POLL_MS 10

static _Atomic bool *group_turn;
static int turn_depth;
static int turn_nest_level;

static bool
try_take_turn(void)
{
	_Atomic bool *turn;

	if (group_turn == NULL && MyProc->lockGroupLeader != NULL)
	{
		turn = &shared->backends[MyProc->lockGroupLeader - ProcGlobal->allProcs].group_in_upkeep;
		if (atomic_exchange(turn, true))
			return false;
		group_turn = turn;
		turn_nest_level = GetCurrentTransactionNestLevel();
	}
	turn_depth += group_turn != NULL;
	return true;
}

static void
give_up_turn(void)
{
	*group_turn = false;
	group_turn = NULL;
	turn_depth = 0;
}

void
upkeep_lock(Relation index)
{
	LockPage(index, 0, ExclusiveLock);
	while (!try_take_turn())
		shared_nap(TURN_POLL_MS);
}

bool
upkeep_try_lock(Relation index)
{
	if (!ConditionalLockPage(index, 0, ExclusiveLock))
		return false;
	if (try_take_turn())
		return true;
	UnlockPage(index, 0, ExclusiveLock);
	return false;
}

void
upkeep_unlock(Relation index)
{
	if (group_turn != NULL && --turn_depth == 0)
		give_up_turn();
	UnlockPage(index, 0, ExclusiveLock);
}

void
upkeep_abort(void)
{
	if (group_turn != NULL && GetCurrentTransactionNestLevel() <= turn_nest_level)
		give_up_turn();
}
