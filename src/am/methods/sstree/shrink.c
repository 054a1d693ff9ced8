/*
 * A sweep frees blocks for reuse, but a pool's file never shrinks, since every backend maps it.  So
 * we load a new pool from the log, as a repair would.  Until that is done, queries plan without the
 * index or wait for it.  We therefore do it only if so little is left that the load takes about a
 * second.
 */
#include "postgres.h"

#include "am/methods/sstree/shrink.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/repair/draft.h"
#include "am/repair/follow.h"
#include "am/repair/readiness.h"
#include "am/repair/repair.h"
#include "am/vacuum.h"
#include "index/sstree/sstree.h"

#define MOST_RELOADED_BYTES (128U << 20)

/* A new pool takes up to half of this many times its records, and some room to spare. */
#define POOL_TO_RECORDS_RATIO 5
#define LEAST_GAIN (4U << 20)

/* Backends keep the old file until they next use the index, so the new one needs room beside it. */
static bool
is_worth_reloading(IndexHandle *handle, Relation index)
{
	SstreeWork work;
	uint64 ample;

	if (trust_examine(handle, index) != VERDICT_READY)
		return false;
	handle_begin_read(handle, index);
	handle_end(handle, index, sstree_estimate(&handle->index, &work));
	ample = POOL_TO_RECORDS_RATIO * work.record_bytes + LEAST_GAIN;
	return work.record_bytes <= MOST_RELOADED_BYTES &&
		   pool_header(&handle->pool)->space.size > ample &&
		   pool_growth_left(&handle->pool) > ample;
}

IndexBulkDeleteResult *
sstree_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	bool has_removed = stats != NULL && stats->tuples_removed > 0;
	Relation index = info->index;
	IndexHandle *handle;

	stats = adapter_vacuum_cleanup(info, stats);
	if (!has_removed || !RelationIsPermanent(index))
		return stats;
	handle = handle_get(index);
	maintenance_lock(index);
	if (is_worth_reloading(handle, index))
	{
		load_pool(handle, index);
		if (trust_require(handle, index) == VERDICT_JOIN)
			follow_and_join(handle, index);
		repair_announce(index);
	}
	maintenance_unlock(index);
	return stats;
}
