/*
 * Looks at the plan above a join and below it, to see how far it may read ahead; see read_ahead.h.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "agg/records/stage.h"
#include "am/join/join.h"
#include "am/join/read_ahead.h"
#include "common/compat.h"

/* A join that may be left early reads at most this share more rows than it has used. */
#define LITTLE_SHARE 8
#define LEAST_ROWS_BEFORE_READING_AHEAD 128

/* The least that it takes to join an outer row by itself, in the planner's units. */
#define LONE_ROW_COST (40 * DEFAULT_CPU_OPERATOR_COST)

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

/* If the node is read to its end, so is the child.  For a hash join, see has_hash_tables(). */
static bool
passes_demand_on(const PlanState *node, const PlanState *child)
{
	const Plan *plan = node->plan;

	switch (nodeTag(plan))
	{
		case T_NestLoop:
			return child == outerPlanState(node) || !(((const JoinState *) node)->single_match ||
													  ((const Join *) plan)->jointype == JOIN_ANTI);
		case T_WindowAgg:
			return ((const WindowAgg *) plan)->runCondition == NIL;
		case T_CustomScan:
			return ((const CustomScan *) plan)->methods == &batch_join_scan_methods ||
				   ((const CustomScan *) plan)->methods == &cbt_scan_methods;
		case T_SetOp: /* since version 18, a sorted one stops at the end of its first input */
			return child == outerPlanState(node) ||
				   ((const SetOp *) plan)->strategy == SETOP_HASHED;
		default:
			return IsA(plan, HashJoin) || IsA(plan, Agg) || IsA(plan, Group) || IsA(plan, Unique) ||
				   IsA(plan, IncrementalSort) || IsA(plan, Result) || IsA(plan, ProjectSet) ||
				   IsA(plan, SubqueryScan) || IsA(plan, Append) || IsA(plan, MergeAppend) ||
				   IsA(plan, RecursiveUnion) || IsA(plan, Material) || IsA(plan, Memoize) ||
				   IsA(plan, LockRows) || IsA(plan, Gather) || IsA(plan, GatherMerge);
	}
}

/* Given a list of one node, appends its ancestors up to "top", the nearest first. */
static bool
add_ancestors(PlanState *top, void *context)
{
	List **line = context;

	if (top == linitial(*line))
		return true;
	if (!planstate_tree_walker(top, add_ancestors, line))
		return false;
	*line = lappend(*line, top);
	return true;
}

static Demand
find_demand(ReadAhead *ahead, PlanState *node)
{
	List *line = list_make1(node);

	if (running.query == NULL || running.query->estate != node->state ||
		!add_ancestors(running.query->planstate, &line))
		return DEMAND_PART;
	for (int i = 1; i < list_length(line); i++)
	{
		PlanState *parent = list_nth(line, i);
		const PlanState *child = list_nth(line, i - 1);

		if (list_member_ptr(node->state->es_subplanstates, child))
			return DEMAND_PART;
		if (is_blocking(parent->plan) || IsA(parent, ModifyTableState))
			return DEMAND_ALL;
		if (!passes_demand_on(parent, child))
			return DEMAND_PART;
		if (IsA(parent, HashJoinState))
			ahead->hash_joins = lappend(ahead->hash_joins, parent);
	}
	if (!running.wants_all_rows)
		return DEMAND_PART;
	return running.query->dest->mydest != DestTupleQueue || ahead->leader_reads_all
			   ? DEMAND_ALL
			   : DEMAND_SURPLUS;
}

/* A hash join may take one outer row before it builds its table, and no more if that is empty. */
static bool
has_hash_tables(const List *hash_joins)
{
	const ListCell *cell;

	foreach(cell, hash_joins)
		if (lfirst_node(HashJoinState, cell)->hj_HashTable == NULL)
			return false;
	return true;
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

/*
 * The search for one more outer row may go through all the rest of the outer side, if a filter
 * rejects that.  So we wait until the join has done about as much work as such a search would be.
 */
double
rows_before_reading_ahead(Cost outer_run_cost)
{
	return Max(LEAST_ROWS_BEFORE_READING_AHEAD, outer_run_cost / LONE_ROW_COST);
}

/* A subquery that has given its value may have to run again. */
void
read_ahead_restart(ReadAhead *ahead)
{
	ahead->rows_read = 0;
	if (ahead->risk == RISK_NONE)
		ahead->risk = RISK_UNKNOWN;
}

static pg_noinline void
learn_demand(ReadAhead *ahead, PlanState *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);

	ahead->demand = find_demand(ahead, node);
	MemoryContextSwitchTo(caller);
}

bool
read_ahead_reads_all(ReadAhead *ahead, PlanState *node)
{
	if (ahead->demand == DEMAND_UNKNOWN)
		learn_demand(ahead, node);
	return ahead->demand == DEMAND_ALL;
}

/* It runs again after each rescan, so its lists must not last. */
static pg_noinline void
learn_risk(ReadAhead *ahead, PlanState *loop)
{
	MemoryContext caller = MemoryContextSwitchTo(loop->ps_ExprContext->ecxt_per_tuple_memory);

	ahead->risk = reading_ahead_may_fail(loop) ? RISK_OF_FAILING : RISK_NONE;
	MemoryContextSwitchTo(caller);
	ResetExprContext(loop->ps_ExprContext);
}

uint32
read_ahead_limit(ReadAhead *ahead, PlanState *node)
{
	PlanState *loop = outerPlanState(node);
	const Plan *outer = outerPlan(loop->plan);
	Demand demand;

	if (ahead->demand == DEMAND_UNKNOWN)
		learn_demand(ahead, node);
	demand = has_hash_tables(ahead->hash_joins) ? ahead->demand : DEMAND_PART;
	if (demand == DEMAND_ALL)
		return MOST_BATCH_ROWS;
	if ((double) ahead->rows_read <
		rows_before_reading_ahead(outer->total_cost - outer->startup_cost))
		return 1;
	if (demand == DEMAND_PART && ahead->risk == RISK_UNKNOWN)
		learn_risk(ahead, loop);
	if (demand == DEMAND_PART && ahead->risk == RISK_OF_FAILING)
		return 1;
	return (uint32) Min(ahead->rows_read / LITTLE_SHARE, MOST_BATCH_ROWS);
}
