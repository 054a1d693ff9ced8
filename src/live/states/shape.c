/*
 * Takes a query apart into a Shape.  The registry calls this for a view that exists, and
 * pmaccel_create_live_view() for one that is to be.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "live/states/shape.h"

typedef struct Analysis
{
	Shape *shape;
	List *aggrefs;
	const char *refusal;
} Analysis;

List *
shape_row_expressions(const Shape *shape)
{
	List *all = list_make1(shape->where);

	for (int i = 0; i < shape->key_count; i++)
		all = lappend(all, shape->keys[i].expression);
	for (int i = 0; i < shape->measure_count; i++)
		all = lappend(lappend(all, shape->measures[i].filter), shape->measures[i].argument);
	return all;
}

List *
shape_group_expressions(const Shape *shape)
{
	List *all = NIL;

	for (int i = 0; i < shape->key_count; i++)
		all = lappend(all, shape->keys[i].expression);
	for (int i = 0; i < shape->output_count; i++)
		all = lappend(all, shape->outputs[i].aggref);
	return all;
}

static Node *
group_column(int position, const Node *expression)
{
	return (Node *) makeVar(SHAPE_VARNO, (AttrNumber) (position + 1), exprType(expression),
							exprTypmod(expression), exprCollation(expression), 0);
}

static int
position_of_aggregate(Analysis *analysis, Node *aggref)
{
	ListCell *cell;

	foreach(cell, analysis->aggrefs)
		if (equal(lfirst(cell), aggref))
			return foreach_current_index(cell);
	analysis->aggrefs = lappend(analysis->aggrefs, aggref);
	return list_length(analysis->aggrefs) - 1;
}

/* Replaces each key and aggregate by a column of the groups. */
static Node *
refer_to_groups(Node *node, void *context)
{
	Analysis *analysis = context;
	const Shape *shape = analysis->shape;

	if (node == NULL || IsA(node, Const))
		return node;
	for (int i = 0; i < shape->key_count; i++)
		if (equal(node, shape->keys[i].expression))
			return group_column(i, node);
	if (IsA(node, Aggref))
		return group_column(shape->key_count + position_of_aggregate(analysis, node), node);
	if (IsA(node, GroupingFunc))
		analysis->refusal = "GROUPING()";
	else if (IsA(node, Var))
		analysis->refusal = "a column that is neither in GROUP BY nor in an aggregate";
	return expression_tree_mutator(node, refer_to_groups, context);
}

static const char *
find_keys(Shape *shape, Query *query)
{
	ListCell *cell;

	shape->keys = palloc0(sizeof(GroupKey) * list_length(query->groupClause));
	foreach(cell, query->groupClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *expression = get_sortgroupclause_expr(clause, query->targetList);
		const char *refusal = refuse_type(exprType(expression));

		if (refusal == NULL)
			refusal = group_key_init(&shape->keys[shape->key_count++], expression, clause);
		if (refusal != NULL)
			return refusal;
	}
	return NULL;
}

static const char *
find_outputs(Shape *shape, const Query *query)
{
	Analysis analysis = {.shape = shape};
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *target = (TargetEntry *) refer_to_groups(lfirst(cell), &analysis);

		target->ressortgroupref = 0;
		if (!target->resjunk)
			shape->targets = lappend(shape->targets, target);
	}
	shape->having = refer_to_groups(query->havingQual, &analysis);
	shape->outputs = palloc0(sizeof(Output) * list_length(analysis.aggrefs));
	shape->measures = palloc0(sizeof(Measure) * 2 * list_length(analysis.aggrefs));
	foreach(cell, analysis.aggrefs)
		if (analysis.refusal == NULL)
			analysis.refusal =
				output_init(&shape->outputs[shape->output_count++], lfirst(cell), shape);
	return analysis.refusal;
}

static bool
note_function(Oid function, void *context)
{
	Shape *shape = context;

	if (function >= FirstNormalObjectId)
	{
		shape->user_functions = list_append_unique_oid(shape->user_functions, function);
		shape->may_read_settings = true;
	}
	if (function == F_QUOTE_IDENT || get_func_rettype(function) == CSTRINGOID)
		shape->may_read_settings = true;
	return false;
}

/* Others may call anything, as a domain's constraints do, or turn a float into text. */
static bool
calls_only_what_it_names(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_Var:
		case T_Const:
		case T_FuncExpr:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_NullTest:
		case T_RelabelType:
		case T_CaseExpr:
		case T_CoalesceExpr:
			return true;
		default:
			return false;
	}
}

static bool
note_inputs(Node *node, void *context)
{
	Shape *shape = context;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		shape->columns = list_append_unique_int(shape->columns, ((Var *) node)->varattno);
	if (!calls_only_what_it_names(node))
		shape->may_read_settings = true;
	check_functions_in_node(node, note_function, context);
	return expression_tree_walker(node, note_inputs, context);
}

bool
expression_may_fail(const Expr *expression)
{
	while (expression != NULL && IsA(expression, RelabelType))
		expression = ((const RelabelType *) expression)->arg;
	return expression != NULL && !IsA(expression, Var);
}

/* A copy whose table is at SHAPE_VARNO, and whose Vars all refer to that table. */
static Query *
normalize(Shape *shape)
{
	Query *query = copyObject(shape->query);
	int position = linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex;
	const RangeTblEntry *table = list_nth_node(RangeTblEntry, query->rtable, position - 1);

	shape->table = table->relid;
	shape->reads_children = table->inh;
	expand_group_columns(query);
	ChangeVarNodes((Node *) query->targetList, position, SHAPE_VARNO, 0);
	ChangeVarNodes(query->havingQual, position, SHAPE_VARNO, 0);
	ChangeVarNodes(query->jointree->quals, position, SHAPE_VARNO, 0);
	return query;
}

static const char *
analyze(Shape *shape)
{
	Query *query = normalize(shape);
	const char *refusal;
	Node *per_row;
	ListCell *cell;

	shape->where = (Expr *) query->jointree->quals;
	if ((refusal = find_keys(shape, query)) != NULL ||
		(refusal = find_outputs(shape, query)) != NULL)
		return refusal;
	per_row = (Node *) shape_row_expressions(shape);
	note_inputs(per_row, shape);
	foreach(cell, (List *) per_row)
		shape->may_fail |= expression_may_fail(lfirst(cell));
	if ((refusal = refuse_row_expression(per_row, shape->table)) != NULL)
		return refusal;
	return refuse_group_expression((Node *) list_make2(shape->targets, shape->having));
}

Shape *
shape_create(Query *query, const char **refusal)
{
	Shape *shape = palloc0(sizeof(Shape));

	shape->memory = CurrentMemoryContext;
	shape->query = query;
	*refusal = refuse_clauses(query);
	if (*refusal == NULL)
		*refusal = analyze(shape);
	return *refusal == NULL ? shape : NULL;
}
