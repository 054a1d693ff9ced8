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

#include "am/methods/vectors/ball.h"
#include "am/methods/sstree/sort_key.h"
#include "am/methods/sstree/validate.h"
#include "am/methods/vectors/pgvector.h"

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
		return "its type is not real[], point, or one that pgvector has distances for";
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

uint32
sstree_index_metrics(Relation index)
{
	Oid type = index->rd_opcintype[0];
	uint32 metrics = 0;

	for (int metric = 0; metric < METRICS; metric++)
		if (OidIsValid(
				get_opfamily_member(index->rd_opfamily[0], type, type, DISTANCE_STRATEGY(metric))))
			metrics |= 1U << metric;
	return metrics;
}

/* The classes for sparsevec exist only so that CREATE INDEX can say what to do instead. */
bool
sstree_validate(Oid operator_class)
{
	Oid type = get_opclass_input_type(operator_class);
	const char *fault =
		pgvector_is_sparse(type) ? NULL : family_fault(get_opclass_family(operator_class), type);

	if (fault != NULL)
		ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg(UNSUITED_CLASS, fault));
	return fault == NULL;
}

void
sstree_require_valid(Relation index)
{
	const char *fault = family_fault(index->rd_opfamily[0], index->rd_opcintype[0]);

	if (fault != NULL && pgvector_is_sparse(index->rd_opcintype[0]))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("sstree cannot index type sparsevec"),
				errdetail("It stores every coordinate, for at most %d dimensions.",
						  SSTREE_MAX_DIMENSIONS),
				errhint("Index a cast to vector or halfvec, or use pgvector's hnsw."));
	if (fault != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg(UNSUITED_CLASS, fault));
}
