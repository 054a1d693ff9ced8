/*
 * pgvector casts vector to real[] implicitly, and arrays to vector only on assignment.  So for
 * "embedding <=> ARRAY[1, 2]" the parser finds our operator on real[], where it would otherwise
 * find none.  No index on the column serves that operator, so a mistake that PostgreSQL reports
 * without pmaccel would become a sequential scan.  The hooks here raise the parser's error again.
 *
 * The check runs after parse analysis, and not in the planner, for two reasons.  The operands'
 * original types are still known, and a view or function that was stored earlier keeps working.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "am/methods/sstree/implicit_cast.h"
#include "am/methods/vectors/vector.h"

static post_parse_analyze_hook_type next_parse_hook;
static object_access_hook_type next_access_hook;

static bool
is_cast_from_pgvector(const Node *operand)
{
	const FuncExpr *cast = (const FuncExpr *) operand;
	VectorType source;

	return IsA(operand, FuncExpr) && cast->funcresulttype == FLOAT4ARRAYOID &&
		   cast->funcformat == COERCE_IMPLICIT_CAST &&
		   vector_type_find(getBaseType(exprType(linitial(cast->args))), &source) &&
		   source.shape.rough_distance != NULL;
}

static bool
is_array_distance(const OpExpr *call)
{
	VectorType array;
	FmgrInfo function;

	vector_type_find(FLOAT4ARRAYOID, &array);
	fmgr_info(get_opcode(call->opno), &function);
	for (int metric = 0; metric < METRICS; metric++)
		if (function.fn_addr == array.distance_operators[metric])
			return true;
	return false;
}

/* A vector may still be the query for a column of real[], since that column's index serves it. */
static bool
captures_vector(const OpExpr *call)
{
	if (list_length(call->args) != 2)
		return false;
	for (int side = 0; side < 2; side++)
	{
		Node *operand = list_nth(call->args, side);

		if (is_cast_from_pgvector(operand) &&
			(contain_var_clause(operand) || !contain_var_clause(list_nth(call->args, 1 - side))))
			return is_array_distance(call);
	}
	return false;
}

static char *
written_type(Node *operand)
{
	return format_type_be(exprType(strip_implicit_coercions(operand)));
}

/* A tree walker.  "parser" gives the error its position, and may be NULL. */
static bool
refuse_captures(Node *node, void *parser)
{
	const OpExpr *call = (const OpExpr *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, refuse_captures, parser, QTW_IGNORE_JOINALIASES);
	if (IsA(node, OpExpr) && captures_vector(call))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("operator does not exist: %s %s %s", written_type(linitial(call->args)),
				   get_opname(call->opno), written_type(lsecond(call->args))),
			errhint("Give both operands the type of the indexed column, with an explicit cast."),
			parser_errposition(parser, call->location));
	return expression_tree_walker(node, refuse_captures, parser);
}

/* EXPLAIN, DECLARE CURSOR and CREATE TABLE AS hold a query that is already analyzed. */
static void
check_statement(ParseState *parser, Query *query, JumbleState *jumble)
{
	if (next_parse_hook != NULL)
		next_parse_hook(parser, query, jumble);
	if (query->commandType == CMD_UTILITY)
		query = UtilityContainsQuery(query->utilityStmt);
	refuse_captures((Node *) query, parser);
}

/*
 * PostgreSQL analyzes a BEGIN ATOMIC or RETURN body without calling post_parse_analyze_hook.  The
 * function's row is from the current command, so only SnapshotSelf sees it.
 */
static void
check_function_body(Oid function)
{
	Relation catalog = table_open(ProcedureRelationId, AccessShareLock);
	bool isnull = true;
	SysScanDesc scan;
	ScanKeyData key;
	HeapTuple row;
	Datum body = 0;

	ScanKeyInit(&key, Anum_pg_proc_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(function));
	scan = systable_beginscan(catalog, ProcedureOidIndexId, true, SnapshotSelf, 1, &key);
	row = systable_getnext(scan);
	if (row != NULL)
		body = heap_getattr(row, Anum_pg_proc_prosqlbody, RelationGetDescr(catalog), &isnull);
	if (!isnull)
		refuse_captures(stringToNode(TextDatumGetCString(body)), NULL);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
check_new_object(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, catalog, object, column, argument);
	if (access == OAT_POST_CREATE && catalog == ProcedureRelationId)
		check_function_body(object);
}

void
implicit_cast_init(void)
{
	next_parse_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = check_statement;
	next_access_hook = object_access_hook;
	object_access_hook = check_new_object;
}
