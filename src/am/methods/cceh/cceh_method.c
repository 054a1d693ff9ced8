/*
 * cceh's Method and its handler function, through which PostgreSQL and the adapter reach it.  Its
 * index option and its bulk build are here too.  The rest is shared with wbtree, in ../hashed.
 */
#include "postgres.h"

#include "access/reloptions.h"

#include "am/methods/cceh/cceh_method.h"
#include "am/methods/hashed/fields.h"
#include "am/methods/hashed/unique_build.h"
#include "am/routine.h"

#define MIN_FILL_PERCENT 10

PG_FUNCTION_INFO_V1(pmaccel_cceh_handler);

typedef struct CcehOptions
{
	int32 varlena_header;
	int fillfactor;
} CcehOptions;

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

/* method_of() tells the methods apart by this function, so each needs its own. */
static void
estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup, Cost *total,
			  Selectivity *selectivity, double *correlation, double *pages)
{
	(void) hashed_cost(root, path, loop_count, startup, total, selectivity, correlation, pages);
}

static void
describe(IndexAmRoutine *routine)
{
	hashed_describe(routine);
	routine->amcostestimate = estimate_cost;
	routine->amoptions = parse_options;
}

static PoolStatus
read_batch(const PoolIndex *index, HashCursor *cursor, HashBatch *batch)
{
	POOL_TRY(cceh_read(index, cursor, &batch->small));
	batch->count = batch->small.count;
	return POOL_OK;
}

static void *
make_shape(Relation index)
{
	static const HashedStructure structure = {.read = read_batch, .prefetch = cceh_prefetch};
	FieldLayout *layout = fields_make_layout(index, &structure);

	layout->shape.cceh.segment_size = CCEH_SEGMENT_SIZE;
	return layout;
}

static void *
load_begin(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count)
{
	const CcehOptions *options = (const CcehOptions *) index->rd_options;
	int fill_percent = options != NULL ? options->fillfactor : CCEH_DEFAULT_FILL_PERCENT;

	return hashed_load_begin(cceh_build_begin(target, count, fill_percent), target, index, info);
}

static PoolStatus
load_add(void *state, const IndexEntry *entry, bool alive)
{
	hashed_load_check(state, entry, alive);
	return cceh_build_add(((HashedLoad *) state)->builder, entry);
}

static PoolStatus
load_finish(void *state)
{
	return cceh_build_finish(((HashedLoad *) state)->builder);
}

static const LookupOps lookup_ops = {
	.look_up = cceh_look_up,
	.aim = hashed_aim,
	.expected_aim = hashed_expected_aim,
	.tuple_of = hashed_tuple_of,
};

const Method cceh_method = {
	.name = "cceh",
	.ops = &cceh_ops,
	.init = add_options,
	.describe = describe,
	.make_shape = make_shape,
	.encode = fields_encode,
	.sort_order = order_by_prefix,
	.build_begin = load_begin,
	.build_add = load_add,
	.build_finish = load_finish,
	.scan_ops = &hashed_scan_ops,
	.lookup_ops = &lookup_ops,
	.check_predicate_locks = hashed_check_predicate_locks,
	.unique_keys = &hashed_unique_keys,
};

Datum
pmaccel_cceh_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(method_routine(&cceh_method));
}
