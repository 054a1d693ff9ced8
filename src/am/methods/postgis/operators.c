/*
 * The operators of pmaccel_postgis, which paths.c puts in plans as index conditions.  The executor
 * calls them when it rechecks a row, and the planner calls their estimator.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"

#include "am/methods/postgis/probe.h"

/* What PostGIS estimates for && when it does not know the operand. */
#define UNKNOWN_SELECTIVITY 0.0001

static Datum
evaluate(FunctionCallInfo fcinfo, int axes, StrategyNumber strategy)
{
	Space *space = fcinfo->flinfo->fn_extra;
	Outline outline;
	Probe probe;

	if (space == NULL)
	{
		Oid *arguments;
		int count;

		get_func_signature(fcinfo->flinfo->fn_oid, &arguments, &count);
		space = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Space));
		*space = (Space){.type = arguments[0], .axes = axes};
		fcinfo->flinfo->fn_extra = space;
	}
	outline_of_value(space, PG_GETARG_DATUM(0), &outline);
	probe_init(&probe, space, strategy, PG_GETARG_DATUM(1), NULL);
	PG_RETURN_BOOL(probe_passes(&probe, &outline, axes));
}

#define DEFINE_OPERATOR(name, axes, strategy)                                                      \
	PG_FUNCTION_INFO_V1(name);                                                                     \
	Datum name(PG_FUNCTION_ARGS)                                                                   \
	{                                                                                              \
		return evaluate(fcinfo, axes, strategy);                                                   \
	}

DEFINE_OPERATOR(pmaccel_geometry_may_meet, PLANE_AXES, MAY_MEET_STRATEGY)
DEFINE_OPERATOR(pmaccel_geometry_may_contain, PLANE_AXES, MAY_CONTAIN_STRATEGY)
DEFINE_OPERATOR(pmaccel_geometry_may_lie_within, PLANE_AXES, MAY_LIE_WITHIN_STRATEGY)
DEFINE_OPERATOR(pmaccel_geometry_may_equal, PLANE_AXES, MAY_EQUAL_STRATEGY)
DEFINE_OPERATOR(pmaccel_geometry_may_be_near, PLANE_AXES, MAY_BE_NEAR_STRATEGY)
DEFINE_OPERATOR(pmaccel_geography_may_meet, SPHERE_AXES, MAY_MEET_STRATEGY)
DEFINE_OPERATOR(pmaccel_geography_may_be_near, SPHERE_AXES, MAY_BE_NEAR_STRATEGY)

/* PostGIS's estimate for the condition that GiST would get: "key && expand(value, distance)". */
static Datum
estimate_near(FunctionCallInfo fcinfo, const char *expand_name)
{
	List *arguments = (List *) PG_GETARG_POINTER(2);
	RowExpr *row = lsecond(arguments);
	Space space = {0};
	Oid right_type;
	Oid overlaps;
	Expr *expanded;

	op_input_types(PG_GETARG_OID(1), &space.type, &right_type);
	if (!IsA(row, RowExpr) || list_length(row->args) != 2 ||
		exprType(linitial(row->args)) != space.type || exprType(lsecond(row->args)) != FLOAT8OID)
		PG_RETURN_FLOAT8(UNKNOWN_SELECTIVITY);
	overlaps = get_opfamily_member(get_opclass_family(GetDefaultOpClass(space.type, GIST_AM_OID)),
								   space.type, space.type, RTOverlapStrategyNumber);
	expanded = (Expr *) makeFuncExpr(
		space_function(&space, expand_name, (Oid[]){space.type, FLOAT8OID}, 2), space.type,
		row->args, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	PG_RETURN_FLOAT8(restriction_selectivity((PlannerInfo *) PG_GETARG_POINTER(0), overlaps,
											 list_make2(linitial(arguments), expanded), InvalidOid,
											 PG_GETARG_INT32(3)));
}

PG_FUNCTION_INFO_V1(pmaccel_geometry_near_sel);
PG_FUNCTION_INFO_V1(pmaccel_geography_near_sel);

Datum
pmaccel_geometry_near_sel(PG_FUNCTION_ARGS)
{
	return estimate_near(fcinfo, "st_expand");
}

Datum
pmaccel_geography_near_sel(PG_FUNCTION_ARGS)
{
	return estimate_near(fcinfo, "_st_expand");
}
