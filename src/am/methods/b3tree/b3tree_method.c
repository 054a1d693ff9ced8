/*
 * b3tree's Method and its handler function, through which PostgreSQL and the adapter reach the rest
 * of this folder.  Its index options are here too.  Keys and costs are in ../ordered.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/reloptions.h"
#include "utils/lsyscache.h"

#include "am/methods/b3tree/b3tree_method.h"
#include "am/methods/b3tree/callbacks.h"
#include "am/methods/b3tree/twins.h"
#include "am/methods/ordered/cost.h"
#include "am/methods/ordered/key_locks.h"
#include "am/routine.h"
#include "common/compat.h"

#define MIN_FILL_PERCENT 10

PG_FUNCTION_INFO_V1(pmaccel_b3tree_handler);

/*
 * btcostestimate() charges 50 operators for each page on the way down.  A descent here pins no
 * page, so it pays that only once.
 */
static const SearchEffort search_effort = {
	.for_one_key = 50, .for_a_range = 50, .for_each_doubling = 1};

static relopt_kind option_kind;

static void
init(void)
{
	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, "fillfactor", "How full a build makes the leaves, in percent",
					  B3_DEFAULT_FILL_PERCENT, MIN_FILL_PERCENT, 100, ShareUpdateExclusiveLock);
	add_bool_reloption(option_kind, "deduplicate_items",
					   "Stores repeated keys and their shared bytes only once", true,
					   ShareUpdateExclusiveLock);
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt fields[] = {
		{.optname = "fillfactor",
		 .opttype = RELOPT_TYPE_INT,
		 .offset = offsetof(B3Options, fillfactor)},
		{.optname = "deduplicate_items",
		 .opttype = RELOPT_TYPE_BOOL,
		 .offset = offsetof(B3Options, deduplicate_items)},
	};

	return build_reloptions(options, validate, option_kind, sizeof(B3Options), fields,
							lengthof(fields));
}

/*
 * A pattern class compares bytes, which a nondeterministic collation's equality does not.
 * PostgreSQL refuses the combination only for btree's own classes, so we do it for ours.
 */
static void *
make_layout(Relation index)
{
	KeyLayout *layout = keys_make_layout(index);

	for (int i = 0; i < layout->key_count; i++)
	{
		const Column *column = &layout->columns[i];

		if (kind_is_bytes(column->kind) && OidIsValid(column->collation) &&
			!get_collation_isdeterministic(column->collation))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("pattern operator classes do not support nondeterministic collations"),
					errdetail("Column %d of index \"%s\" has collation \"%s\".", i + 1,
							  RelationGetRelationName(index),
							  get_collation_name(column->collation)),
					errhint("Use the default operator class, or add COLLATE \"C\"."));
	}
	return layout;
}

void
b3tree_estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup,
					 Cost *total, Selectivity *selectivity, double *correlation, double *pages)
{
	estimate_key_scan(&search_effort, root, path, loop_count, startup, total, selectivity,
					  correlation, pages);
}

static void
describe(IndexAmRoutine *routine)
{
	routine->amstrategies = STARTS_WITH_STRATEGY;
	routine->amsupport = BTINRANGE_PROC; /* PostgreSQL 18 may sort and frame rows by our families */
	routine->amcanorder = true;
	routine->amcanbackward = true;
	routine->amcanunique = true;
	routine->amcanmulticol = true;
	routine->amoptionalkey = true;
	routine->amsearcharray = true;
	routine->amsearchnulls = true;
	routine->amclusterable = true;
	routine->amcanparallel = true;
	routine->amcaninclude = true;
	routine->amcanreturn = keys_can_return;
	routine->amcostestimate = b3tree_estimate_cost;
	routine->amoptions = parse_options;
	routine->amvalidate = column_validate_class;
	routine->amadjustmembers = b3tree_follow_original;
	declare_btree_strategies(routine);
	b3tree_describe_scans(routine);
}

const Method b3tree_method = {
	.name = "b3tree",
	.ops = &b3tree_ops,
	.init = init,
	.describe = describe,
	.make_shape = make_layout,
	.encode = keys_encode,
	.sort_order = b3tree_load_order,
	.build_begin = b3tree_load_begin,
	.build_add = b3tree_load_add,
	.build_finish = b3tree_load_finish,
	.scan_ops = &b3tree_scan_ops,
	.lookup_ops = &b3tree_lookup_ops,
	.check_predicate_locks = key_locks_check,
	.unique_keys = &b3tree_unique_keys,
};

Datum
pmaccel_b3tree_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(method_routine(&b3tree_method));
}
