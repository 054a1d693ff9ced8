/*
 * Works out from a plan what its records hold.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "agg/grouper.h"

static CustomScan *
plan_of(CustomScanState *node)
{
	return castNode(CustomScan, node->ss.ps.plan);
}

/* The child's columns that the output reads outside any aggregate, counted from 1. */
static Bitmapset *
output_columns(CustomScan *plan)
{
	List *reads =
		pull_var_clause((Node *) list_make2(plan->scan.plan.targetlist, plan->scan.plan.qual), 0);
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, reads)
		if (lfirst_node(Var, cell)->varattno <= plan_child_columns(plan))
			columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno);
	return columns;
}

static void
set_up_columns(Grouper *grouper, CustomScanState *node)
{
	CustomScan *plan = plan_of(node);
	TupleDesc description = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	List *keys = list_nth(plan->custom_exprs, EXPRESSIONS_KEYS);
	Bitmapset *carried = output_columns(plan);
	ListCell *cell;

	keys_init(&grouper->keys, &grouper->layout, keys,
			  list_nth(plan->custom_private, PRIVATE_OPERATORS),
			  list_nth(plan->custom_private, PRIVATE_COLLATIONS));
	grouper->columns = palloc((list_length(keys) + bms_num_members(carried)) * sizeof(Input));
	foreach(cell, keys)
	{
		Input key = input_compile(lfirst(cell), &node->ss.ps, &grouper->last_input_column);

		if (key.expression == NULL)
			carried = bms_del_member(carried, key.column + 1);
		grouper->columns[grouper->column_count++] = key;
	}
	for (int number = -1; (number = bms_next_member(carried, number)) >= 0;)
	{
		layout_add_field(&grouper->layout, TupleDescAttr(description, number - 1)->atttypid, false);
		grouper->columns[grouper->column_count++] = (Input){.column = number - 1};
		grouper->last_input_column = Max(grouper->last_input_column, number);
	}
}

static Input
compile(Grouper *grouper, CustomScanState *node, Expr *expression)
{
	return input_compile(expression, &node->ss.ps, &grouper->last_input_column);
}

static void
set_up_word(Grouper *grouper, CustomScanState *node, int number, List *arguments, Expr *filter)
{
	WordAggregate *aggregate = &grouper->words[grouper->word_count++];

	aggregate->kind = word_kind(plan_aggregate(plan_of(node), number), grouper->stage);
	aggregate->output = plan_child_columns(plan_of(node)) + number;
	aggregate->has_input = arguments != NIL;
	if (aggregate->has_input)
		aggregate->input = compile(grouper, node, linitial(arguments));
	aggregate->has_filter = filter != NULL;
	if (aggregate->has_filter)
		aggregate->filter = compile(grouper, node, filter);
	word_aggregate_init(aggregate, &grouper->layout,
						arguments != NIL ? exprType(linitial(arguments)) : InvalidOid);
}

static GeneralAggregate *
set_up_general(Grouper *grouper, CustomScanState *node, int number, List *arguments, Expr *filter)
{
	GeneralAggregate *aggregate = &grouper->generals[grouper->general_count++];
	ListCell *cell;

	if (grouper->caller == NULL)
		grouper->caller = make_aggregate_caller(node->ss.ps.state);
	general_aggregate_init(aggregate, plan_aggregate(plan_of(node), number), grouper->stage,
						   grouper->caller);
	aggregate->first_argument_field = grouper->layout.field_count;
	aggregate->inputs = palloc(list_length(arguments) * sizeof(Input));
	foreach(cell, arguments)
	{
		aggregate->inputs[foreach_current_index(cell)] = compile(grouper, node, lfirst(cell));
		if (grouper->stage != STAGE_FINALIZE)
			layout_add_field(&grouper->layout, exprType(lfirst(cell)), false);
	}
	aggregate->has_filter = filter != NULL;
	if (aggregate->has_filter)
	{
		aggregate->filter = compile(grouper, node, filter);
		aggregate->rejected = layout_add_flag(&grouper->layout);
	}
	return aggregate;
}

/* The planner has numbered the states, and given one number to those that can be shared. */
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

	grouper->words = palloc0(list_length(arguments) * sizeof(WordAggregate));
	grouper->generals = palloc0(list_length(arguments) * sizeof(GeneralAggregate));
	for (int i = 0; i < list_length(arguments); i++)
	{
		Aggref *aggref = plan_aggregate(plan, i);
		GeneralAggregate *general = find_shared_state(grouper, aggref);

		require_execute(aggref->aggfnoid, GetUserId(), OBJECT_AGGREGATE);
		if (word_kind(aggref, grouper->stage) != WORD_NONE)
		{
			set_up_word(grouper, node, i, list_nth(arguments, i), list_nth(filters, i));
			continue;
		}
		if (general == NULL)
			general =
				set_up_general(grouper, node, i, list_nth(arguments, i), list_nth(filters, i));
		general_aggregate_add_result(general, aggref, grouper->stage, plan_child_columns(plan) + i);
	}
}

/* Records are folded only if all their aggregates allow it. */
static void
set_up_folding(Grouper *grouper)
{
	grouper->can_fold = grouper->general_count > 0;
	for (int i = 0; i < grouper->general_count; i++)
		grouper->can_fold &= OidIsValid(grouper->generals[i].exported_type);
	if (!grouper->can_fold)
		return;
	grouper->is_folded = layout_add_flag(&grouper->layout);
	for (int i = 0; i < grouper->general_count; i++)
		grouper->generals[i].state_field =
			layout_add_field(&grouper->layout, grouper->generals[i].exported_type, false);
}

void
grouper_init(Grouper *grouper, CustomScanState *node)
{
	CustomScan *plan = plan_of(node);
	Layout *layout = &grouper->layout;
	int usual_body = intVal(list_nth(plan->custom_private, PRIVATE_USUAL_BODY));

	grouper->stage = plan_stage(plan);
	set_up_columns(grouper, node);
	set_up_aggregates(grouper, node);
	set_up_folding(grouper);

	grouper->is_plain =
		grouper->keys.in_hash && layout->field_count == 1 && grouper->general_count == 0;
	grouper->seen_masks = palloc0((layout->words + 1) * sizeof(uint64));
	for (int i = 0; i < grouper->word_count; i++)
		grouper->seen_masks[grouper->words[i].seen.column] |= grouper->words[i].seen.mask;
	grouper->values = palloc0(layout->field_count * sizeof(Datum));
	grouper->nulls = palloc0(layout->field_count * sizeof(bool));
	grouper->compare_memory =
		AllocSetContextCreate(CurrentMemoryContext, "CBT keys", ALLOCSET_DEFAULT_SIZES);
	grouper->shape = (CbtShape){
		.words = layout->words,
		.usual_body = layout->has_bodies ? Max(usual_body, 1) : 0,
		.expected_records = floatVal(list_nth(plan->custom_private, PRIVATE_EXPECTED_RECORDS)),
		.memory_limit = get_hash_memory_limit(),
	};
	storage_init(&grouper->storage, &grouper->host, grouper->shape.memory_limit);
}

void
grouper_reset(Grouper *grouper)
{
	if (grouper->caller != NULL)
		ReScanExprContext(grouper->caller->curaggcontext);
	storage_reset(&grouper->storage);
	grouper->tree = NULL;
	grouper->staged_count = 0;
	grouper->group.count = 0;
}
