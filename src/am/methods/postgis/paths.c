/*
 * Index paths for PostGIS's functions.  See paths.h.
 *
 * The planner asks a function's support function for an index condition, and PostGIS's answers only
 * for GiST, SP-GiST and BRIN.  So this hook wraps each call f(a, b, ...) that suits an index in
 * pmaccel_postgis_call(a, b, f(a, b, ...)), whose support function is ours.  It has the planner
 * make the table's index paths again, and then takes the wrappers off.
 *
 * A path refers to the RestrictInfo and not to its expression, so no wrapper reaches a plan. Joins,
 * OR, partial indexes, row security and row estimates all work as they do for GiST, because the
 * planner's own code sees to them.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"

#include "am/methods/fbrtree/callbacks.h"
#include "am/methods/postgis/calls.h"
#include "am/methods/postgis/paths.h"

PG_FUNCTION_INFO_V1(pmaccel_postgis_support);

static set_rel_pathlist_hook_type next_hook;

/* The operator class's pmaccel_postgis_call(), or InvalidOid if the index is of another kind. */
static Oid
wrapper_of(const IndexOptInfo *index)
{
	if ((amcostestimate_function) index->amcostestimate != fbrtree_cost ||
		index->opcintype[0] < FirstNormalObjectId)
		return InvalidOid;
	return get_opfamily_proc(index->opfamily[0], index->opcintype[0], index->opcintype[0],
							 FBR_PLANNER_PROC);
}

typedef struct Wrapping
{
	PlannerInfo *root;
	IndexOptInfo *index;
	Oid wrapper;
	List *wrapped; /* RestrictInfos */
} Wrapping;

static void
wrap_call(Wrapping *wrapping, RestrictInfo *condition)
{
	FuncExpr *call = (FuncExpr *) condition->clause;
	QualCost cost;

	/* The RestrictInfo remembers its cost, which must not count the wrapper's arguments. */
	cost_qual_eval_node(&cost, (Node *) condition, wrapping->root);
	condition->clause = (Expr *) makeFuncExpr(
		wrapping->wrapper, BOOLOID, list_make3(linitial(call->args), lsecond(call->args), call),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	wrapping->wrapped = lappend(wrapping->wrapped, condition);
}

/* Each member of the list is a RestrictInfo, or within an OR perhaps an AND of them. */
static void
wrap_calls(Wrapping *wrapping, List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		RestrictInfo *condition = lfirst(cell);

		if (is_andclause(condition))
			wrap_calls(wrapping, ((BoolExpr *) condition)->args);
		else if (condition->orclause != NULL)
			wrap_calls(wrapping, ((BoolExpr *) condition->orclause)->args);
		else if (is_funcclause(condition->clause) &&
				 call_suits_index((FuncExpr *) condition->clause, wrapping->index))
			wrap_call(wrapping, condition);
	}
}

static void
add_paths(PlannerInfo *root, RelOptInfo *table, Index number, RangeTblEntry *entry)
{
	Wrapping wrapping = {.root = root};
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, table, number, entry);
	if (entry->inh || entry->tablesample != NULL)
		return;
	foreach(cell, table->indexlist)
	{
		wrapping.index = lfirst(cell);
		wrapping.wrapper = wrapper_of(wrapping.index);
		if (!OidIsValid(wrapping.wrapper) || IS_DUMMY_REL(table))
			continue;
		wrap_calls(&wrapping, table->baserestrictinfo);
		wrap_calls(&wrapping, table->joininfo);
	}
	if (wrapping.wrapped == NIL)
		return;
	create_index_paths(root, table);
	foreach(cell, wrapping.wrapped)
	{
		RestrictInfo *condition = lfirst(cell);

		condition->clause = lthird(((FuncExpr *) condition->clause)->args);
	}
}

/* NULL if a user has called the wrapper, with other arguments than wrap_call() gives it. */
static FuncExpr *
wrapped_call(List *arguments)
{
	FuncExpr *call = lthird(arguments);

	return is_funcclause(call) && list_length(call->args) >= 2 &&
				   linitial(call->args) == linitial(arguments) &&
				   lsecond(call->args) == lsecond(arguments)
			   ? call
			   : NULL;
}

/* The table's other indexes still get their conditions from PostGIS. */
static List *
index_conditions(SupportRequestIndexCondition *request)
{
	FuncExpr *call = wrapped_call(((FuncExpr *) request->node)->args);
	Expr *condition;

	if (call == NULL || request->indexarg > 1)
		return NIL;
	if (!OidIsValid(wrapper_of(request->index)))
	{
		request->funcid = call->funcid;
		request->node = (Node *) call;
		return (List *) DatumGetPointer(
			OidFunctionCall1(get_func_support(call->funcid), PointerGetDatum(request)));
	}
	condition = derive_condition(request->root, call, request->indexarg, request->index);
	request->lossy = true;
	return condition != NULL ? list_make1(condition) : NIL;
}

static SupportRequestSelectivity *
estimate(SupportRequestSelectivity *request)
{
	FuncExpr *call = wrapped_call(request->args);

	if (call == NULL)
		return NULL;
	request->selectivity = function_selectivity(
		request->root, call->funcid, call->args, call->inputcollid, request->is_join,
		request->varRelid, request->jointype, request->sjinfo);
	return request;
}

Datum
pmaccel_postgis_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestIndexCondition))
		PG_RETURN_POINTER(index_conditions((SupportRequestIndexCondition *) request));
	if (IsA(request, SupportRequestSelectivity))
		PG_RETURN_POINTER(estimate((SupportRequestSelectivity *) request));
	PG_RETURN_POINTER(NULL);
}

void
postgis_paths_init(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_paths;
}
