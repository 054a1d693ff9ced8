/*
 * sstree has no support functions: its bounds suit one distance on each of its types.  An operator
 * class is valid if it names just that.
 */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/sstree/validate.h"
#include "am/sstree/vector.h"

static bool
is_distance_operator(Form_pg_amop member)
{
	const VectorType *type = vector_type_find(member->amoplefttype);
	FmgrInfo function;

	if (type == NULL || member->amoppurpose != AMOP_ORDER ||
		!check_amop_signature(member->amopopr, FLOAT8OID, type->type, type->type) ||
		!opfamily_can_sort_type(member->amopsortfamily, FLOAT8OID))
		return false;
	fmgr_info(get_opcode(member->amopopr), &function);
	return function.fn_addr == type->distance_operator;
}

const char *
sstree_family_fault(Oid family, Oid type)
{
	const char *fault = NULL;
	CatCList *members;

	if (vector_type_find(type) == NULL)
		return "its type is neither real[] nor point";
	if (!OidIsValid(get_opfamily_member(family, type, type, SSTREE_DISTANCE_STRATEGY)))
		return "it has no operator";
	members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));
	for (int i = 0; i < members->n_members; i++)
		if (!is_distance_operator((Form_pg_amop) GETSTRUCT(&members->members[i]->tuple)))
			fault = "it has an operator other than the Euclidean distance, for ORDER BY";
	ReleaseCatCacheList(members);
	return fault;
}

bool
sstree_validate(Oid operator_class)
{
	const char *fault = sstree_family_fault(get_opclass_family(operator_class),
											get_opclass_input_type(operator_class));

	if (fault != NULL)
		ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("operator class does not suit access method \"sstree\": %s", fault));
	return fault == NULL;
}
