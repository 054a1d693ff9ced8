/*
 * fbrtree's Method and its handler function, through which PostgreSQL and the adapter reach the
 * rest of this folder.  Its index options and the validation of its operator classes are here too.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/stratnum.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/methods/fbrtree/callbacks.h"
#include "am/methods/fbrtree/fbrtree_method.h"
#include "am/routine.h"

#define MIN_FILL_PERCENT 10

#define UNSUITED_CLASS "operator class does not suit access method \"fbrtree\": %s"

PG_FUNCTION_INFO_V1(pmaccel_fbrtree_handler);

static relopt_kind option_kind;

static void
init(void)
{
	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, "fillfactor", "How full a build makes the nodes, in percent",
					  FBR_DEFAULT_FILL_PERCENT, MIN_FILL_PERCENT, 100, ShareUpdateExclusiveLock);
	add_bool_reloption(option_kind, "futures", "Buffers each writer's entries in a list of its own",
					   false, ShareUpdateExclusiveLock);
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt fields[] = {
		{.optname = "fillfactor",
		 .opttype = RELOPT_TYPE_INT,
		 .offset = offsetof(FbrOptions, fillfactor)},
		{.optname = "futures",
		 .opttype = RELOPT_TYPE_BOOL,
		 .offset = offsetof(FbrOptions, futures)},
	};

	return build_reloptions(options, validate, option_kind, sizeof(FbrOptions), fields,
							lengthof(fields));
}

static const SpatialType *
find_type(Oid family, Oid type)
{
	const SpatialType *planar = planar_type(type);
	Oid function;

	if (planar != NULL)
		return planar;
	function = get_opfamily_proc(family, type, type, FBR_TYPE_PROC);
	if (OidIsValid(function) && get_func_rettype(function) == INTERNALOID && get_typlen(type) == -1)
		return (const SpatialType *) DatumGetPointer(OidFunctionCall1(function, 0));
	return cube_type(get_opfamily_proc(family, type, type, FBR_OPTIONS_PROC));
}

/* Why a scan could not serve this operator family, or NULL. */
static const char *
family_fault(Oid family, Oid type)
{
	const SpatialType *spatial = find_type(family, type);
	const char *fault = NULL;
	CatCList *members;

	if (spatial == NULL)
		return "its type is none of point, box, polygon, circle, cube, geometry and geography";
	members = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));
	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);
		int16 strategy = member->amopstrategy;
		bool orders = spatial->is_order != NULL ? spatial->is_order(strategy)
												: strategy >= RTKNNSearchStrategyNumber &&
													  strategy <= CUBE_CHEBYSHEV_STRATEGY;

		if (member->amoplefttype != type || (member->amoppurpose == AMOP_ORDER) != orders ||
			member->amoprighttype != spatial->operand_type(type, strategy))
			fault = psprintf("its operator for strategy %d is not of the kind in GiST", strategy);
	}
	ReleaseCatCacheList(members);
	return fault;
}

static bool
validate_class(Oid class)
{
	const char *fault = family_fault(get_opclass_family(class), get_opclass_input_type(class));

	if (fault != NULL)
		ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg(UNSUITED_CLASS, fault));
	return fault == NULL;
}

static void *
make_shape(Relation index)
{
	Oid type = index->rd_opcintype[0];
	const char *fault = family_fault(index->rd_opfamily[0], type);
	SpatialShape *shape;

	if (fault != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg(UNSUITED_CLASS, fault));
	shape = palloc0(sizeof(SpatialShape));
	shape->type = find_type(index->rd_opfamily[0], type);
	shape->core.boxes = shape->type->boxes;
	shape->type_oid = type;
	shape->core.dimensions =
		shape->type->dimensions > 0 ? shape->type->dimensions : cube_index_dimensions(index);
	return shape;
}

static void
encode(const void *opaque_shape, Relation index, Datum *values, bool *isnull, IndexEntry *entry)
{
	SpatialShape *shape = (SpatialShape *) opaque_shape;
	double *key;

	/* Every insert passes here first, so it follows ALTER INDEX at once. */
	shape->core.futures = index->rd_options != NULL && ((FbrOptions *) index->rd_options)->futures;
	entry->flag = isnull[0];
	if (isnull[0])
		return;
	entry->size = fbr_key_length(&shape->core) * sizeof(double);
	entry->body = key = palloc(entry->size);
	shape->type->make_key(&shape->core, values[0], key);
}

static bool
can_return(Relation index, int column)
{
	const SpatialType *type = planar_type(index->rd_opcintype[0]);

	return type != NULL && type->restore != NULL;
}

static void
describe(IndexAmRoutine *routine)
{
	routine->amsupport = FBR_PLANNER_PROC;
	routine->amoptsprocnum = FBR_OPTIONS_PROC;
	routine->amcanorderbyop = true;
	routine->amoptionalkey = true;
	routine->amsearchnulls = true;
	routine->amclusterable = true;
	routine->amcanreturn = can_return;
	routine->amcostestimate = fbrtree_cost;
	routine->amoptions = parse_options;
	routine->amvalidate = validate_class;
}

const Method fbrtree_method = {
	.name = "fbrtree",
	.ops = &fbrtree_ops,
	.init = init,
	.describe = describe,
	.make_shape = make_shape,
	.encode = encode,
	.build_begin = fbrtree_load_begin,
	.build_add = fbrtree_load_add,
	.build_finish = fbrtree_load_finish,
	.build_job = fbrtree_build_job,
	.scan_ops = &fbrtree_scan_ops,
};

Datum
pmaccel_fbrtree_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(method_routine(&fbrtree_method));
}
