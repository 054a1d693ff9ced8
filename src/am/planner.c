/*
 * The planner's get_relation_info_hook.  It hides each of our indexes whose pool is not ready, so
 * that a query takes another plan instead of waiting for a rebuild.  For the others it reports the
 * size of the pool, which is what a scan reads.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/transam.h"
#include "optimizer/plancat.h"

#include "am/planner.h"
#include "am/pools/trust.h"
#include "am/repair/readiness.h"
#include "common/compat.h"
#include "common/worker_requests.h"

static get_relation_info_hook_type next_hook;

static bool
can_serve(Relation index, IndexOptInfo *info)
{
	IndexHandle *handle = handle_get(index);
	Verdict verdict;
	bool serves;

	/* No worker can reach an index that is temporary, or that this transaction has moved. */
	if (!handle->building &&
		(handle->name.temporary || index->rd_firstRelfilelocatorSubid != InvalidSubTransactionId))
		make_ready(handle, index);
	verdict = trust_examine(handle, index);
	serves = verdict_is_open(verdict);

	/* A scan would first apply the rest of the log, and fail where the last attempt did. */
	if (serves && handle->mode != MODE_DIRECT)
		serves = !pool_use(&handle->pool)->is_stuck;
	if (serves)
		info->pages = (BlockNumber) (handle->pool.mapped / BLCKSZ + 1);
	else if (verdict != VERDICT_STANDBY)
		launcher_request_visit(false);
	return serves;
}

static void
filter_indexes(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *relation)
{
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, table, is_parent, relation);
	foreach(cell, relation->indexlist)
	{
		IndexOptInfo *info = lfirst(cell);
		Relation index;

		if (info->relam < FirstNormalObjectId || info->hypothetical)
			continue;
		index = index_open(info->indexoid, NoLock);
		if (index->rd_rel->relkind == RELKIND_INDEX && method_of(index) != NULL &&
			!can_serve(index, info))
		{
			relation->indexlist = foreach_delete_current(relation->indexlist, cell);
			/* Have a cached plan made again, since the index may soon be ready. */
			root->glob->transientPlan = true;
		}
		index_close(index, NoLock);
	}
}

void
planner_init(void)
{
	next_hook = get_relation_info_hook;
	get_relation_info_hook = filter_indexes;
}
