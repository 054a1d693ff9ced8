/*
 * Builds, plans and runs queries on a live view's table.  They are made as trees, so no name or
 * value is ever turned into SQL text.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "live/parts/table_query.h"

#define QUERY_TEXT "<live view>"

static void
add_target(Query *query, Expr *expression)
{
	AttrNumber position = (AttrNumber) (list_length(query->targetList) + 1);

	query->targetList =
		lappend(query->targetList, makeTargetEntry(copyObject(expression), position, NULL, false));
}

static void
select_groups(Query *query, const Shape *shape, const bool *needs_output)
{
	List *expressions = shape_group_expressions(shape);
	ListCell *cell;

	foreach(cell, expressions)
	{
		Node *column = lfirst(cell);
		int output = foreach_current_index(cell) - shape->key_count;

		if (output >= 0 && !needs_output[output])
			column =
				(Node *) makeNullConst(exprType(column), exprTypmod(column), exprCollation(column));
		add_target(query, (Expr *) column);
	}
	for (int i = 0; i < shape->key_count; i++)
	{
		SortGroupClause *clause = copyObject(shape->keys[i].clause);

		clause->tleSortGroupRef = i + 1;
		list_nth_node(TargetEntry, query->targetList, i)->ressortgroupref = i + 1;
		query->groupClause = lappend(query->groupClause, clause);
	}
	query->hasAggs = shape->output_count > 0;
}

static Expr *
table_column(Oid table, AttrNumber column)
{
	Oid type;
	int32 modifier;
	Oid collation;

	get_atttypetypmodcoll(table, column, &type, &modifier, &collation);
	return (Expr *) makeVar(SHAPE_VARNO, column, type, modifier, collation, 0);
}

static void
select_columns(Query *query, const Shape *shape)
{
	for (int column = 1, left = list_length(shape->columns); left > 0; column++)
	{
		bool is_read = list_member_int(shape->columns, column);

		add_target(query, is_read ? table_column(shape->table, (AttrNumber) column)
								  : (Expr *) makeNullConst(INT4OID, -1, InvalidOid));
		left -= is_read;
	}
}

/* The query skips the rewriter, so no policy of row security applies to it. */
static Query *
select_from_table(const Shape *shape, List *conditions)
{
	Relation table = table_open(shape->table, AccessShareLock);
	ParseState *parser = make_parsestate(NULL);
	Query *query = makeNode(Query);
	RangeTblRef *source = makeNode(RangeTblRef);

	source->rtindex = addRangeTableEntryForRelation(parser, table, AccessShareLock, NULL,
													shape->reads_children, true)
						  ->p_rtindex;
	table_close(table, NoLock);
	conditions = copyObject(conditions);
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(
		list_make1(source), conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL);
	take_unchecked_range_table(query, parser);
	return query;
}

/* Without "needs_output", it selects rows and not groups. */
static void
run_query(LiveView *view, List *conditions, const bool *needs_output, Snapshot snapshot,
		  DestReceiver *out)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "live view query", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Query *query = select_from_table(view->shape, conditions);
	QueryDesc *run;
	Identity identity;

	if (needs_output != NULL)
		select_groups(query, view->shape, needs_output);
	else
		select_columns(query, view->shape);
	live_view_enter(view, true, &identity);
	PushActiveSnapshot(snapshot);
	run = CreateQueryDesc(pg_plan_query(query, QUERY_TEXT, CURSOR_OPT_PARALLEL_OK, NULL),
						  QUERY_TEXT, GetActiveSnapshot(), InvalidSnapshot, out, NULL, NULL, 0);
	ExecutorStart(run, 0);
	run_to_end(run);
	ExecutorFinish(run);
	ExecutorEnd(run);
	FreeQueryDesc(run);
	PopActiveSnapshot();
	owner_leave(&identity);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

void
query_groups(LiveView *view, List *conditions, const bool *needs_output, Snapshot snapshot,
			 DestReceiver *out)
{
	if (view->shape->where != NULL)
		conditions = lcons(view->shape->where, list_copy(conditions));
	run_query(view, conditions, needs_output, snapshot, out);
}

void
query_rows(LiveView *view, List *conditions, Snapshot snapshot, DestReceiver *out)
{
	run_query(view, conditions, NULL, snapshot, out);
}
