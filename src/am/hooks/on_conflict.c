/*
 * An ExecutorStart_hook that opens the indexes of an upsert's table; see on_conflict.h.  The
 * executor opens them at the first row, and only if nobody has done so.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"

#include "am/hooks/on_conflict.h"
#include "am/hooks/partition_scout.h"
#include "am/pools/method.h"
#include "common/compat.h"

static ExecutorStart_hook_type next_hook;

static void
add_equality_operators(Relation index, IndexInfo *info)
{
	FormData_pg_class row = *index->rd_rel;
	RelationData copy = *index;

	if (method_of(index) != NULL)
		row.relam = BTREE_AM_OID;
	copy.rd_rel = &row;
	BuildSpeculativeIndexInfo(&copy, info);
}

static void
open_indexes(ResultRelInfo *table)
{
	ExecOpenIndices(table, false);
	for (int i = 0; i < table->ri_NumIndices; i++)
		if (table->ri_IndexRelationInfo[i]->ii_Unique)
			add_equality_operators(table->ri_IndexRelationDescs[i], table->ri_IndexRelationInfo[i]);
}

static void
prepare_node(PlanState *node)
{
	ModifyTableState *upsert = (ModifyTableState *) node;
	MemoryContext caller;

	if (!IsA(node, ModifyTableState) ||
		((ModifyTable *) node->plan)->onConflictAction == ONCONFLICT_NONE)
		return;
	caller = MemoryContextSwitchTo(node->state->es_query_cxt);
	if (upsert->mt_partition_tuple_routing != NULL)
		partition_scout_attach(upsert);
	else if (upsert->resultRelInfo->ri_IndexRelationDescs == NULL)
		open_indexes(upsert->resultRelInfo);
	MemoryContextSwitchTo(caller);
}

static void
start_executor(QueryDesc *query, int flags)
{
	ListCell *cell;

	(next_hook != NULL ? next_hook : standard_ExecutorStart)(query, flags);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	prepare_node(query->planstate);
	foreach(cell, query->estate->es_auxmodifytables)
		prepare_node(lfirst(cell));
}

void
on_conflict_init(void)
{
	if (UNIQUE_INDEXES_ARE_FIRST_CLASS)
		return;
	next_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
	partition_scout_init();
}
