/*
 * Explains why INSERT ... ON CONFLICT cannot run.
 */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"

#include "am/hooks/on_conflict.h"
#include "am/pools/method.h"
#include "common/compat.h"

static ExecutorStart_hook_type next_hook;

static void
refuse_if_unique(Relation table, Relation index)
{
	if (!index->rd_index->indisunique || method_of(index) == NULL)
		return;
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("ON CONFLICT cannot be used on table \"%s\", which has unique %s index \"%s\"",
				   RelationGetRelationName(table), method_of(index)->name,
				   RelationGetRelationName(index)),
			errdetail("Before version 18, PostgreSQL expects every unique index to be a btree."),
			errhint("Use btree for that index."));
}

static void
check_node(const PlanState *node)
{
	Relation table;
	ListCell *cell;

	if (!IsA(node, ModifyTableState) ||
		((ModifyTable *) node->plan)->onConflictAction == ONCONFLICT_NONE)
		return;
	table = ((const ModifyTableState *) node)->resultRelInfo->ri_RelationDesc;
	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		refuse_if_unique(table, index);
		index_close(index, RowExclusiveLock);
	}
}

static void
start_executor(QueryDesc *query, int flags)
{
	ListCell *cell;

	(next_hook != NULL ? next_hook : standard_ExecutorStart)(query, flags);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	check_node(query->planstate);
	foreach(cell, query->estate->es_auxmodifytables)
		check_node(lfirst(cell));
}

void
on_conflict_init(void)
{
	if (UNIQUE_INDEXES_ARE_FIRST_CLASS)
		return;
	next_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
