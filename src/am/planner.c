/*
 * The planner's get_relation_info_hook.  It hides each of our indexes whose pool is not ready, so
 * that a query takes another plan instead of waiting for a rebuild.  For the others it reports the
 * size of the pool, which is what a scan reads, and on 15 it makes boolean columns known as such.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/transam.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"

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

static bool
shares_btree_operator(Oid family, StrategyNumber strategy)
{
	return get_opfamily_member(family, BOOLOID, BOOLOID, strategy) ==
		   get_opfamily_member(BOOL_BTREE_FAM_OID, BOOLOID, BOOLOID, strategy);
}

/* The built-in family whose operators this one has too, or else this one. */
static Oid
boolean_family_like(Oid family)
{
	if (!shares_btree_operator(family, BTEqualStrategyNumber))
		return family;
	for (StrategyNumber strategy = 1; strategy <= BTMaxStrategyNumber; strategy++)
		if (!shares_btree_operator(family, strategy))
			return BOOL_HASH_FAM_OID;
	return BOOL_BTREE_FAM_OID;
}

/*
 * The planner turns "flag = true" into "flag", and 15 turns it back into an index condition only
 * for its own two families.  So we report the one that has our operators.  The executor takes the
 * family from the index itself.
 */
static void
report_boolean_families(IndexOptInfo *info)
{
	for (int i = 0; i < info->nkeycolumns; i++)
		if (info->opcintype[i] == BOOLOID)
			info->opfamily[i] = boolean_family_like(info->opfamily[i]);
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
		if (!PLANNER_KNOWS_BOOLEAN_FAMILIES && method_of(index) != NULL)
			report_boolean_families(info);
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
