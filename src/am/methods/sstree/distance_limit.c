/*
 * The planner matches only "key operator value" to an index.  So from "key <-> query < radius" we
 * derive the index condition "key <->@ ROW(query, radius)".  A least similarity, such as
 * "1 - (key <=> query) > least", gives the lenient form of a ball instead; see ball.h.
 *
 * Under row security every limit gives that form.  The index may then apply it before the policy
 * has seen the row, because it raises no error and calls no function of the user's.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "am/methods/sstree/distance_limit.h"
#include "am/methods/sstree/validate.h"
#include "am/methods/vectors/ball.h"
#include "am/repair/readiness.h"

/* ball_radius() has a margin for the rounding of so many products, of factors within these. */
#define MOST_SCALINGS 3
#define LEAST_SCALE 0x1p-32
#define GREATEST_SCALE 0x1p32

typedef struct Matcher
{
	PlannerInfo *root;
	IndexOptInfo *index;
	DistanceLimit *limit;
} Matcher;

bool
match_distance(IndexOptInfo *index, Node *expression, DistanceCall *call)
{
	OpExpr *operator_call = (OpExpr *) expression;
	int strategy;
	Oid left_type;
	Oid right_type;

	if (!IsA(expression, OpExpr) ||
		!OidIsValid(get_op_opfamily_sortfamily(operator_call->opno, index->opfamily[0])))
		return false;
	get_op_opfamily_properties(operator_call->opno, index->opfamily[0], true, &strategy, &left_type,
							   &right_type);
	call->metric = STRATEGY_METRIC(strategy);
	for (int side = 0; side < 2; side++)
	{
		call->key = list_nth(operator_call->args, side);
		call->query = list_nth(operator_call->args, 1 - side);
		if (match_index_to_operand(call->key, 0, index))
			return true;
	}
	return false;
}

static RegProcedure
operator_function(Node *expression)
{
	return IsA(expression, OpExpr) ? get_opcode(((OpExpr *) expression)->opno) : InvalidOid;
}

static Node *
operand(Node *expression, int side)
{
	return list_nth(((OpExpr *) expression)->args, side);
}

static bool
is_fixed_during_scan(const Matcher *matcher, Node *expression)
{
	return !bms_is_member((int) matcher->index->rel->relid,
						  pull_varnos(matcher->root, expression)) &&
		   !contain_volatile_functions(expression);
}

static bool
read_constant(Node *expression, double *value)
{
	if (!IsA(expression, Const) || ((Const *) expression)->constisnull)
		return false;
	*value = DatumGetFloat8(((Const *) expression)->constvalue);
	return true;
}

/* Matches a distance that is negated, multiplied or divided by constants, and sets the factor. */
static bool
match_multiple(const Matcher *matcher, Node *expression)
{
	matcher->limit->factor = 1;
	for (int i = 0; !match_distance(matcher->index, expression, &matcher->limit->distance); i++)
	{
		RegProcedure function = operator_function(expression);
		double scale = -1;
		int side = 0;

		if (function == F_FLOAT8MUL && read_constant(operand(expression, 0), &scale))
			side = 1;
		else if (function != F_FLOAT8UM && ((function != F_FLOAT8MUL && function != F_FLOAT8DIV) ||
											!read_constant(operand(expression, 1), &scale)))
			return false;
		if (i == MOST_SCALINGS || !(fabs(scale) >= LEAST_SCALE && fabs(scale) <= GREATEST_SCALE))
			return false;
		matcher->limit->factor *= function == F_FLOAT8DIV ? 1 / scale : scale;
		expression = operand(expression, side);
	}
	return is_fixed_during_scan(matcher, matcher->limit->distance.query);
}

/* Matches such a multiple, alone or as part of a sum, or as what is taken from an offset. */
static bool
match_measure(const Matcher *matcher, Node *expression)
{
	RegProcedure function = operator_function(expression);
	DistanceLimit *limit = matcher->limit;

	limit->offset = NULL;
	limit->is_bare = match_distance(matcher->index, expression, &limit->distance);
	if (function != F_FLOAT8MI && function != F_FLOAT8PL)
		return match_multiple(matcher, expression);
	for (int side = function == F_FLOAT8MI ? 1 : 0; side < 2; side++)
		if (match_multiple(matcher, operand(expression, side)))
		{
			limit->offset = operand(expression, 1 - side);
			limit->factor *= function == F_FLOAT8MI ? -1 : 1;
			return is_fixed_during_scan(matcher, limit->offset);
		}
	return false;
}

/* Sets 1 if the left operand must be at most the right, -1 if at least, and 0 if both. */
static bool
read_comparison(Node *expression, int *sign)
{
	switch (operator_function(expression))
	{
		case F_FLOAT8LT:
		case F_FLOAT8LE:
		case F_FLOAT84LT:
		case F_FLOAT84LE:
		case F_FLOAT48LT:
		case F_FLOAT48LE:
			*sign = 1;
			return true;
		case F_FLOAT8GT:
		case F_FLOAT8GE:
		case F_FLOAT84GT:
		case F_FLOAT84GE:
		case F_FLOAT48GT:
		case F_FLOAT48GE:
			*sign = -1;
			return true;
		case F_FLOAT8EQ:
		case F_FLOAT84EQ:
		case F_FLOAT48EQ:
			*sign = 0;
			return true;
		default:
			return false;
	}
}

/*
 * EvalPlanQual tests an index condition on a row's new version before the policy does.  That
 * version need not be in a partial index, so its key may be one that raises an error.
 */
static bool
may_recheck_unindexed_row(const PlannerInfo *root, const IndexOptInfo *index)
{
	return index->indpred != NIL &&
		   (root->parse->commandType != CMD_SELECT || root->rowMarks != NIL);
}

bool
match_distance_limit(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *condition,
					 DistanceLimit *limit)
{
	Node *comparison = (Node *) condition->clause;
	Matcher matcher = {root, index, limit};
	int sign;

	limit->is_guarded = !restriction_is_securely_promotable(condition, index->rel);
	if (condition->pseudoconstant || !read_comparison(comparison, &sign) ||
		(limit->is_guarded && may_recheck_unindexed_row(root, index)))
		return false;
	limit->is_one_sided = sign != 0;
	for (int side = 0; side < 2; side++, sign = -sign)
	{
		limit->limit = operand(comparison, 1 - side);
		if (match_measure(&matcher, operand(comparison, side)) && sign * limit->factor >= 0)
			return is_fixed_during_scan(&matcher, limit->limit);
	}
	return false;
}

static Node *
float8_constant(double value)
{
	return (Node *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), Float8GetDatum(value),
							  false, FLOAT8PASSBYVAL);
}

static Node *
as_float8(Node *expression)
{
	if (expression == NULL)
		return float8_constant(0);
	return coerce_to_target_type(NULL, expression, exprType(expression), FLOAT8OID, -1,
								 COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
}

IndexClause *
make_ball_clause(PlannerInfo *root, IndexOptInfo *index, RestrictInfo *condition,
				 const DistanceLimit *limit)
{
	Oid ball_operator = get_opfamily_member(index->opfamily[0], ANYELEMENTOID, RECORDOID,
											BALL_STRATEGY(limit->distance.metric));
	IndexClause *clause = makeNode(IndexClause);
	RowExpr *ball = makeNode(RowExpr);
	Expr *test;

	if (!OidIsValid(ball_operator))
		return NULL;
	ball->args = list_make2(limit->distance.query, as_float8(limit->limit));
	ball->colnames = list_make2(makeString("centre"), makeString("limit"));
	if (!limit->is_bare || limit->is_guarded)
	{
		ball->args = list_concat(
			ball->args, list_make2(as_float8(limit->offset), float8_constant(limit->factor)));
		ball->colnames =
			list_concat(ball->colnames, list_make2(makeString("offset"), makeString("factor")));
	}
	ball->row_typeid = RECORDOID;
	ball->row_format = COERCE_EXPLICIT_CALL;
	ball->location = -1;
	test = make_opclause(ball_operator, BOOLOID, false, (Expr *) limit->distance.key, (Expr *) ball,
						 InvalidOid, InvalidOid);
	set_opfuncid((OpExpr *) test);
	clause->rinfo = condition;
	clause->indexquals = list_make1(make_simple_restrictinfo(root, test));
	clause->lossy = true;
	return clause;
}

static bool
estimate_number(PlannerInfo *root, Node *expression, double *value)
{
	return read_constant(estimate_expression_value(root, as_float8(expression)), value);
}

/*
 * An estimate shows in EXPLAIN, and would tell of the rows that row security hides.  A query that
 * is not known yet is taken to be like the indexed vectors.
 */
Selectivity
estimate_distance_limit(PlannerInfo *root, IndexOptInfo *index, const DistanceLimit *limit)
{
	Const *query = (Const *) estimate_expression_value(root, limit->distance.query);
	SstreeScan scan = {.metric = limit->distance.metric};
	Selectivity share = -1;
	const VectorType *type;
	IndexHandle *handle;
	Relation relation;
	double offset;
	double bound;

	if (root->qual_security_level > 0 || index->hypothetical ||
		!estimate_number(root, limit->limit, &bound) ||
		!estimate_number(root, limit->offset, &offset))
		return share;
	scan.last_rank = sstree_distance_rank(ball_radius(bound, offset, limit->factor));
	relation = index_open(index->indexoid, NoLock);
	handle = handle_get(relation);
	type = handle->index.shape;
	if (IsA(query, Const) && !query->constisnull && vector_can_unpack(type, query->constvalue))
		scan.query = type->unpack(query->constvalue, &scan.query_size);
	handle_begin_read(handle, relation);
	handle_end(handle, relation, sstree_share_within(&handle->index, &scan, &share));
	index_close(relation, NoLock);
	return share;
}
