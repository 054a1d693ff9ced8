/*
 * Looks up aggregates and the rights to execute functions, for the planner's side and the node.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "agg/records/catalog.h"
#include "common/compat.h"

void
require_execute(Oid function, Oid role, ObjectType type)
{
	AclResult result = function_execute_check(function, role);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, type, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

static HeapTuple
look_up(int cache, Oid function)
{
	HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	return tuple;
}

HeapTuple
look_up_aggregate(const Aggref *aggref)
{
	return look_up(AGGFNOID, aggref->aggfnoid);
}

Oid
aggregate_owner(const Aggref *aggref)
{
	HeapTuple tuple = look_up(PROCOID, aggref->aggfnoid);
	Oid owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;

	ReleaseSysCache(tuple);
	return owner;
}
