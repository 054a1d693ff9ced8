/*
 * Tells the server's log which of pmaccel's indexes and nodes the suite uses.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/transam.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "usage.h"

static ExecutorStart_hook_type next_start_hook;
static ExecutorEnd_hook_type next_end_hook;

void
usage_note(const char *verb, const char *name, Oid object)
{
	ereport(LOG_SERVER_ONLY, errmsg("judge: %s %u %s", verb, object, name), errhidestmt(true),
			errhidecontext(true));
}

static void
note_scan(Relation index)
{
	if (index->rd_rel->relam >= FirstNormalObjectId)
		usage_note("scanned", get_am_name(index->rd_rel->relam), RelationGetRelid(index));
}

static bool
has_run(const PlanState *node)
{
	return node->instrument != NULL && (node->instrument->running || node->instrument->nloops > 0);
}

static bool
note_nodes(PlanState *node, void *context)
{
	if (has_run(node))
	{
		if (IsA(node, IndexScanState))
			note_scan(((IndexScanState *) node)->iss_RelationDesc);
		else if (IsA(node, IndexOnlyScanState))
			note_scan(((IndexOnlyScanState *) node)->ioss_RelationDesc);
		else if (IsA(node, BitmapIndexScanState))
			note_scan(((BitmapIndexScanState *) node)->biss_RelationDesc);
		else if (IsA(node, CustomScanState))
			usage_note("ran", ((CustomScanState *) node)->methods->CustomName, InvalidOid);
	}
	return planstate_tree_walker(node, note_nodes, context);
}

/* Counting rows tells a node that ran from one that was only planned. */
static void
start_executor(QueryDesc *query, int flags)
{
	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
		query->instrument_options |= INSTRUMENT_ROWS;
	next_start_hook(query, flags);
}

/* A parallel worker's counts reach its leader. */
static void
end_executor(QueryDesc *query)
{
	if (!IsParallelWorker())
		note_nodes(query->planstate, NULL);
	next_end_hook(query);
}

void
usage_init(void)
{
	next_start_hook = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
	next_end_hook = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = end_executor;
}
