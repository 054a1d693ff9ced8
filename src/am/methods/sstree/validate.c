/*
 * Validates an sstree operator class; see validate.h.  The trees' bounds hold only for the
 * distances that sstree knows, so any other operator would get wrong answers.  A class is valid if
 * each of its operators is implemented by the C function that we expect.
 */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "am/methods/sstree/ball.h"
#include "am/methods/sstree/sort_key.h"
#include "am/methods/sstree/validate.h"

#define UNSUITED_CLASS "operator class does not suit access method \"sstree\": %s"

static bool
is_implemented_by(Oid function_oid, PGFunction expected)
{
	FmgrInfo function;

	fmgr_info(function_oid, &function);
	return function.fn_addr == expected;
}

static bool
is_known_operator(Form_pg_amop member, const VectorType *type)
{
	SstreeMetric metric = STRATEGY_METRIC(member->amopstrategy);
	Oid function = get_opcode(member->amopopr);

	if (type->distance_operators[metric] == NULL)
		return false;
	if (member->amopstrategy == BALL_STRATEGY(metric))
		return member->amoppurpose == AMOP_SEARCH &&
			   is_implemented_by(function, ball_function(metric));
	return member->amoppurpose == AMOP_ORDER &&
		   check_amop_signature(member->amopopr, FLOAT8OID, type->type, type->type) &&
		   opfamily_can_sort_type(member->amopsortfamily, FLOAT8OID) &&
		   is_implemented_by(function, type->distance_operators[metric]);
}

/* Why an index of this family would not give the order that it promises, or NULL. */
static const char *
family_fault(Oid family, Oid type_oid)
{
	Oid support = get_opfamily_proc(family, type_oid, type_oid, MET_MISFIT_SUPPORT);
	const char *fault = NULL;
	bool has_distance = false;
	CatCList *members;
	VectorType type;

	if (!vector_type_find(type_oid, &type))
		return "its type is not real[], point, or pgvector's vector";
	if (OidIsValid(support) && !is_implemented_by(support, pmaccel_met_misfit))
		return "it has an unknown support function";
	members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));
	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		has_distance |= member->amoppurpose == AMOP_ORDER;
		if (!is_known_operator(member, &type))
			fault = "it has an operator that is not the one for its strategy";
	}
	ReleaseCatCacheList(members);
	return fault == NULL && !has_distance ? "it has no distance operator" : fault;
}

bool
sstree_validate(Oid operator_class)
{
	const char *fault =
		family_fault(get_opclass_family(operator_class), get_opclass_input_type(operator_class));

	if (fault != NULL)
		ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg(UNSUITED_CLASS, fault));
	return fault == NULL;
}

void
sstree_require_valid(Relation index)
{
	const char *fault = family_fault(index->rd_opfamily[0], index->rd_opcintype[0]);

	if (fault != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg(UNSUITED_CLASS, fault));
}
