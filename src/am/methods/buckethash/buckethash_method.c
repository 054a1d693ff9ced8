/*
 * buckethash's Method and its handler function, through which PostgreSQL and the adapter reach the
 * rest of this folder.  Its index option is here too.  Keys and costs are in ../ordered.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/reloptions.h"
#include "utils/builtins.h"

#include "am/methods/buckethash/buckethash_method.h"
#include "am/methods/buckethash/callbacks.h"
#include "am/methods/ordered/cost.h"
#include "am/methods/ordered/key_locks.h"
#include "am/routine.h"
#include "common/compat.h"
#include "index/buckethash/buckethash.h"

PG_FUNCTION_INFO_V1(pmaccel_buckethash_handler);

/* One key is found in a few cache lines.  A range reads all slots of the buckets at its ends. */
static const SearchEffort search_effort = {.for_one_key = 25, .for_a_range = 125};

static relopt_kind option_kind;

static void
init(void)
{
	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, "fillfactor", "How full a build may make a bucket, in percent",
					  BH_DEFAULT_FILL_PERCENT, BH_MIN_FILL_PERCENT, 100, ShareUpdateExclusiveLock);
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt fillfactor = {.optname = "fillfactor",
												.opttype = RELOPT_TYPE_INT,
												.offset = offsetof(BhOptions, fillfactor)};

	return build_reloptions(options, validate, option_kind, sizeof(BhOptions), &fillfactor, 1);
}

/*
 * An entry has room for one word, which must be the whole value.  That holds for all our own
 * operator classes, so only one that a user made can fail here.
 */
static void *
make_layout(Relation index)
{
	KeyLayout *layout = keys_make_layout(index);

	if (!kind_is_integral(layout->columns[0].kind))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("buckethash does not support this operator class for type %s",
				   format_type_be(layout->columns[0].type)),
			errdetail("Its comparison function must be that of a built-in integer, date or time."),
			errhint("Use b3tree or cceh."));
	return layout;
}

static void
estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup, Cost *total,
			  Selectivity *selectivity, double *correlation, double *pages)
{
	estimate_key_scan(&search_effort, root, path, loop_count, startup, total, selectivity,
					  correlation, pages);
}

static void
describe(IndexAmRoutine *routine)
{
	routine->amstrategies = BTMaxStrategyNumber;
	routine->amsupport = BTINRANGE_PROC; /* its families are whole copies of btree's */
	routine->amoptionalkey = true;
	routine->amsearcharray = true;
	routine->amsearchnulls = true;
	routine->amcanreturn = keys_can_return;
	routine->amcostestimate = estimate_cost;
	routine->amoptions = parse_options;
	routine->amvalidate = column_validate_class;
	declare_btree_strategies(routine);
}

const Method buckethash_method = {
	.name = "buckethash",
	.ops = &buckethash_ops,
	.init = init,
	.describe = describe,
	.make_shape = make_layout,
	.encode = keys_encode,
	.sort_order = order_by_prefix,
	.build_begin = buckethash_load_begin,
	.build_add = buckethash_load_add,
	.build_finish = buckethash_load_finish,
	.scan_ops = &buckethash_scan_ops,
	.lookup_ops = &buckethash_lookup_ops,
	.check_predicate_locks = key_locks_check,
};

Datum
pmaccel_buckethash_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(method_routine(&buckethash_method));
}
