/*
 * Estimates the cost of a CBT Aggregate, and the size of its tree, for path.c.
 *
 * The constants are in units of cpu_operator_cost.  The stock model charges nothing for a cache
 * miss, which is most of what HashAggregate spends on many groups.  So they do not count
 * operations: they were set to make the ratio of the two nodes' costs match the ratio of their
 * times.
 */
#include "postgres.h"

#include <math.h>

#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "agg/records/keys.h"
#include "agg/plan/path.h"
#include "agg/states/state.h"

/* For each row: hashing a key, and starting and merging one word of a fast path's state. */
#define PLAIN_KEY_COST 0.1
#define OTHER_KEY_COST 0.3
#define STATE_WORD_COST 0.04
/* For each row and grouping set: the fast grouper's table. */
#define FRONT_COST 0.1
/*
 * For each row of a DISTINCT aggregate or a percentile.  It takes far more, but the stock model
 * charges nothing for the sort that the stock node needs for each of them, which takes longer
 * still.
 */
#define SIDE_COST 0.2
/* What reading pages saves of cpu_tuple_cost, for each row that the scan returns. */
#define PAGE_READING_SAVING 0.4
/* For each record: exporting it and importing it again, in passes of the tree. */
#define EXCHANGE_PASSES 2
/* For each row that goes to the tree: writing a column for general aggregates, and reading it. */
#define ARGUMENT_COST 0.2
/* For each row and key: a lookup in the group table, at the price that HashAggregate pays. */
#define TABLE_KEY_COST 1.0
/* For each record and level of the tree: the sort, each word, a body, and each byte of that. */
#define SORT_COST 0.08
#define WORD_COST 0.015
#define BODY_COST 0.04
#define BODY_BYTE_COST 0.001

/* A leaf is merged when it has about this many records for each of its groups. */
#define MERGED_RECORDS_PER_GROUP 3
/* What remains of a hash and of a word after compression. */
#define PACKED_HASH_BYTES 6
#define PACKED_WORD_BYTES 3

/* The record that a row becomes, as far as the planner can tell. */
typedef struct Record
{
	CbtShape shape;
	PathTarget *fields;     /* those passed by reference, which make up the body */
	double operators;       /* the cost of making it */
	int replaced_functions; /* transition functions that the fast paths never call */
} Record;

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
	foreach(cell,
			(grouping->target != NULL ? grouping->target : grouping->input->pathtarget)->exprs)
		if (list_member(grouping->input->pathtarget->exprs, lfirst(cell)) &&
			!list_member(grouping->keys, lfirst(cell)))
			add_field(record, lfirst(cell));
}

static void
describe_states(Record *record, const Grouping *grouping)
{
	Bitmapset *replaced = NULL;
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		Aggref *aggref = lfirst(cell);
		StateKind kind = fast_path(aggref, grouping->stage).kind;

		if (bms_is_member(aggref->aggtransno, replaced))
			continue;
		replaced = bms_add_member(replaced, aggref->aggtransno);
		record->shape.words += state_words(kind);
		record->operators +=
			state_is_long(kind) ? OTHER_KEY_COST : STATE_WORD_COST * state_words(kind);
		if (state_is_long(kind))
			add_field(record, first_argument(aggref));
	}
	record->replaced_functions = bms_num_members(replaced);
}

/* The record holds the columns that the aggregates read: in STAGE_FINALIZE, the partial states. */
static void
describe_general_aggregates(Record *record, const Grouping *grouping)
{
	List *columns;
	ListCell *cell;

	if (grouping->stage == STAGE_FINALIZE)
		columns = grouping->input->pathtarget->exprs;
	else
		columns = pull_var_clause((Node *) grouping->aggregates,
								  PVC_RECURSE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS);
	columns = list_difference(list_concat_unique(NIL, columns), grouping->keys);
	foreach(cell, columns)
	{
		add_field(record, lfirst(cell));
		record->operators += ARGUMENT_COST;
	}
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

/* The bytes of a group in a hash table, reckoned as cost_agg() does. */
static double
hashed_bytes(PlannerInfo *root, const Grouping *grouping, const AggClauseCosts *costs)
{
	return (double) hash_agg_entry_size(list_length(root->aggtransinfos),
										grouping->input->pathtarget->width, costs->transitionSpace);
}

static double
packed_bytes(const CbtShape *shape)
{
	return PACKED_HASH_BYTES + PACKED_WORD_BYTES * shape->words + (double) shape->usual_body;
}

/* The fraction of so many records that goes to the file.  The batch takes half of the memory. */
static double
fraction_spilled(const CbtShape *shape, double records)
{
	return Max(0, 1 - (double) shape->memory_limit / 2 / (Max(records, 1) * packed_bytes(shape)));
}

/* The cost of sorting, compressing and decompressing one record. */
static Cost
cost_of_pass(const CbtShape *shape)
{
	double pass = SORT_COST + WORD_COST * shape->words;

	if (shape->usual_body > 0)
		pass += BODY_COST + BODY_BYTE_COST * (double) shape->usual_body;
	return pass * cpu_operator_cost;
}

/* Each level below the root is written once, in order, and read back a fragment at a time. */
static Cost
cost_of_tree(const CbtShape *shape, double rows, double records)
{
	CbtLimits limits = cbt_limits(shape);
	double batches = records / limits.batch_records;
	double levels = batches > 1 ? ceil(log(batches) / log(limits.fanout)) : 0;
	double spilled_bytes = fraction_spilled(shape, records) * packed_bytes(shape);

	/* If keys repeat, leaves are merged and written again, which costs about one more level. */
	if (levels > 0 && rows > records)
		levels++;
	return rows * (1 + levels) * cost_of_pass(shape) +
		   rows * levels * spilled_bytes / BLCKSZ * 2 * seq_page_cost;
}

/* The next two return what it costs to group the rows, and set the estimate's figures of the tree.
 */
static Cost
cost_of_general(PlannerInfo *root, const Grouping *grouping, const AggClauseCosts *aggregates,
				Estimate *estimate)
{
	Record record = {.shape.words = 1, .fields = create_empty_pathtarget()};
	TreeSize *tree = &estimate->tree;
	double rows = grouping->input->rows;
	double entry = hashed_bytes(root, grouping, aggregates);
	double fitting = (double) get_hash_memory_limit() / entry;
	Cost operators = 0;

	describe_columns(&record, grouping);
	describe_general_aggregates(&record, grouping);
	tree->table_entry = grouping->stage == STAGE_ROWS ? 0 : group_table_entry(grouping, entry);
	tree->records = rows;
	if (tree->table_entry > 0)
	{
		tree->records *= Max(0, 1 - fitting / grouping->groups);
		operators = rows * TABLE_KEY_COST * list_length(grouping->keys);
	}
	tree->usual_body = width_of(root, record.fields->exprs);
	record.shape.usual_body = tree->usual_body;
	record.shape.memory_limit = tree_memory_limit(tree);
	estimate->table_holds_all = tree->table_entry > 0 && tree->records == 0;
	operators += tree->records * record.operators;
	return rows * aggregates->transCost.per_tuple + operators * cpu_operator_cost +
		   cost_of_tree(&record.shape, tree->records, tree->records);
}

/* Whether the Feed will probably read the input's pages.  Only the plan can tell for sure. */
static bool
is_plain_scan(const Path *path)
{
	if (IsA(path, ProjectionPath))
		path = ((const ProjectionPath *) path)->subpath;
	return path->pathtype == T_SeqScan;
}

static void
describe_sides(PlannerInfo *root, const Grouping *grouping, Record *record, TreeSize *tree)
{
	ListCell *cell;

	foreach(cell, find_sides(grouping))
	{
		Expr *value = first_argument(lfirst(cell));

		record->operators += SIDE_COST;
		if (!get_typbyval(exprType((Node *) value)))
			tree->side_body = Max(tree->side_body, width_of(root, list_make1(value)));
	}
	tree->side_records = grouping->input->rows * list_length(grouping->sets);
}

static Cost
cost_of_fast(PlannerInfo *root, const Grouping *grouping, const AggClauseCosts *aggregates,
			 Estimate *estimate)
{
	Record record = {
		.shape.words = 1, .fields = create_empty_pathtarget(), .operators = FRONT_COST};
	TreeSize *tree = &estimate->tree;
	double rows = grouping->input->rows;
	double copies = rows * list_length(grouping->sets);
	double groups = Min(grouping->likely_groups, copies);
	double past_table;
	Cost cost;

	describe_columns(&record, grouping);
	describe_states(&record, grouping);
	describe_sides(root, grouping, &record, tree);
	tree->usual_body = width_of(root, record.fields->exprs);
	tree->records = Min(copies, grouping->groups * MERGED_RECORDS_PER_GROUP);
	record.shape.usual_body = tree->usual_body;
	record.shape.memory_limit = tree_memory_limit(tree);
	past_table = copies * Max(0, 1 - cbt_limits(&record.shape).batch_records / groups);
	cost =
		rows * (aggregates->transCost.per_tuple - record.replaced_functions * cpu_operator_cost) +
		copies * record.operators * cpu_operator_cost +
		cost_of_tree(&record.shape, past_table, Min(past_table, groups * MERGED_RECORDS_PER_GROUP));
	if (grouping->stage == STAGE_SHARED)
		cost += groups * EXCHANGE_PASSES * cost_of_pass(&record.shape);
	return Max(cost, 0) -
		   (is_plain_scan(grouping->input) ? rows * PAGE_READING_SAVING * cpu_tuple_cost : 0);
}

Estimate
estimate_cbt(PlannerInfo *root, const Grouping *grouping)
{
	AggClauseCosts aggregates = stock_aggregate_costs(root, grouping);
	double processes = grouping->stage == STAGE_SHARED ? grouping->processes : 1;
	double outputs =
		grouping->stage == STAGE_ROWS ? grouping->input->rows : grouping->groups / processes;
	Estimate estimate = {0};
	Cost grouping_cost = grouping->uses_fast_paths
							 ? cost_of_fast(root, grouping, &aggregates, &estimate)
							 : cost_of_general(root, grouping, &aggregates, &estimate);
	QualCost projection = {0};
	QualCost having;

	if (grouping->target != NULL)
		projection = grouping->target->cost;
	cost_qual_eval(&having, grouping->having, root);
	estimate.startup = grouping->input->total_cost + aggregates.transCost.startup + grouping_cost +
					   aggregates.finalCost.startup + having.startup + projection.startup;
	estimate.rows = clamp_row_est(
		outputs * clauselist_selectivity(root, grouping->having, 0, JOIN_INNER, NULL));
	estimate.total =
		estimate.startup + estimate.rows * projection.per_tuple +
		outputs * (aggregates.finalCost.per_tuple + having.per_tuple +
				   (grouping->stage == STAGE_ROWS ? cpu_operator_cost : cpu_tuple_cost));
	return estimate;
}
