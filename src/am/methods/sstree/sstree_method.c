/*
 * sstree's Method and its handler function, through which PostgreSQL and the adapter reach the rest
 * of this folder.  Its index option, its settings and its bulk build are here too.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_type.h"
#include "utils/guc.h"

#include "am/methods/sstree/alter.h"
#include "am/methods/sstree/paths.h"
#include "am/methods/sstree/round.h"
#include "am/methods/sstree/shrink.h"
#include "am/methods/sstree/sort_key.h"
#include "am/methods/sstree/sstree_method.h"
#include "am/methods/sstree/validate.h"
#include "am/methods/vectors/vector.h"
#include "am/pools/handle.h"
#include "am/repair/load_progress.h"
#include "am/routine.h"
#include "am/workers/gpu_setup.h"

PG_FUNCTION_INFO_V1(pmaccel_sstree_handler);

typedef struct SstreeOptions
{
	int32 vl_len_;
	int dimensions; /* zero if not given */
} SstreeOptions;

typedef struct VectorBuild
{
	SstreeBuilder *builder;
	const SstreeShape *shape;
	Relation index;
	bool may_refuse;
} VectorBuild;

static const struct config_enum_entry traversals[] = {
	{"nearest_first", SSTREE_NEAREST_FIRST, false},
	{"psb", SSTREE_PSB, false},
	{NULL, 0, false},
};

static const struct config_enum_entry simd_limits[] = {
	{"on", SSTREE_AVX512, false},     {"avx2", SSTREE_AVX2, false},
	{"off", SSTREE_PORTABLE, false},  {"true", SSTREE_AVX512, true},
	{"false", SSTREE_PORTABLE, true}, {NULL, 0, false},
};

static relopt_kind option_kind;
static int simd_limit = SSTREE_AVX512;

static void
assign_simd(int value, void *extra)
{
	sstree_limit_simd(value);
}

static void
init(void)
{
	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, DIMENSIONS_OPTION, "Number of dimensions of every vector", 0, 1,
					  SSTREE_MAX_DIMENSIONS, AccessExclusiveLock);
	DefineCustomEnumVariable("pmaccel.knn_traversal", "Sets how an sstree is searched.",
							 "The answers are the same.", &sstree_traversal, SSTREE_NEAREST_FIRST,
							 traversals, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("pmaccel.knn_simd", "Limits the vector instructions that sstree uses.",
							 "The answers are the same.", &simd_limit, SSTREE_AVX512, simd_limits,
							 PGC_USERSET, 0, NULL, assign_simd, NULL);
	alter_init();
	sstree_paths_init();
	sort_key_init();
	gpu_init();
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt fields[] = {
		{.optname = DIMENSIONS_OPTION,
		 .opttype = RELOPT_TYPE_INT,
		 .offset = offsetof(SstreeOptions, dimensions)},
	};

	return build_reloptions(options, validate, option_kind, sizeof(SstreeOptions), fields,
							lengthof(fields));
}

static void
describe(IndexAmRoutine *routine)
{
	routine->amstrategies = SSTREE_STRATEGIES;
	routine->amsupport = MET_MISFIT_SUPPORT;
	routine->amcanorderbyop = true;
	routine->amoptionalkey = true;
	routine->amusemaintenanceworkmem = true;
	routine->amvacuumcleanup = sstree_vacuum_cleanup;
	routine->amcostestimate = sstree_estimate_cost;
	routine->amoptions = parse_options;
	routine->amvalidate = sstree_validate;
}

static void *
make_shape(Relation index)
{
	VectorType *type = palloc(sizeof(VectorType));

	sstree_require_valid(index);
	vector_type_find(index->rd_opcintype[0], type);
	type->shape.metrics = sstree_index_metrics(index);
	return type;
}

static void
encode(const void *shape, Relation index, Datum *values, bool *isnull, IndexEntry *entry)
{
	const VectorType *type = shape;
	uint32 dimensions;

	if (isnull[0])
		return;
	entry->body = type->unpack(values[0], &entry->size);
	dimensions = sstree_vector_dimensions(&type->shape, entry->body, entry->size);
	if (dimensions > SSTREE_MAX_DIMENSIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("vector has too many dimensions for index \"%s\"",
					   RelationGetRelationName(index)),
				errdetail("It has %u, and the limit is %d.", dimensions, SSTREE_MAX_DIMENSIONS));
}

uint32
declared_dimensions(Relation index)
{
	return index->rd_options != NULL ? ((SstreeOptions *) index->rd_options)->dimensions : 0;
}

/* The only entry that the structure refuses is a vector of another length. */
static void
raise_rejection(Relation index, const char *fault)
{
	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg("vector does not fit index \"%s\": %s", RelationGetRelationName(index), fault),
		declared_dimensions(index) != 0
			? errdetail("The index's dimensions option sets the number.")
			: errdetail("The first vector sets the number, until VACUUM has removed the last."));
}

static void
report_progress(void *context, uint64_t written, uint64_t added)
{
	load_progress_show(
		&(LoadProgress){.is_shown = true, .added = (int64) added, .written = (int64) written});
}

static void *
build_begin(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count)
{
	bool may_refuse = info != NULL; /* a rebuild must succeed */
	VectorBuild *build = palloc(sizeof(VectorBuild));
	uint32 declared = declared_dimensions(index);

	if (index->rd_opcintype[0] == POINTOID)
	{
		if (may_refuse && declared != 0 && declared != POINT_DIMENSIONS)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a point has 2 dimensions, not %u", declared));
		declared = POINT_DIMENSIONS;
	}
	*build = (VectorBuild){sstree_build_begin(target, declared), target->shape, index, may_refuse};

	/* A rebuild may run inside any command, whose progress it must not disturb. */
	if (info != NULL)
		sstree_build_watch(build->builder, report_progress, NULL);
	return build;
}

/* A deleted row may have any length: the user cannot change it, and VACUUM will remove it. */
static PoolStatus
build_add(void *context, const IndexEntry *entry, bool alive)
{
	const VectorBuild *build = context;
	uint32 given = sstree_vector_dimensions(build->shape, entry->body, entry->size);
	PoolStatus status = sstree_build_add(build->builder, entry, alive);
	uint32 expected = sstree_build_dimensions(build->builder);

	POOL_TRY(status);
	if (unlikely(given != expected && given != 0 && alive && build->may_refuse))
		raise_rejection(build->index, psprintf(SSTREE_WRONG_LENGTH, expected, given));
	return POOL_OK;
}

static PoolStatus
build_finish(void *context)
{
	return sstree_build_finish(((VectorBuild *) context)->builder);
}

const Method sstree_method = {
	.name = "sstree",
	.ops = &sstree_ops,
	.init = init,
	.describe = describe,
	.make_shape = make_shape,
	.encode = encode,
	.build_begin = build_begin,
	.build_add = build_add,
	.build_finish = build_finish,
	.build_job = sstree_build_job,
	.scan_ops = &sstree_scan_ops,
	.bodies_have_one_size = true,
	.raise_rejection = raise_rejection,
};

Datum
pmaccel_sstree_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(method_routine(&sstree_method));
}
