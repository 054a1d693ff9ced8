/*
 * wbtree's Method and its handler function, through which PostgreSQL and the adapter reach it.  Its
 * reads, its costs and its bulk build are here too.  The rest is shared with cceh, in ../hashed.
 */
#include "postgres.h"

#include <math.h>

#include "access/reloptions.h"
#include "optimizer/optimizer.h"

#include "am/methods/hashed/fields.h"
#include "am/methods/hashed/unique_build.h"
#include "am/methods/wbtree/wbtree_method.h"
#include "am/routine.h"

#define ROOM_GROWTH 4

/*
 * What a lookup takes beyond one in cceh, in units of cpu_operator_cost: a search of the root
 * buffer, and on each level of the tree a test of one node's filters.
 */
#define EFFORT_FOR_BUFFER 10
#define EFFORT_FOR_LEVEL 20

PG_FUNCTION_INFO_V1(pmaccel_wbtree_handler);

/* The batch's keys are wider than the tree's, so going backward overwrites none that is unread. */
static void
widen_keys(HashBatch *batch)
{
	for (uint32 i = batch->count; i-- > 0;)
	{
		WbKey key;

		memcpy(&key, (char *) batch->keys + i * sizeof(WbKey), sizeof(key));
		batch->keys[i] = (HashKey){.prefix = key.hash, .tail = key.tail};
	}
}

/*
 * Each read may pass over a whole root buffer, so a cursor that goes on gets more room each time.
 * A key with very many rows then takes linear time, and a scan with a LIMIT still copies little.
 */
static PoolStatus
read_batch(const PoolIndex *index, HashCursor *cursor, HashBatch *batch)
{
	WbCursor place = {.next = {cursor->hash, cursor->tail}, .last_hash = cursor->last_hash};
	uint32 room = Max(WB_FIRST_ROOM, Min(batch->last_room * ROOM_GROWTH, WB_MOST_ROOM));
	PoolStatus status;

	StaticAssertStmt(sizeof(WbKey) <= sizeof(HashKey), "the tree's keys fit the batch");
	hash_batch_reserve(batch, room);
	status = wbtree_read(index, &place, (WbKey *) batch->keys, room, &batch->count);
	if (status != POOL_OK)
		return status;
	widen_keys(batch);
	batch->last_room = place.is_done ? 0 : room;
	*cursor = (HashCursor){place.next.hash, place.next.tail, place.last_hash, place.is_done};
	return POOL_OK;
}

/* From the statistics and not from the pool, so that a plan does not change with each spill. */
static double
levels_for(double entries)
{
	WbShape shape = WB_DEFAULT_SHAPE;

	return 1 + log(Max(entries / shape.node_keys, 1)) / log(shape.fanout);
}

static void
estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup, Cost *total,
			  Selectivity *selectivity, double *correlation, double *pages)
{
	double effort = EFFORT_FOR_BUFFER + EFFORT_FOR_LEVEL * levels_for(path->indexinfo->tuples);
	double lookups =
		hashed_cost(root, path, loop_count, startup, total, selectivity, correlation, pages);

	/* Not a startup cost, since Batched Index Join would take that for a descent, and drop it. */
	*total += lookups * effort * cpu_operator_cost;
}

/* There are none, so this only refuses those that are given. */
static bytea *
parse_options(Datum options, bool validate)
{
	local_relopts none;

	init_local_reloptions(&none, 0);
	(void) build_local_reloptions(&none, options, validate);
	return NULL;
}

static void
describe(IndexAmRoutine *routine)
{
	hashed_describe(routine);
	routine->amcostestimate = estimate_cost;
	routine->amoptions = parse_options;
}

static void *
make_shape(Relation index)
{
	static const HashedStructure structure = {.read = read_batch};
	FieldLayout *layout = fields_make_layout(index, &structure);

	layout->shape.wbtree = WB_DEFAULT_SHAPE;
	return layout;
}

static void *
load_begin(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count)
{
	return hashed_load_begin(wbtree_build_begin(target), target, index, info);
}

static PoolStatus
load_add(void *state, const IndexEntry *entry, bool alive)
{
	hashed_load_check(state, entry, alive);
	return wbtree_build_add(((HashedLoad *) state)->builder, entry);
}

static PoolStatus
load_finish(void *state)
{
	return wbtree_build_finish(((HashedLoad *) state)->builder);
}

static const LookupOps lookup_ops = {
	.look_up = wbtree_look_up,
	.aim = hashed_aim,
	.expected_aim = hashed_expected_aim,
	.tuple_of = hashed_tuple_of,
};

const Method wbtree_method = {
	.name = "wbtree",
	.ops = &wbtree_ops,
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
pmaccel_wbtree_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(method_routine(&wbtree_method));
}
