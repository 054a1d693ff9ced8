/*
 * Looks at the plan above a join and below it, to see how far it may read ahead; see read_ahead.h.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "am/join/join.h"
#include "am/join/read_ahead.h"
#include "common/compat.h"

/* A join that may be left early reads at most this share more rows than it has used. */
#define LITTLE_SHARE 8

/* The innermost call of ExecutorRun(). */
typedef struct Run
{
	const QueryDesc *query;
	bool wants_all_rows;
} Run;

static Run running;
static ExecutorRun_hook_type next_run_hook;

static void
run_executor(EXECUTOR_RUN_PARAMETERS)
{
	Run outer = running;

	running = (Run){query, count == 0};
	PG_TRY();
	{
		(next_run_hook != NULL ? next_run_hook : standard_ExecutorRun)(EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
}

void
read_ahead_init(void)
{
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
}

/* Does the node read all its input before it returns a row? */
static bool
is_blocking(const Plan *plan)
{
	return IsA(plan, Sort) || IsA(plan, Hash) ||
		   (IsA(plan, Agg) && (((const Agg *) plan)->aggstrategy == AGG_PLAIN ||
							   ((const Agg *) plan)->aggstrategy == AGG_HASHED));
}

/* Will a node read a child to its end?  Parallel workers run ahead of any LIMIT by themselves. */
static bool
reads_whole_child(const PlanState *node, bool is_read_whole, const PlanState *child)
{
	const Plan *plan = node->plan;

	if (list_member_ptr(node->state->es_subplanstates, child))
		return false;
	if (is_blocking(plan) || IsA(plan, ModifyTable) || IsA(plan, Gather) || IsA(plan, GatherMerge))
		return true;
	if (IsA(plan, NestLoop) && child == innerPlanState(node))
		return is_read_whole && !((const JoinState *) node)->single_match &&
			   ((const JoinState *) node)->jointype != JOIN_ANTI;
	if (IsA(plan, WindowAgg))
		return is_read_whole && ((const WindowAgg *) plan)->runCondition == NIL;
	return is_read_whole && !IsA(plan, Limit) && !IsA(plan, MergeJoin);
}

typedef struct Descent
{
	const PlanState *sought;
	const PlanState *parent;
	bool parent_is_read_whole;
} Descent;

static bool
finds_node_read_whole(PlanState *node, void *context)
{
	const Descent *above = context;
	Descent here = {above->sought, node, above->parent_is_read_whole};

	if (above->parent != NULL)
		here.parent_is_read_whole =
			reads_whole_child(above->parent, above->parent_is_read_whole, node);
	if (node == above->sought)
		return here.parent_is_read_whole;
	return planstate_tree_walker(node, finds_node_read_whole, &here);
}

static bool
is_read_whole(const PlanState *node)
{
	Descent top = {node, NULL, running.wants_all_rows};

	return running.query != NULL && running.query->estate == node->state &&
		   finds_node_read_whole(running.query->planstate, &top);
}

/* A leakproof function raises no error that depends on its arguments. */
static bool
function_may_fail(Oid function, void *context)
{
	return !get_func_leakproof(function) || func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool
expression_may_fail(Node *node, void *executor)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Param: /* its first use may run a subquery */
			return ((Param *) node)->paramkind == PARAM_EXEC &&
				   ((EState *) executor)->es_param_exec_vals[((Param *) node)->paramid].execPlan !=
					   NULL;
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_ScalarArrayOpExpr:
			if (check_functions_in_node(node, function_may_fail, NULL))
				return true;
			break;
		case T_List:
		case T_TargetEntry:
		case T_Var:
		case T_Const:
		case T_RelabelType:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_CoalesceExpr:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, expression_may_fail, executor);
}

/* Gives what a node evaluates beside its targets and filter.  False for a kind that we do not know.
 */
static bool
own_expressions(const Plan *plan, List **expressions)
{
	*expressions = NIL;
	if (IsA(plan, IndexScan))
		*expressions = list_make2(((const IndexScan *) plan)->indexqualorig,
								  ((const IndexScan *) plan)->indexorderbyorig);
	else if (IsA(plan, IndexOnlyScan))
		*expressions = list_make2(((const IndexOnlyScan *) plan)->indexqual,
								  ((const IndexOnlyScan *) plan)->indexorderby);
	else if (IsA(plan, BitmapHeapScan))
		*expressions = ((const BitmapHeapScan *) plan)->bitmapqualorig;
	else if (IsA(plan, ValuesScan))
		*expressions = ((const ValuesScan *) plan)->values_lists;
	else if (IsA(plan, NestLoop))
		*expressions = ((const Join *) plan)->joinqual;
	else if (IsA(plan, HashJoin))
		*expressions =
			list_make2(((const Join *) plan)->joinqual, ((const HashJoin *) plan)->hashclauses);
	else if (IsA(plan, CustomScan))
		return ((const CustomScan *) plan)->methods == &batch_join_scan_methods;
	else
		return IsA(plan, SeqScan) || IsA(plan, BitmapIndexScan) || IsA(plan, BitmapAnd) ||
			   IsA(plan, BitmapOr) || IsA(plan, Append) || IsA(plan, SubqueryScan) ||
			   IsA(plan, Material) || IsA(plan, Gather) || IsA(plan, GatherMerge);
	return true;
}

/*
 * Could the node's further rows raise an error, or have any other effect?  A blocking node or a
 * function that has returned a row has done its work.  But below an Append or on the inner side of
 * a loop, a node may yet start or start over.
 */
static bool
plan_may_fail(PlanState *node, void *has_started)
{
	const Plan *plan = node->plan;
	bool has_done_its_work =
		*(bool *) has_started && (is_blocking(plan) || IsA(plan, FunctionScan));
	bool children_have_started = *(bool *) has_started && !IsA(plan, Append);
	bool inner_has_started = false;
	List *expressions = NIL;

	if ((!has_done_its_work && !own_expressions(plan, &expressions)) ||
		expression_may_fail((Node *) list_make3(plan->targetlist, plan->qual, expressions),
							node->state))
		return true;
	if (IsA(plan, NestLoop))
		return plan_may_fail(outerPlanState(node), has_started) ||
			   plan_may_fail(innerPlanState(node), &inner_has_started);
	return !has_done_its_work && planstate_tree_walker(node, plan_may_fail, &children_have_started);
}

/* Of the inner scan we evaluate only the index's conditions ahead. */
static bool
reading_ahead_may_fail(PlanState *loop)
{
	bool has_started = true;
	List *conditions;

	return !own_expressions(innerPlan(loop->plan), &conditions) ||
		   expression_may_fail((Node *) conditions, loop->state) ||
		   plan_may_fail(outerPlanState(loop), &has_started);
}

uint32
read_ahead_limit(ReadAhead *ahead, PlanState *node)
{
	if (ahead->freedom == FREEDOM_UNKNOWN)
		ahead->freedom = is_read_whole(node) ? FREEDOM_FULL : FREEDOM_UNTESTED;
	if (ahead->freedom == FREEDOM_FULL)
		return MOST_BATCH_ROWS;
	if (ahead->rows_read < ROWS_BEFORE_READING_AHEAD)
		return 1;
	if (ahead->freedom == FREEDOM_UNTESTED)
		ahead->freedom =
			reading_ahead_may_fail(outerPlanState(node)) ? FREEDOM_NONE : FREEDOM_LITTLE;
	return ahead->freedom == FREEDOM_NONE
			   ? 1
			   : (uint32) Min(ahead->rows_read / LITTLE_SHARE, MOST_BATCH_ROWS);
}
