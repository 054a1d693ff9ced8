/*
 * The planner's get_relation_info_hook.  It hides each of our indexes whose pool is not ready, so
 * that a query takes another plan instead of waiting for a rebuild.  For the others it reports the
 * size of the pool, since the index's own relation has only one page.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/transam.h"
#include "optimizer/plancat.h"

#include "am/planner.h"
#include "am/pools/trust.h"
#include "am/repair/readiness.h"
#include "common/worker_requests.h"

static get_relation_info_hook_type next_hook;

static bool
can_serve(Relation index, IndexOptInfo *info)
{
	IndexHandle *handle = handle_get(index);

	/* No worker can reach a temporary index, so if we hid it nobody would ever rebuild it. */
	if (handle->name.temporary && !handle->building)
		make_ready(handle, index);
	if (trust_examine(handle, index) != VERDICT_READY)
	{
		launcher_request_visit(false);
		return false;
	}
	info->pages = (BlockNumber) (handle->pool.mapped / BLCKSZ + 1);
	return true;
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
