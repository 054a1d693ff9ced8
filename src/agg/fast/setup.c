/*
 * Sets up a FastGrouper from its plan, when node.c starts the node.  It asks the Feed for the keys
 * and arguments, lays out the records of each Store, and divides the memory among them.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "agg/fast/fast.h"
#include "agg/fast/selection.h"
#include "agg/records/catalog.h"
#include "agg/records/rival.h"

/* No Store gets less, however many share the memory.  A smaller tree would be mostly its nodes. */
#define LEAST_STORE_MEMORY ((size_t) 32 << 10)
/* What a tree may hold beyond its limit: the ends of its memory context's blocks, and the like. */
#define STORE_OVERHEAD ((size_t) 16 << 10)

/* The group's columns, as keys_init() takes them. */
typedef struct Columns
{
	List *keys;
	List *operators;
	List *collations;
	List *others;
} Columns;

static CustomScan *
plan_of(const FastGrouper *fast)
{
	return castNode(CustomScan, fast->node->ss.ps.plan);
}

static Columns
describe_columns(const FastGrouper *fast)
{
	CustomScan *plan = plan_of(fast);
	Columns columns = {list_copy(list_nth(plan->custom_exprs, EXPRESSIONS_KEYS)),
					   list_copy(list_nth(plan->custom_private, PRIVATE_OPERATORS)),
					   list_copy(list_nth(plan->custom_private, PRIVATE_COLLATIONS)), NIL};
	Bitmapset *read =
		plan_columns_read(plan, list_make2(plan->scan.plan.targetlist, plan->scan.plan.qual));
	ListCell *cell;

	foreach(cell, columns.keys)
		if (IsA(lfirst(cell), Var))
			read = bms_del_member(read, lfirst_node(Var, cell)->varattno);
	for (int number = -1; (number = bms_next_member(read, number)) >= 0;)
		columns.others = lappend(
			columns.others,
			makeVarFromTargetEntry(INDEX_VAR, list_nth(plan->custom_scan_tlist, number - 1)));
	if (fast_numbers_sets(fast))
	{
		columns.keys = lcons(makeNullConst(INT4OID, -1, InvalidOid), columns.keys);
		columns.operators = lcons_oid(Int4EqualOperator, columns.operators);
		columns.collations = lcons_oid(InvalidOid, columns.collations);
	}
	return columns;
}

static void
set_up_columns(FastGrouper *fast, const Columns *columns)
{
	List *all = list_concat_copy(columns->keys, columns->others);
	ListCell *cell;

	fast->key_count = list_length(columns->keys);
	fast->column_count = list_length(all);
	fast->columns = palloc(fast->column_count * sizeof(Vector *));
	fast->outputs = palloc(fast->column_count * sizeof(int));
	foreach(cell, all)
	{
		int number = foreach_current_index(cell);

		/* A key that is not a column is a constant or a parameter, which its readers evaluate. */
		fast->outputs[number] = IsA(lfirst(cell), Var) ? lfirst_node(Var, cell)->varattno - 1 : -1;
		fast->columns[number] = feed_add(fast->feed, lfirst(cell), NULL);
	}
	if (fast_numbers_sets(fast))
		fast->columns[0] = fast->set_numbers = palloc0(sizeof(Vector));
}

static void
lay_out_columns(Store *store, const Columns *columns)
{
	ListCell *cell;

	keys_init(&store->keys, &store->layout, columns->keys, columns->operators, columns->collations);
	foreach(cell, columns->others)
		layout_add_field(&store->layout, exprType(lfirst(cell)), false);
	store->column_count = store->layout.field_count;
}

/* Aggregates over the same values share a Side, such as a median and a quartile. */
static Side *
find_side(FastGrouper *fast, const Columns *of_group, int number, Source source)
{
	CustomScan *plan = plan_of(fast);
	Aggref *aggref = plan_aggregate(plan, number);
	Expr *argument = linitial(plan_arguments(plan, number));
	const Vector *values = feed_add(fast->feed, argument, plan_filter(plan, number));
	Oid comparison = source == SOURCE_DISTINCT
						 ? linitial_node(SortGroupClause, aggref->aggdistinct)->eqop
						 : linitial_node(SortGroupClause, aggref->aggorder)->sortop;
	Oid collation = exprCollation((Node *) argument);
	Columns columns = *of_group;
	Side *side;
	ListCell *cell;

	foreach(cell, fast->sides)
	{
		side = lfirst(cell);
		if (side->values == values && side->comparison == comparison &&
			side->collation == collation)
			return side;
	}
	side = palloc(sizeof(Side));
	*side = (Side){.values = values, .comparison = comparison, .collation = collation};
	if (source == SOURCE_DISTINCT)
	{
		columns.keys = lappend(list_copy(columns.keys), argument);
		columns.operators = lappend_oid(list_copy(columns.operators), comparison);
		columns.collations = lappend_oid(list_copy(columns.collations), collation);
	}
	else
	{
		columns.others = lcons(argument, list_copy(columns.others));
		percentile_ordering(aggref, &side->ordering);
	}
	side->store.merges = source == SOURCE_DISTINCT;
	lay_out_columns(&side->store, &columns);
	fast->sides = lappend(fast->sides, side);
	return side;
}

static void
add_reader(Side *side, State *state, const Aggref *aggref)
{
	Reader *reader = palloc0(sizeof(Reader));

	reader->state = state;
	if (state_takes_decimals(state->kind))
	{
		reader->input = palloc(sizeof(Vector));
		reader->input->decimals = palloc(sizeof(Decimals));
	}
	else if (!side->store.merges)
	{
		reader->input = palloc0(sizeof(Vector));
		reader->fraction = DatumGetFloat8(linitial_node(Const, aggref->aggdirectargs)->constvalue);
		reader->is_continuous = aggref->aggfnoid == F_PERCENTILE_CONT_FLOAT8_FLOAT8;
	}
	side->readers = lappend(side->readers, reader);
}

static const State *
add_state(FastGrouper *fast, const Columns *columns, int number, FastPath path)
{
	CustomScan *plan = plan_of(fast);
	Aggref *aggref = plan_aggregate(plan, number);
	List *arguments = plan_arguments(plan, number);
	Expr *argument = arguments != NIL ? linitial(arguments) : (Expr *) makeBoolConst(true, false);
	const Vector **input = &fast->inputs[fast->groups.state_count];
	State *state = &fast->groups.states[fast->groups.state_count++];

	state_init(state, path.kind, &fast->groups.layout,
			   path.source == SOURCE_PERCENTILE ? INT8OID : exprType((Node *) argument),
			   aggref->inputcollid);
	*input = &null_vector;
	if (path.source != SOURCE_ROWS)
		add_reader(find_side(fast, columns, number, path.source), state, aggref);
	else if (state_takes_decimals(path.kind))
		*input = feed_add_decimals(fast->feed, argument, plan_filter(plan, number));
	else
		*input = feed_add(fast->feed, argument, plan_filter(plan, number));
	fast->needs_rows |= path.source == SOURCE_ROWS;
	return state;
}

/* preprocess_aggrefs() has given the same aggtransno to aggregates that can share a state. */
static const State *
find_shared_state(const FastGrouper *fast, int number, FastPath path)
{
	CustomScan *plan = plan_of(fast);

	for (int i = 0; i < number && path.source != SOURCE_PERCENTILE; i++)
		if (plan_aggregate(plan, i)->aggtransno == plan_aggregate(plan, number)->aggtransno &&
			fast->results[i].state->kind == path.kind)
			return fast->results[i].state;
	return NULL;
}

static void
set_up_aggregates(FastGrouper *fast, const Columns *columns)
{
	CustomScan *plan = plan_of(fast);

	fast->result_count = plan_aggregate_count(plan);
	fast->results = palloc(fast->result_count * sizeof(FastResult));
	fast->inputs = palloc(fast->result_count * sizeof(Vector *));
	fast->groups.states = palloc(fast->result_count * sizeof(State));
	for (int i = 0; i < fast->result_count; i++)
	{
		FastPath path = fast_path(plan_aggregate(plan, i), plan_stage(plan));
		const State *state = find_shared_state(fast, i, path);

		if (path.kind == STATE_NONE)
			elog(ERROR, "aggregate %u has no fast path", plan_aggregate(plan, i)->aggfnoid);
		require_execute(plan_aggregate(plan, i)->aggfnoid, GetUserId(), OBJECT_AGGREGATE);
		if (state == NULL)
			state = add_state(fast, columns, i, path);
		fast->results[i] = (FastResult){state, path.statistic, plan_child_columns(plan) + i,
										state_is_result(path.kind) ? palloc(sizeof(Vector)) : NULL};
	}
}

/* Whether keys that are equal may look different, so that a group must show its first row's. */
static bool
has_several_spellings(const Keys *keys)
{
	for (int i = 0; i < keys->count; i++)
		if (keys->items[i].kind != KEY_BITS && keys->items[i].kind != KEY_BYTES)
			return true;
	return false;
}

static size_t
memory_of_each_store(const FastGrouper *fast)
{
	size_t memory = get_hash_memory_limit();
	int stores = list_length(fast->sides) + (fast->column_count > 0 || fast->sides == NIL);
	ListCell *cell;

	foreach(cell, fast->sides)
		if (!((Side *) lfirst(cell))->store.merges)
			memory = get_hash_memory_limit() - selection_memory_limit();
	return stores == 1 ? memory
					   : Max(memory / stores, LEAST_STORE_MEMORY + STORE_OVERHEAD) - STORE_OVERHEAD;
}

/* A sort holds each row once, whereas a Store may have a record of it for each grouping set. */
static CbtRival
describe_rival(const FastGrouper *fast, const Store *store)
{
	CustomScan *plan = plan_of(fast);
	CbtRival rival = store == &fast->groups && fast->sides == NIL
						 ? rival_of_groups(plan, &store->layout, &store->keys)
						 : rival_sort(plan, &store->layout, &store->keys);

	if (plan_displaced(plan) != DISPLACED_HASH)
		rival.memory_limit *= list_length(fast->sets);
	return rival;
}

static void
set_up_stores(FastGrouper *fast)
{
	CustomScan *plan = plan_of(fast);
	TreeSize size = plan_tree_size(plan);
	int sets = list_length(fast->sets);
	CbtShape shape = {.usual_body = size.usual_body,
					  .expected_records = size.records,
					  .memory_limit = memory_of_each_store(fast),
					  .rival = describe_rival(fast, &fast->groups)};
	ListCell *cell;

	/* The last lane is for what comes from the Sides. */
	store_init(&fast->groups, true, sets + 1, shape);
	foreach(cell, fast->sides)
	{
		Side *side = lfirst(cell);
		const Field *value = &side->store.layout.fields[fast->key_count];

		shape.usual_body = size.usual_body + (value->by_value ? 0 : size.side_body);
		shape.expected_records = size.side_records;
		shape.rival = describe_rival(fast, &side->store);
		store_init(&side->store, side->store.merges, sets, shape);
	}
	if (plan_displaced(plan) == DISPLACED_SORT)
		fast->sorted_rows = (uint64) work_mem * 1024 / SORTED_VALUE_BYTES;
}

FastGrouper *
fast_create(CustomScanState *node)
{
	FastGrouper *fast = palloc0(sizeof(FastGrouper));
	Columns columns;

	fast->node = node;
	fast->feed = feed_create(node);
	fast->sets = list_nth(plan_of(fast)->custom_private, PRIVATE_SETS);
	fast->groupings = list_nth(plan_of(fast)->custom_private, PRIVATE_GROUPINGS);
	columns = describe_columns(fast);
	set_up_columns(fast, &columns);
	lay_out_columns(&fast->groups, &columns);
	set_up_aggregates(fast, &columns);
	fast->needs_rows |= fast->sides == NIL || has_several_spellings(&fast->groups.keys);
	set_up_stores(fast);
	fast->gathered = palloc0((fast->column_count + 1) * sizeof(Vector));
	fast->gathered_values =
		AllocSetContextCreate(CurrentMemoryContext, "CBT groups", ALLOCSET_SMALL_SIZES);
	return fast;
}
