/*
 * A finished plan lists an index's conditions twice: once to make scan keys of, and once to recheck
 * rows by.  In the first list we replace each row comparison on a b3tree by one operator for each
 * member.  Those are marked, so that ordered/conditions.c can put the row together again.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"

#include "am/methods/b3tree/b3tree_method.h"
#include "am/methods/b3tree/row_members.h"
#include "am/methods/ordered/conditions.h"
#include "common/compat.h"

static planner_hook_type next_planner_hook;
static ExecutorStart_hook_type next_start_hook;
static ExecutorFinish_hook_type next_finish_hook;

/* In place of a first member's location in the query's text: its plan is a copy for one EXPLAIN. */
#define IN_PRIVATE_PLAN (-2)

/* Returns true to end the walk. */
typedef bool (*PlanVisitor)(Plan *plan);

/* An extension such as HypoPG may have made the index up. */
static bool
is_b3tree(Oid index_oid)
{
	Relation index = try_relation_open(index_oid, AccessShareLock);
	bool is_ours = index != NULL && method_of(index) == &b3tree_method;

	if (index != NULL)
		relation_close(index, AccessShareLock);
	return is_ours;
}

static List *
append_members(List *conditions, const RowCompareExpr *row)
{
	for (int i = 0; i < list_length(row->opnos); i++)
	{
		Expr *member = make_opclause(list_nth_oid(row->opnos, i), BOOLOID, false,
									 list_nth(row->largs, i), list_nth(row->rargs, i), InvalidOid,
									 i == 0 ? FIRST_MEMBER_MARK : LATER_MEMBER_MARK);

		set_opfuncid((OpExpr *) member);
		conditions = lappend(conditions, member);
	}
	return conditions;
}

static void
split_rows(Oid index, List **conditions)
{
	List *split = NIL;
	bool has_row = false;
	ListCell *cell;

	foreach(cell, *conditions)
		has_row |= IsA(lfirst(cell), RowCompareExpr);
	if (!has_row || !is_b3tree(index))
		return;
	foreach(cell, *conditions)
	{
		if (IsA(lfirst(cell), RowCompareExpr))
			split = append_members(split, lfirst(cell));
		else
			split = lappend(split, lfirst(cell));
	}
	*conditions = split;
}

static List *
further_children(Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((MergeAppend *) plan)->mergeplans;
		case T_BitmapAnd:
			return ((BitmapAnd *) plan)->bitmapplans;
		case T_BitmapOr:
			return ((BitmapOr *) plan)->bitmapplans;
		case T_SubqueryScan:
			return list_make1(((SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			return ((CustomScan *) plan)->custom_plans;
		default:
			return NIL;
	}
}

static bool
walk_plan(Plan *plan, PlanVisitor visit)
{
	ListCell *cell;

	if (plan == NULL)
		return false;
	check_stack_depth();
	foreach(cell, further_children(plan))
		if (walk_plan(lfirst(cell), visit))
			return true;
	return visit(plan) || walk_plan(plan->lefttree, visit) || walk_plan(plan->righttree, visit);
}

static bool
walk_statement(PlannedStmt *statement, PlanVisitor visit)
{
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (walk_plan(lfirst(cell), visit))
			return true;
	return walk_plan(statement->planTree, visit);
}

static bool
split_rows_of_scan(Plan *plan)
{
	if (IsA(plan, IndexScan))
		split_rows(((IndexScan *) plan)->indexid, &((IndexScan *) plan)->indexqual);
	else if (IsA(plan, IndexOnlyScan))
		split_rows(((IndexOnlyScan *) plan)->indexid, &((IndexOnlyScan *) plan)->indexqual);
	else if (IsA(plan, BitmapIndexScan))
		split_rows(((BitmapIndexScan *) plan)->indexid, &((BitmapIndexScan *) plan)->indexqual);
	return false;
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	PlannedStmt *statement = next_planner_hook(query, text, options, parameters);

	walk_statement(statement, split_rows_of_scan);
	return statement;
}

/*
 * EXPLAIN shows the second list, except for an index-only scan, where the members would read as
 * conditions of their own.  So such a plan is copied, and the copy gets its rows back once the
 * executor has no more use for it.
 */
static OpExpr *
shown_member(Plan *plan)
{
	ListCell *cell;

	foreach(cell, IsA(plan, IndexOnlyScan) ? ((IndexOnlyScan *) plan)->indexqual : NIL)
		if (IsA(lfirst(cell), OpExpr) &&
			lfirst_node(OpExpr, cell)->inputcollid == FIRST_MEMBER_MARK)
			return lfirst(cell);
	return NULL;
}

static bool
shows_members(Plan *plan)
{
	return shown_member(plan) != NULL;
}

static bool
mark_as_private(Plan *plan)
{
	if (shows_members(plan))
		shown_member(plan)->location = IN_PRIVATE_PLAN;
	return false;
}

static bool
show_whole_rows(Plan *plan)
{
	if (shows_members(plan) && shown_member(plan)->location == IN_PRIVATE_PLAN)
		((IndexOnlyScan *) plan)->indexqual = ((IndexOnlyScan *) plan)->recheckqual;
	return false;
}

static void
start_executor(QueryDesc *query, int flags)
{
	bool only_explains = (flags & EXEC_FLAG_EXPLAIN_ONLY) != 0;

	if ((only_explains || query->instrument_options != 0) &&
		walk_statement(query->plannedstmt, shows_members))
	{
		query->plannedstmt = copyObjectImpl(query->plannedstmt);
		walk_statement(query->plannedstmt, mark_as_private);
	}
	next_start_hook(query, flags);
	if (only_explains)
		walk_statement(query->plannedstmt, show_whole_rows);
}

static void
finish_executor(QueryDesc *query)
{
	next_finish_hook(query);
	if (query->instrument_options != 0)
		walk_statement(query->plannedstmt, show_whole_rows);
}

void
b3tree_row_members_init(void)
{
	if (ANY_ORDERED_INDEX_COMPARES_ROWS)
		return;
	next_planner_hook = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_query;
	next_start_hook = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
	next_finish_hook = ExecutorFinish_hook != NULL ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = finish_executor;
}
