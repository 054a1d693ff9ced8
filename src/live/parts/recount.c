/*
 * Reads the rows of marked groups.  The query asks for each key to be among the values that those
 * groups have.  That may let other groups through, and we drop their rows by the hash.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/nodeHash.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "live/parts/recount.h"
#include "live/parts/table_query.h"
#include "live/parts/trial.h"
#include "live/states/bundle.h"

/* The planner estimates each value of a list.  For more groups than this, we read the whole table.
 */
#define MAX_LISTED_GROUPS 50000
#define MAX_LISTED_BYTES ((size_t) 16 << 20)

#define FIRST_CAPACITY 64

typedef struct KeyValues
{
	ArrayBuildState *values; /* NULL if there are none */
	bool has_null;
} KeyValues;

struct Recount
{
	DestReceiver receiver; /* first, for its callbacks */
	LiveView *view;
	List *members;
	MemoryContext memory;
	uint64 *hashes;
	size_t count;
	size_t capacity;
	size_t listed_bytes;
	Snapshot snapshot;
	Tally *tally;
	Bundler *bundler;
	KeyValues keys[FLEXIBLE_ARRAY_MEMBER];
};

Recount *
recount_begin(LiveView *view, const List *members)
{
	Recount *recount =
		palloc0(offsetof(Recount, keys) + sizeof(KeyValues) * view->shape->key_count);

	recount->view = view;
	recount->members = list_copy(members);
	recount->memory = CurrentMemoryContext;
	recount->capacity = FIRST_CAPACITY;
	recount->hashes = palloc(sizeof(uint64) * FIRST_CAPACITY);
	return recount;
}

static bool
lists_keys(const Recount *recount)
{
	return recount->count <= MAX_LISTED_GROUPS && recount->listed_bytes <= MAX_LISTED_BYTES;
}

static void
list_keys(Recount *recount, Bytes state)
{
	const Shape *shape = recount->view->shape;
	Datum *values = palloc(sizeof(Datum) * shape->key_count);
	bool *nulls = palloc(sizeof(bool) * shape->key_count);

	state_keys(shape, state, values, nulls);
	for (int i = 0; i < shape->key_count; i++)
	{
		KeyValues *key = &recount->keys[i];

		key->has_null |= nulls[i];
		if (!nulls[i] && OidIsValid(get_array_type(shape->keys[i].base_type)))
			key->values = accumArrayResult(key->values, values[i], false, shape->keys[i].base_type,
										   recount->memory);
	}
	recount->listed_bytes += state.size;
}

void
recount_add(Recount *recount, uint64 hash, Bytes groups)
{
	Bytes state;

	if (recount->count == recount->capacity)
	{
		recount->capacity *= 2;
		recount->hashes = repalloc_huge(recount->hashes, sizeof(uint64) * recount->capacity);
	}
	recount->hashes[recount->count++] = hash;
	while (lists_keys(recount) && bundle_next(&groups, &state))
		list_keys(recount, state);
}

static Expr *
is_among(Expr *expression, Oid equals, Oid collation, ArrayBuildState *values)
{
	ScalarArrayOpExpr *test = makeNode(ScalarArrayOpExpr);
	Oid array_type = get_array_type(values->element_type);
	int lower_bound = 1;
	Datum array =
		makeMdArrayResult(values, 1, &values->nelems, &lower_bound, CurrentMemoryContext, false);

	test->opno = equals;
	test->opfuncid = get_opcode(equals);
	test->useOr = true;
	test->inputcollid = collation;
	test->args =
		list_make2(expression, makeConst(array_type, -1, collation, -1, array, false, false));
	test->location = -1;
	return (Expr *) test;
}

/* Returns NULL if the key's type has no arrays. */
static Expr *
condition_on_key(const GroupKey *key, const KeyValues *wanted)
{
	NullTest *is_null = makeNode(NullTest);
	Expr *is_listed;

	is_null->arg = key->expression;
	is_null->nulltesttype = IS_NULL;
	is_null->location = -1;
	if (!OidIsValid(get_array_type(key->base_type)))
		return NULL;
	if (wanted->values == NULL)
		return (Expr *) is_null;
	is_listed = is_among(key->expression, key->clause->eqop, key->collation, wanted->values);
	return wanted->has_null ? make_orclause(list_make2(is_listed, is_null)) : is_listed;
}

/* A partition can be attached while we read.  The states do not count its rows, so neither may we.
 */
static Expr *
condition_on_members(const List *members)
{
	ArrayBuildState *oids = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, members)
		oids = accumArrayResult(oids, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID,
								CurrentMemoryContext);
	return is_among(
		(Expr *) makeVar(SHAPE_VARNO, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0),
		lookup_type_cache(OIDOID, TYPECACHE_EQ_OPR)->eq_opr, InvalidOid, oids);
}

/*
 * Writers evaluate the view's WHERE from left to right, and then the keys.  The planner puts the
 * cheapest first, which fails for WHERE is_number(s) GROUP BY s::int.  So a key or a WHERE is risky
 * if it may count on another condition to come before it.
 */
static bool
is_risky_key(const Shape *shape, int key)
{
	return shape->where != NULL && expression_may_fail(shape->keys[key].expression);
}

static bool
has_risks(const Shape *shape)
{
	for (int i = 0; i < shape->key_count; i++)
		if (is_risky_key(shape, i))
			return true;
	return is_andclause(shape->where);
}

/* receive_row() tests the WHERE and the hash in any case. */
static List *
conditions_of(const Recount *recount, bool takes_risks)
{
	const Shape *shape = recount->view->shape;
	List *conditions = NIL;

	if (shape->where != NULL && (takes_risks || !is_andclause(shape->where)))
		conditions = list_make1(shape->where);
	for (int i = 0; i < shape->key_count && lists_keys(recount); i++)
	{
		Expr *condition = condition_on_key(&shape->keys[i], &recount->keys[i]);

		if (condition != NULL && (takes_risks || !is_risky_key(shape, i)))
			conditions = lappend(conditions, condition);
	}
	if (get_rel_relkind(shape->table) == RELKIND_PARTITIONED_TABLE)
		conditions = lappend(conditions, condition_on_members(recount->members));
	return conditions;
}

static void
begin_rows(DestReceiver *receiver, int operation, TupleDesc columns)
{
	Recount *recount = (Recount *) receiver;

	recount->tally = tally_begin(recount->view->shape, NULL);
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *receiver)
{
	Recount *recount = (Recount *) receiver;
	uint64 hash;
	Bytes state;

	if (tally_row(recount->tally, row, ROW_ADDED, &hash, &state) &&
		bsearch(&hash, recount->hashes, recount->count, sizeof(hash), compare_hashes) != NULL)
		bundler_add(recount->bundler, hash, state);
	return true;
}

static void
end_rows(DestReceiver *receiver)
{
	tally_end(((Recount *) receiver)->tally);
}

static void
query_by_all_conditions(void *context)
{
	Recount *recount = context;

	query_rows(recount->view, conditions_of(recount, true), recount->snapshot, &recount->receiver);
}

/* A risky condition may suit an index, so we leave those out only after they have failed. */
static void
query_with_care(Recount *recount)
{
	if (!IsInParallelMode() && trial_run(query_by_all_conditions, recount) == NULL)
		return;
	bundler_end(recount->bundler);
	recount->bundler = bundler_begin(recount->view->shape, (double) recount->count);
	query_rows(recount->view, conditions_of(recount, false), recount->snapshot, &recount->receiver);
}

Bundler *
recount_run(Recount *recount, Snapshot snapshot)
{
	if (recount->count == 0)
		return NULL;
	qsort(recount->hashes, recount->count, sizeof(uint64), compare_hashes);
	recount->snapshot = snapshot;
	recount->bundler = bundler_begin(recount->view->shape, (double) recount->count);
	recount->receiver = (DestReceiver){.receiveSlot = receive_row,
									   .rStartup = begin_rows,
									   .rShutdown = end_rows,
									   .mydest = DestNone};
	if (has_risks(recount->view->shape))
		query_with_care(recount);
	else
		query_by_all_conditions(recount);
	return recount->bundler;
}
