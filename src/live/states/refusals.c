/*
 * Names the constructs that keep a query from being a live view.  shape.c and measures.c call it.
 */
#include "postgres.h"

#include "catalog/pg_attribute.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/ruleutils.h"

#include "common/compat.h"
#include "live/states/shape.h"

typedef struct Search
{
	Oid table;
	const char *found;
} Search;

static const char *
refuse_source(const Query *query)
{
	const List *from = query->jointree->fromlist;
	const RangeTblEntry *source;

	if (from == NIL)
		return "a query without FROM";
	if (list_length(from) > 1 || !IsA(linitial(from), RangeTblRef))
		return "a join";
	source = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
	if (source->rtekind == RTE_SUBQUERY)
		return "a subquery";
	if (source->rtekind != RTE_RELATION)
		return "a function in FROM";
	if (source->tablesample != NULL)
		return "TABLESAMPLE";
	if (source->relkind == RELKIND_PARTITIONED_TABLE && !source->inh)
		return "ONLY with a partitioned table";
	return NULL;
}

const char *
refuse_clauses(const Query *query)
{
	const struct
	{
		bool is_used;
		const char *name;
	} clauses[] = {
		{query->cteList != NIL, "WITH"},
		{query->setOperations != NULL, "UNION, INTERSECT or EXCEPT"},
		{query->hasSubLinks, "a subquery"},
		{query->hasWindowFuncs, "a window function"},
		{query->hasTargetSRFs, "a set-returning function"},
		{query->groupingSets != NIL, "GROUPING SETS, ROLLUP or CUBE"},
		{query->distinctClause != NIL, "SELECT DISTINCT"},
		{query->sortClause != NIL, "ORDER BY"},
		{query->limitCount != NULL || query->limitOffset != NULL, "LIMIT or OFFSET"},
		{query->rowMarks != NIL, "FOR UPDATE or FOR SHARE"},
		{!query->hasAggs && query->groupClause == NIL,
		 "a query with neither GROUP BY nor an aggregate"},
	};

	for (size_t i = 0; i < lengthof(clauses); i++)
		if (clauses[i].is_used)
			return clauses[i].name;
	return refuse_source(query);
}

static bool
find_mutable_function(Oid function, void *context)
{
	if (func_volatile(function) == PROVOLATILE_IMMUTABLE)
		return false;
	((Search *) context)->found =
		psprintf("function %s, which is not immutable", format_procedure(function));
	return true;
}

static const char *
refuse_column(const Var *column, Oid table)
{
	char generated;

	if (column->varattno == InvalidAttrNumber)
		return "a whole-row reference";
	if (column->varattno < 0)
		return psprintf("system column \"%s\"", get_attname(table, column->varattno, false));

	/* A row as a trigger gets it lacks the value of such a column. */
	generated = get_attgenerated(table, column->varattno);
	if (generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED)
		return psprintf("virtual generated column \"%s\"",
						get_attname(table, column->varattno, false));
	return NULL;
}

/* ALTER TYPE can change how a composite type hashes and sorts, and no dependency would stop it. */
static bool
has_row_type(Oid type)
{
	Oid base = getBaseType(type);
	Oid part = type_is_multirange(base) ? get_multirange_range(base)
			   : type_is_range(base)    ? get_range_subtype(base)
										: get_element_type(base);

	return type_is_rowtype(base) || get_typtype(base) == TYPTYPE_PSEUDO ||
		   (OidIsValid(part) && has_row_type(part));
}

/* A field that is added or dropped changes the outcome for rows that have been counted. */
static bool
tests_all_fields(const Node *node)
{
	const Node *tested = NULL;

	if (IsA(node, NullTest) && ((const NullTest *) node)->argisrow)
		tested = (const Node *) ((const NullTest *) node)->arg;
	else if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		tested = linitial(((const OpExpr *) node)->args);
	else if (IsA(node, ScalarArrayOpExpr))
		tested = linitial(((const ScalarArrayOpExpr *) node)->args);
	return tested != NULL && !IsA(tested, RowExpr) && has_row_type(exprType(tested));
}

static bool
formats_xml(const Node *node)
{
	return IsA(node, XmlExpr) && (((const XmlExpr *) node)->op == IS_XMLELEMENT ||
								  ((const XmlExpr *) node)->op == IS_XMLFOREST);
}

static bool
find_unfit_for_rows(Node *node, void *context)
{
	Search *search = context;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		search->found = refuse_column((Var *) node, search->table);
	else if (IsA(node, SQLValueFunction))
		search->found =
			psprintf("%s, which is not immutable", deparse_expression(node, NIL, false, false));
	else if (formats_xml(node))
		search->found = "xmlelement or xmlforest, which depend on settings such as TimeZone";
	else if (tests_all_fields(node))
		search->found = "an operator or IS NULL on a whole composite value";
	return search->found != NULL || check_functions_in_node(node, find_mutable_function, context) ||
		   expression_tree_walker(node, find_unfit_for_rows, context);
}

const char *
refuse_row_expression(Node *expression, Oid table)
{
	Search search = {.table = table};

	if (find_unfit_for_rows(expression, &search))
		return search.found;
	return contain_mutable_functions(expression) ? "an expression that is not immutable" : NULL;
}

static bool
find_volatile_function(Oid function, void *context)
{
	if (func_volatile(function) != PROVOLATILE_VOLATILE)
		return false;
	((Search *) context)->found = psprintf("volatile function %s", format_procedure(function));
	return true;
}

static bool
find_volatile(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, find_volatile_function, context) ||
							expression_tree_walker(node, find_volatile, context));
}

/* A read evaluates these, so they may be stable. */
const char *
refuse_group_expression(Node *expression)
{
	Search search = {0};

	find_volatile(expression, &search);
	return search.found;
}

const char *
refuse_type(Oid type)
{
	if (!has_row_type(type))
		return NULL;
	return psprintf("a key, minimum or maximum of type %s", format_type_be(type));
}
