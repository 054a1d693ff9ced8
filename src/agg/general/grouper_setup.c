/*
 * Sets up a Grouper from its plan when node.c starts the node.  It lays out the records, compiles
 * the keys and arguments, and looks up the aggregates' functions.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "agg/general/grouper.h"
#include "agg/records/catalog.h"
#include "agg/records/rival.h"

StaticAssertDecl(offsetof(Grouper, storage) == 0, "CbtHost.context points to both");

static CustomScan *
plan_of(CustomScanState *node)
{
	return castNode(CustomScan, node->ss.ps.plan);
}

static Input
compile(Grouper *grouper, CustomScanState *node, Expr *expression)
{
	Input input = {0};

	while (IsA(expression, RelabelType))
		expression = ((RelabelType *) expression)->arg;
	if (IsA(expression, Var))
	{
		input.column = ((Var *) expression)->varattno - 1;
		grouper->last_input_column = Max(grouper->last_input_column, input.column + 1);
		return input;
	}

	/*
	 * The expression will get the child's slot as its scan tuple, and not the node's own virtual
	 * slot.  So ExecInitExpr() must not specialize it for one type of slot.
	 */
	node->ss.ps.scanopsfixed = false;
	input.expression = ExecInitExpr(expression, &node->ss.ps);
	node->ss.ps.scanopsfixed = true;
	return input;
}

/* Gives a field to each of these columns that has none yet. */
static void
add_columns(Grouper *grouper, CustomScanState *node, Bitmapset *columns)
{
	TupleDesc row_type = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	for (int i = 0; i < grouper->layout.field_count; i++)
		if (grouper->columns[i].expression == NULL)
			columns = bms_del_member(columns, grouper->columns[i].column + 1);
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		int field = layout_add_field(&grouper->layout,
									 TupleDescAttr(row_type, number - 1)->atttypid, false);

		grouper->columns[field] = (Input){.column = number - 1};
		grouper->last_input_column = Max(grouper->last_input_column, number);
	}
}

static void
set_up_columns(Grouper *grouper, CustomScanState *node)
{
	CustomScan *plan = plan_of(node);
	List *keys = list_nth(plan->custom_exprs, EXPRESSIONS_KEYS);
	ListCell *cell;

	keys_init(&grouper->keys, &grouper->layout, keys,
			  list_nth(plan->custom_private, PRIVATE_OPERATORS),
			  list_nth(plan->custom_private, PRIVATE_COLLATIONS));
	grouper->columns = palloc((list_length(keys) + plan_child_columns(plan)) * sizeof(Input));
	foreach(cell, keys)
		grouper->columns[foreach_current_index(cell)] = compile(grouper, node, lfirst(cell));
	add_columns(
		grouper, node,
		plan_columns_read(plan, list_make2(plan->scan.plan.targetlist, plan->scan.plan.qual)));
	grouper->column_count = grouper->layout.field_count;
}

static GeneralAggregate *
set_up_general(Grouper *grouper, CustomScanState *node, int number, List *arguments, Expr *filter)
{
	GeneralAggregate *aggregate = &grouper->generals[grouper->general_count++];
	ListCell *cell;

	general_aggregate_init(aggregate, plan_aggregate(plan_of(node), number), grouper->stage,
						   grouper->caller);
	aggregate->inputs = palloc(list_length(arguments) * sizeof(Input));
	foreach(cell, arguments)
		aggregate->inputs[foreach_current_index(cell)] = compile(grouper, node, lfirst(cell));
	aggregate->has_filter = filter != NULL;
	if (aggregate->has_filter)
		aggregate->filter = compile(grouper, node, filter);
	return aggregate;
}

/* preprocess_aggrefs() has given the same aggtransno to aggregates that can share a state. */
static GeneralAggregate *
find_shared_state(Grouper *grouper, const Aggref *aggref)
{
	for (int i = 0; i < grouper->general_count; i++)
		if (grouper->generals[i].description.aggref->aggtransno == aggref->aggtransno)
			return &grouper->generals[i];
	return NULL;
}

static void
set_up_aggregates(Grouper *grouper, CustomScanState *node)
{
	CustomScan *plan = plan_of(node);
	List *arguments = list_nth(plan->custom_exprs, EXPRESSIONS_ARGUMENTS);
	List *filters = list_nth(plan->custom_exprs, EXPRESSIONS_FILTERS);

	grouper->generals = palloc0(list_length(arguments) * sizeof(GeneralAggregate));
	for (int i = 0; i < list_length(arguments); i++)
	{
		Aggref *aggref = plan_aggregate(plan, i);
		GeneralAggregate *general = find_shared_state(grouper, aggref);

		require_execute(aggref->aggfnoid, GetUserId(), OBJECT_AGGREGATE);
		if (general == NULL)
			general =
				set_up_general(grouper, node, i, list_nth(arguments, i), list_nth(filters, i));
		general_aggregate_add_result(general, aggref, grouper->stage, plan_child_columns(plan) + i);
	}
}

/* The type of a group's columns in the group table. */
static TupleDesc
describe_group(Grouper *grouper, CustomScan *plan)
{
	List *columns = list_copy(list_nth(plan->custom_exprs, EXPRESSIONS_KEYS));

	for (int i = grouper->keys.count; i < grouper->column_count; i++)
		columns = lappend(
			columns,
			list_nth_node(TargetEntry, plan->custom_scan_tlist, grouper->columns[i].column)->expr);
	return ExecTypeFromExprList(columns);
}

/*
 * A record holds the columns that the aggregates read, and not their arguments.  That is what
 * HashAggregate and Sort would write, whereas an argument can be far larger than its columns.
 */
static void
set_up_general_grouping(Grouper *grouper, CustomScanState *node)
{
	CustomScan *plan = plan_of(node);
	EState *estate = node->ss.ps.state;
	size_t states_size = grouper->general_count * sizeof(Transition);
	double entry = plan_tree_size(plan).table_entry;

	add_columns(grouper, node, plan_columns_read(plan, plan->custom_exprs));
	grouper->replayed_row = ExecStoreAllNullTuple(ExecInitExtraTupleSlot(
		estate, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor, &TTSOpsVirtual));
	grouper->states = palloc(states_size);
	grouper->state_values = CreateWorkExprContext(estate);

	/* work_mem may have changed since the plan was made, and HashAggregate would follow it. */
	if (entry > 0)
		grouper->table =
			group_table_create(&node->ss.ps, &grouper->keys, describe_group(grouper, plan),
							   states_size, ceil((double) get_hash_memory_limit() / entry) + 1,
							   grouper->caller->tmpcontext->ecxt_per_tuple_memory);
}

static CbtRival
describe_rival(const Grouper *grouper, CustomScan *plan)
{
	/* A row gets past the group table only where HashAggregate would have spilled it. */
	if (grouper->table != NULL && plan_displaced(plan) == DISPLACED_HASH)
		return (CbtRival){0};
	return rival_sort(plan, &grouper->layout, &grouper->keys);
}

bool
grouper_same_key(void *context, uint32_t a, uint32_t b)
{
	Grouper *grouper = context;

	return keys_equal(&grouper->keys, &grouper->layout, grouper->batch, a, b,
					  grouper->compare_memory);
}

void
grouper_init(Grouper *grouper, CustomScanState *node)
{
	CustomScan *plan = plan_of(node);
	Layout *layout = &grouper->layout;
	TreeSize size = plan_tree_size(plan);

	grouper->stage = plan_stage(plan);
	grouper->caller = make_aggregate_caller(node->ss.ps.state);
	set_up_columns(grouper, node);
	set_up_aggregates(grouper, node);
	if (grouper->general_count > 0)
		set_up_general_grouping(grouper, node);

	grouper->values = palloc0(layout->field_count * sizeof(Datum));
	grouper->nulls = palloc0(layout->field_count * sizeof(bool));
	grouper->compare_memory =
		AllocSetContextCreate(CurrentMemoryContext, "CBT keys", ALLOCSET_DEFAULT_SIZES);
	grouper->shape = (CbtShape){
		.words = layout->words,
		.usual_body = layout->has_bodies ? Max(size.usual_body, 1) : 0,
		.expected_records = size.records,
		.memory_limit = tree_memory_limit(&size),
		.rival = describe_rival(grouper, plan),
	};
	storage_init(&grouper->storage, &grouper->host);
}

void
grouper_reset(Grouper *grouper)
{
	if (grouper->general_count > 0)
		ReScanExprContext(grouper->state_values);
	if (grouper->table != NULL && grouper->tree != NULL)
		group_table_reset(grouper->table);
	storage_reset(&grouper->storage);
	grouper->tree = NULL;
	grouper->group.count = 0;
}
