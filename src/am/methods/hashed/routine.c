/*
 * What cceh and wbtree can do, and the validation of their operator classes.  Each method's
 * describe() calls hashed_describe().
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "am/methods/hashed/fields.h"
#include "common/compat.h"

static bool
has_signature(Oid function, int argument_count, Oid result)
{
	return get_func_nargs(function) == argument_count && get_func_rettype(function) == result;
}

/* What the class lacks, or NULL. */
static const char *
find_lack(Oid family, Oid type)
{
	Oid narrow = get_opfamily_proc(family, type, type, HASHED_HASH32_PROC);
	Oid wide = get_opfamily_proc(family, type, type, HASHED_HASH64_PROC);

	if (!OidIsValid(get_opfamily_member(family, type, type, HASHED_EQUAL_STRATEGY)))
		return "an equality operator with strategy 3";
	if (!OidIsValid(narrow) || !has_signature(narrow, 1, INT4OID))
		return "a hash function that returns integer";
	if (OidIsValid(wide) && !has_signature(wide, 2, INT8OID))
		return "a seed or a bigint result in its second hash function";
	return NULL;
}

static bool
validate_class(Oid class)
{
	ObjectAddress address = {.classId = OperatorClassRelationId, .objectId = class};
	const char *lack = find_lack(get_opclass_family(class), get_opclass_input_type(class));

	if (lack != NULL)
		ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("%s lacks %s", getObjectDescription(&address, false), lack));
	return lack == NULL;
}

static bool
can_return(Relation index, int column)
{
	return fields_are_packed(index);
}

void
hashed_describe(IndexAmRoutine *routine)
{
	routine->amstrategies = HASHED_EQUAL_STRATEGY;
	routine->amsupport = HASHED_HASH64_PROC;
	routine->amcanunique = true;
	routine->amcanmulticol = true;
	routine->amsearcharray = true;
	routine->amsearchnulls = true;
	routine->amcanreturn = can_return;
	routine->amvalidate = validate_class;
	declare_btree_strategies(routine);
}
