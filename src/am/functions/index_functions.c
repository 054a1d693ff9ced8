/*
 * The SQL functions pmaccel_check() and pmaccel_ensure_ready().  They check the caller's rights,
 * lock the table, and act on the index or on each of its partitions.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

#include "am/check.h"
#include "am/functions/arguments.h"
#include "am/pools/maintenance_lock.h"
#include "am/pools/trust.h"
#include "am/owner/owner.h"
#include "am/repair/readiness.h"
#include "am/repair/repair.h"
#include "am/repair/scrub.h"

PG_FUNCTION_INFO_V1(pmaccel_check);
PG_FUNCTION_INFO_V1(pmaccel_ensure_ready);

static void
not_our_index(Oid relation)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a pmaccel index", get_rel_name(relation)),
			errhint("The view pmaccel_indexes lists them."));
}

static Oid
table_of(Oid index)
{
	Oid table = table_of_argument(index);

	if (!OidIsValid(table))
		not_our_index(index);
	return table;
}

static void
require_usable(Relation index)
{
	if (method_of(index) == NULL)
		not_our_index(RelationGetRelid(index));
	if (!index->rd_index->indisvalid && index->rd_rel->relkind == RELKIND_INDEX)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" is not valid", RelationGetRelationName(index)),
				errhint("Wait for its concurrent build to end, or use REINDEX."));
}

/* Acts on an index, or on all partitions of one.  The table is locked first, as everywhere. */
static void
act_on_index(Oid index_oid, LOCKMODE table_lock, IndexAction action)
{
	Relation heap = table_open(table_of(index_oid), table_lock);
	Relation index = index_open(index_oid, AccessShareLock);
	ListCell *cell;

	check_stack_depth();
	require_usable(index);
	if (index->rd_rel->relkind == RELKIND_INDEX)
		action(heap, index);
	else
		foreach(cell, find_inheritance_children(index_oid, NoLock))
			act_on_index(lfirst_oid(cell), table_lock, action);
	index_close(index, AccessShareLock);
	table_close(heap, table_lock);
}

static void
ready_index(Relation heap, Relation index)
{
	IndexHandle *handle = handle_get(index);
	bool was_ready = trust_require_afresh(handle, index) == VERDICT_READY;

	make_ready(handle, index);
	if (!was_ready)
		repair_announce(index);
}

/* Any query could cause the same work, so the right to read the table is enough. */
Datum
pmaccel_ensure_ready(PG_FUNCTION_ARGS)
{
	Oid index = DatumGetObjectId(required_argument(fcinfo, 0, "the index"));
	Oid table = table_of(index);

	shared_require();
	if (!owns_relation(table) && pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
	act_on_index(index, AccessShareLock, ready_index);
	PG_RETURN_VOID();
}

static void
check_index_as_owner(Relation heap, Relation index)
{
	/* Before check_index() takes the maintenance lock, which would keep a worker out. */
	ready_index(heap, index);
	run_as_owner(heap, index, check_index);
}

/* Replay cannot be kept from changing the table, so a standby compares the pool with the log. */
static void
check_on_standby(Relation heap, Relation index)
{
	ready_index(heap, index);
	maintenance_lock(index);
	run_as_owner(heap, index, scrub_whole_pool);
	maintenance_unlock(index);
}

/* It blocks writers, as REINDEX does, and so is for the owner. */
Datum
pmaccel_check(PG_FUNCTION_ARGS)
{
	Oid index = DatumGetObjectId(required_argument(fcinfo, 0, "the index"));

	shared_require();
	if (!owns_relation(table_of(index)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX, get_rel_name(index));
	if (RecoveryInProgress())
		act_on_index(index, AccessShareLock, check_on_standby);
	else
		act_on_index(index, ShareLock, check_index_as_owner);
	PG_RETURN_VOID();
}
