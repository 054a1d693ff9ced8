/*
 * Derives index conditions from calls of PostGIS's functions.  See calls.h.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/methods/postgis/calls.h"
#include "am/methods/postgis/probe.h"

#define POSTGIS_SUPPORT_FUNCTION "postgis_index_supportfn"

typedef struct Served
{
	const char *name;
	StrategyNumber strategies[2]; /* with the key as the first argument, and as the second */
} Served;

static const Served served_functions[] = {
	{"st_intersects", {MAY_MEET_STRATEGY, MAY_MEET_STRATEGY}},
	{"st_touches", {MAY_MEET_STRATEGY, MAY_MEET_STRATEGY}},
	{"st_crosses", {MAY_MEET_STRATEGY, MAY_MEET_STRATEGY}},
	{"st_overlaps", {MAY_MEET_STRATEGY, MAY_MEET_STRATEGY}},
	{"st_contains", {MAY_CONTAIN_STRATEGY, MAY_LIE_WITHIN_STRATEGY}},
	{"st_containsproperly", {MAY_CONTAIN_STRATEGY, MAY_LIE_WITHIN_STRATEGY}},
	{"st_covers", {MAY_CONTAIN_STRATEGY, MAY_LIE_WITHIN_STRATEGY}},
	{"st_within", {MAY_LIE_WITHIN_STRATEGY, MAY_CONTAIN_STRATEGY}},
	{"st_coveredby", {MAY_LIE_WITHIN_STRATEGY, MAY_CONTAIN_STRATEGY}},
	{"st_equals", {MAY_EQUAL_STRATEGY, MAY_EQUAL_STRATEGY}},
	{"st_orderingequals", {MAY_EQUAL_STRATEGY, MAY_EQUAL_STRATEGY}},
	{"st_dwithin", {MAY_BE_NEAR_STRATEGY, MAY_BE_NEAR_STRATEGY}},
	{"st_dfullywithin", {MAY_BE_NEAR_STRATEGY, MAY_BE_NEAR_STRATEGY}},
	{"st_3ddwithin", {MAY_BE_NEAR_STRATEGY, MAY_BE_NEAR_STRATEGY}},
	{"st_3ddfullywithin", {MAY_BE_NEAR_STRATEGY, MAY_BE_NEAR_STRATEGY}},
	{"st_3dintersects", {MAY_BE_NEAR_STRATEGY, MAY_BE_NEAR_STRATEGY}}, /* at a distance of zero */
};

/* A user's function of the same name would not have PostGIS's support function. */
static bool
is_of_postgis(Form_pg_proc function, Oid type)
{
	return OidIsValid(function->prosupport) && function->pronargs >= 2 &&
		   function->proargtypes.values[0] == type && function->proargtypes.values[1] == type &&
		   (function->pronargs == 2 || function->proargtypes.values[2] == FLOAT8OID) &&
		   strcmp(get_func_name(function->prosupport), POSTGIS_SUPPORT_FUNCTION) == 0;
}

static const Served *
find_served(Oid function_oid, Oid type)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function_oid));
	const Served *found = NULL;
	Form_pg_proc function;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function_oid);
	function = (Form_pg_proc) GETSTRUCT(tuple);
	if (is_of_postgis(function, type))
		for (size_t i = 0; i < lengthof(served_functions) && found == NULL; i++)
			if (strcmp(NameStr(function->proname), served_functions[i].name) == 0)
				found = &served_functions[i];
	ReleaseSysCache(tuple);
	return found;
}

bool
call_suits_index(FuncExpr *call, IndexOptInfo *index)
{
	return list_length(call->args) >= 2 &&
		   (match_index_to_operand(linitial(call->args), 0, index) ||
			match_index_to_operand(lsecond(call->args), 0, index)) &&
		   find_served(call->funcid, index->opcintype[0]) != NULL;
}

static Node *
make_value_and_distance(const FuncExpr *call, Node *value)
{
	RowExpr *row = makeNode(RowExpr);
	Node *distance = list_length(call->args) > 2
						 ? lthird(call->args)
						 : (Node *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
											  Float8GetDatum(0), false, FLOAT8PASSBYVAL);

	row->args = list_make2(value, distance);
	row->colnames = list_make2(makeString("value"), makeString("distance"));
	row->row_typeid = RECORDOID;
	row->row_format = COERCE_EXPLICIT_CALL;
	row->location = -1;
	return (Node *) row;
}

Expr *
derive_condition(PlannerInfo *root, FuncExpr *call, int key_position, IndexOptInfo *index)
{
	Oid type = index->opcintype[0];
	const Served *served = find_served(call->funcid, type);
	Node *operand = list_nth(call->args, 1 - key_position);
	StrategyNumber strategy;
	Oid member;
	Expr *condition;

	if (served == NULL)
		return NULL;
	strategy = served->strategies[key_position];
	if (strategy == MAY_BE_NEAR_STRATEGY)
		operand = make_value_and_distance(call, operand);
	member = get_opfamily_member(index->opfamily[0], type, exprType(operand), (int16) strategy);

	/* Geography's class does not tell the ways of meeting apart. */
	if (!OidIsValid(member) && strategy != MAY_BE_NEAR_STRATEGY)
		member = get_opfamily_member(index->opfamily[0], type, type, MAY_MEET_STRATEGY);
	if (!OidIsValid(member) || !is_pseudo_constant_for_index(root, operand, index))
		return NULL;
	condition = make_opclause(member, BOOLOID, false, list_nth(call->args, key_position),
							  (Expr *) operand, InvalidOid, InvalidOid);
	set_opfuncid((OpExpr *) condition);
	return condition;
}
