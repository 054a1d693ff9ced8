#include "postgres.h"

#include "catalog/index.h"
#include "catalog/namespace.h"
#include "utils/lsyscache.h"

#include "am/functions/arguments.h"

Datum
required_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be NULL", name));
	return PG_GETARG_DATUM(number);
}

Oid
table_of_argument(Oid index)
{
	Oid schema = get_rel_namespace(index);
	Oid table = IndexGetRelation(index, true);

	if (!OidIsValid(schema))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index with OID %u does not exist", index));
	if (OidIsValid(table) && isOtherTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary indexes of other sessions"));
	return table;
}
