/*
 * What a CBT Aggregate costs.
 *
 * The constants are in units of cpu_operator_cost.  They were set so that the node's cost stands to
 * HashAggregate's as their times do, since the stock model charges nothing for a cache miss.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "agg/general_aggregate.h"
#include "agg/keys.h"
#include "agg/path.h"
#include "agg/word_aggregate.h"
#include "common/statistics.h"

#define FEW_GROUPS 20000
#define TABLE_ORDER_CORRELATION 0.99F

/* For each row: hashing a key, and starting a fast path. */
#define PLAIN_KEY_COST 0.1
#define OTHER_KEY_COST 0.3
#define WORD_AGGREGATE_COST 0.1
/* For each row: writing an argument of another aggregate to a record, and reading it back. */
#define ARGUMENT_COST 0.2
/* For each record and level of the tree: the sort, each word, a body, and each byte of that. */
#define SORT_COST 0.08
#define WORD_COST 0.015
#define BODY_COST 0.04
#define BODY_BYTE_COST 0.001

/* A leaf is merged when it has about this many records for each of its groups. */
#define MERGED_RECORDS_PER_GROUP 3
#define FOLDED_RECORDS_PER_GROUP 16
/* What remains of a hash and of a word after compression. */
#define PACKED_HASH_BYTES 6
#define PACKED_WORD_BYTES 3

/* What a row turns into. */
typedef struct Record
{
	CbtShape shape;
	PathTarget *fields;
	double operators;
	bool merges;
	bool folds;
} Record;

bool
are_few_groups(double groups)
{
	return groups < FEW_GROUPS;
}

static bool
has_slow_aggregate(Node *node, void *context)
{
	if (node != NULL && IsA(node, Aggref))
		return word_kind((Aggref *) node, STAGE_WHOLE) == WORD_NONE;
	return expression_tree_walker(node, has_slow_aggregate, context);
}

/*
 * The planner supposes that a key without statistics, such as the month of a timestamp, has as many
 * values as its columns.
 */
static bool
may_have_few_groups(PlannerInfo *root, List *keys, double rows)
{
	List *known = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		VariableStatData key;

		examine_variable(root, lfirst(cell), 0, &key);
		if (HeapTupleIsValid(key.statsTuple) || key.isunique)
			known = lappend(known, lfirst(cell));
		ReleaseVariableStats(key);
	}
	return are_few_groups(estimate_num_groups(root, known, rows, NULL, NULL));
}

/* The stock model overcharges such a scan if the index has several columns. */
static bool
reads_index_in_table_order(PlannerInfo *root, const Path *path)
{
	const IndexOptInfo *index;

	if (IsA(path, ProjectionPath))
		path = ((const ProjectionPath *) path)->subpath;
	if (!IsA(path, IndexPath))
		return false;
	index = ((const IndexPath *) path)->indexinfo;
	return fabs(first_column_correlation(root, index, InvalidOid)) >= TABLE_ORDER_CORRELATION;
}

/*
 * At aggregates without a fast path, two plans beat the tree: a small hash table, and a pass over
 * rows that lie in the order of their groups.
 */
bool
is_a_gamble(PlannerInfo *root, const Grouping *grouping, List *keys, const Path *stock)
{
	const AggPath *top = IsA(stock, AggPath) ? (const AggPath *) stock : NULL;

	if (!has_slow_aggregate((Node *) list_make2(grouping->target->exprs, grouping->having), NULL))
		return false;
	if (top != NULL && top->aggstrategy == AGG_SORTED && top->aggsplit == AGGSPLIT_SIMPLE)
		return reads_index_in_table_order(root, top->subpath);
	return may_have_few_groups(root, keys, grouping->input->rows);
}

static void
add_field(Record *record, Expr *expression)
{
	if (get_typbyval(exprType((Node *) expression)))
		record->shape.words++;
	else
		add_column_to_pathtarget(record->fields, expression, 0);
}

static void
describe_columns(Record *record, const Grouping *grouping)
{
	ListCell *cell;

	foreach(cell, grouping->keys)
	{
		SortGroupClause *clause = list_nth(grouping->clauses, foreach_current_index(cell));
		KeyKind kind = key_kind(clause->eqop, exprCollation(lfirst(cell)));

		record->operators += kind == KEY_OTHER ? OTHER_KEY_COST : PLAIN_KEY_COST;
		if (kind != KEY_BITS || list_length(grouping->keys) > 1)
			add_field(record, lfirst(cell));
	}
	foreach(cell, grouping->target->exprs)
		if (list_member(grouping->input->pathtarget->exprs, lfirst(cell)) &&
			!list_member(grouping->keys, lfirst(cell)))
			add_field(record, lfirst(cell));
}

/* Returns the operators that the stock model charges for transitions that are never called. */
static int
describe_aggregates(Record *record, const Grouping *grouping)
{
	Bitmapset *replaced = NULL;
	Bitmapset *called = NULL;
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		Aggref *aggref = lfirst(cell);
		WordKind kind = word_kind(aggref, grouping->stage);
		ListCell *argument;

		if (kind != WORD_NONE)
		{
			record->shape.words += word_state_size(kind);
			record->operators += WORD_AGGREGATE_COST;
			replaced = bms_add_member(replaced, aggref->aggtransno);
			continue;
		}
		if (bms_is_member(aggref->aggtransno, called))
			continue;
		called = bms_add_member(called, aggref->aggtransno);
		record->merges = false;
		record->folds &= can_combine(aggref);
		record->operators += ARGUMENT_COST * Max(list_length(aggref->args), 1);
		if (grouping->stage != STAGE_FINALIZE)
			foreach(argument, aggref->args)
				add_field(record, lfirst_node(TargetEntry, argument)->expr);
		else if (aggref->aggtranstype == INTERNALOID || !get_typbyval(aggref->aggtranstype))
			record->shape.usual_body += get_typavgwidth(BYTEAOID, -1);
	}
	return bms_num_members(bms_difference(replaced, called));
}

static AggClauseCosts
stock_aggregate_costs(PlannerInfo *root, const Grouping *grouping)
{
	AggClauseCosts costs = {0};
	AggSplit split = grouping->stage == STAGE_PARTIAL    ? AGGSPLIT_INITIAL_SERIAL
					 : grouping->stage == STAGE_FINALIZE ? AGGSPLIT_FINAL_DESERIAL
														 : AGGSPLIT_SIMPLE;

	if (grouping->aggregates != NIL)
		get_agg_clause_costs(root, split, &costs);
	return costs;
}

/* Each level below the root is written once, in order, and read back a fragment at a time. */
static Cost
cost_of_tree(const Record *record, double rows, double records)
{
	const CbtShape *shape = &record->shape;
	CbtLimits limits = cbt_limits(shape);
	double batches = records / limits.batch_records;
	double levels = batches > 1 ? ceil(log(batches) / log(limits.fanout)) : 0;
	double pass = SORT_COST + WORD_COST * shape->words;
	double bytes =
		PACKED_HASH_BYTES + PACKED_WORD_BYTES * shape->words + (double) shape->usual_body;
	double spilled = Max(0, 1 - (double) shape->memory_limit / 2 / (records * bytes));

	if (shape->usual_body > 0)
		pass += BODY_COST + BODY_BYTE_COST * (double) shape->usual_body;

	/* Rows that the root cannot merge go down, to be merged with a leaf's groups and written again.
	 */
	if (levels > 0 && rows > records)
		levels++;
	return rows * (1 + levels) * pass * cpu_operator_cost +
		   rows * levels * spilled * bytes / BLCKSZ * 2 * seq_page_cost;
}

Estimate
estimate_cbt(PlannerInfo *root, const Grouping *grouping)
{
	Record record = {.shape = {.words = 1, .memory_limit = get_hash_memory_limit()},
					 .fields = create_empty_pathtarget(),
					 .merges = grouping->stage != STAGE_ROWS,
					 .folds = grouping->stage != STAGE_ROWS};
	AggClauseCosts aggregates = stock_aggregate_costs(root, grouping);
	double rows = grouping->input->rows;
	double outputs = grouping->stage == STAGE_ROWS ? rows : grouping->groups;
	Estimate estimate = {.records = rows};
	QualCost projection = {0};
	Cost per_row;
	QualCost having;

	describe_columns(&record, grouping);
	record.operators -= describe_aggregates(&record, grouping);
	record.shape.usual_body += set_pathtarget_cost_width(root, record.fields)->width;
	estimate.usual_body = (int) record.shape.usual_body;
	if (record.merges || record.folds)
		estimate.records = Min(
			rows, outputs * (record.merges ? MERGED_RECORDS_PER_GROUP : FOLDED_RECORDS_PER_GROUP));

	if (grouping->target != grouping->input->pathtarget)
		projection = grouping->target->cost;
	per_row = Max(0, aggregates.transCost.per_tuple + record.operators * cpu_operator_cost);
	cost_qual_eval(&having, grouping->having, root);
	estimate.startup = grouping->input->total_cost + aggregates.transCost.startup + rows * per_row +
					   cost_of_tree(&record, rows, estimate.records) +
					   aggregates.finalCost.startup + having.startup + projection.startup;
	estimate.rows = clamp_row_est(
		outputs * clauselist_selectivity(root, grouping->having, 0, JOIN_INNER, NULL));
	estimate.total =
		estimate.startup + estimate.rows * projection.per_tuple +
		outputs * (aggregates.finalCost.per_tuple + having.per_tuple +
				   (grouping->stage == STAGE_ROWS ? cpu_operator_cost : cpu_tuple_cost));
	return estimate;
}
