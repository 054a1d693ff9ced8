/*
 * Recovery.  Every change to the list is one store, so there is nothing half done to finish.  What
 * was never flushed is made again: the reach of each line, and the lookup tables.
 */
#include "index/buckethash/operations.h"

PoolStatus
bh_walk_list(Pool *pool, PoolMarks *marks, BhBucketVisitor visit, void *context)
{
	BhView view = bh_view_before_first(pool);

	do
	{
		BhPlace start = view.end;

		pool->host->check_interrupts();
		POOL_TRY(marks_add(marks, bh_offset(view.next), sizeof(BhBucket)));
		POOL_TRY(bh_view_next(pool, &view));
		if (bh_is_retired(view.bucket))
			return bh_damaged(pool, view.link, "is retired but still linked");
		POOL_TRY(visit(context, &view, start));
	} while (view.next != 0);
	return POOL_OK;
}

static PoolStatus
restore_reach(void *context, const BhView *view, BhPlace start)
{
	bh_measure_reach(view);
	return POOL_OK;
}

/* It may not allocate, so it only drops the tables.  Until tidy(), searches follow the list. */
PoolStatus
buckethash_recover(PoolIndex *index, PoolMarks *marks)
{
	pool_commit_root(index->pool, BH_LOOKUP, 0);
	index->wants_tidy = true;
	return bh_walk_list(index->pool, marks, restore_reach, NULL);
}

PoolStatus
bh_refit_tables(Pool *pool)
{
	PoolStatus status;

	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	status = bh_tables_remake(pool);
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
	return status == POOL_SYSTEM_ERROR ? POOL_OK : status;
}

PoolStatus
buckethash_tidy(PoolIndex *index)
{
	if (pool_root(index->pool, BH_LOOKUP) != 0)
		return POOL_OK;

	/* In a new epoch, the space that recovery took from the old tables can hold the new ones. */
	pool_pause(index->pool);
	return bh_refit_tables(index->pool);
}
