/*
 * cceh's Method and its handler function, through which PostgreSQL and the adapter reach the rest
 * of this folder.  Its index option and the validation of its operator classes are here too.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "am/methods/cceh/callbacks.h"
#include "am/methods/cceh/cceh_method.h"
#include "am/methods/cceh/fields.h"
#include "am/routine.h"
#include "common/compat.h"

#define MIN_FILL_PERCENT 10

PG_FUNCTION_INFO_V1(pmaccel_cceh_handler);

static relopt_kind option_kind;

static void
add_options(void)
{
	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, "fillfactor", "How full a build may make a segment, in percent",
					  CCEH_DEFAULT_FILL_PERCENT, MIN_FILL_PERCENT, 100, ShareUpdateExclusiveLock);
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt fillfactor = {.optname = "fillfactor",
												.opttype = RELOPT_TYPE_INT,
												.offset = offsetof(CcehOptions, fillfactor)};

	return build_reloptions(options, validate, option_kind, sizeof(CcehOptions), &fillfactor, 1);
}

static bool
has_signature(Oid function, int argument_count, Oid result)
{
	return get_func_nargs(function) == argument_count && get_func_rettype(function) == result;
}

/* What the class lacks, or NULL. */
static const char *
find_lack(Oid family, Oid type)
{
	Oid narrow = get_opfamily_proc(family, type, type, CCEH_HASH32_PROC);
	Oid wide = get_opfamily_proc(family, type, type, CCEH_HASH64_PROC);

	if (!OidIsValid(get_opfamily_member(family, type, type, CCEH_EQUAL_STRATEGY)))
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

static void
describe(IndexAmRoutine *routine)
{
	routine->amstrategies = CCEH_EQUAL_STRATEGY;
	routine->amsupport = CCEH_HASH64_PROC;
	routine->amcanunique = true;
	routine->amcanmulticol = true;
	routine->amsearcharray = true;
	routine->amsearchnulls = true;
	routine->amcanreturn = can_return;
	routine->amcostestimate = cceh_cost;
	routine->amoptions = parse_options;
	routine->amvalidate = validate_class;
	declare_btree_strategies(routine);
}

const Method cceh_method = {
	.name = "cceh",
	.ops = &cceh_ops,
	.init = add_options,
	.describe = describe,
	.make_shape = fields_make_layout,
	.encode = fields_encode,
	.sort_order = order_by_prefix,
	.build_begin = cceh_load_begin,
	.build_add = cceh_load_add,
	.build_finish = cceh_load_finish,
	.scan_ops = &cceh_scan_ops,
	.check_predicate_locks = cceh_check_predicate_locks,
	.unique_keys = &cceh_unique_keys,
};

Datum
pmaccel_cceh_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(method_routine(&cceh_method));
}
