/*
 * Estimates the cost of a CBT Aggregate, and the size of its tree, for plan.c and hooks.c.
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
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "agg/keys.h"
#include "agg/path.h"
#include "agg/word_aggregate.h"

/* See are_few_groups(). */
#define FEW_GROUPS 20000

/* For each row: hashing a key, and starting a fast path. */
#define PLAIN_KEY_COST 0.1
#define OTHER_KEY_COST 0.3
#define WORD_AGGREGATE_COST 0.1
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
	PathTarget *fields; /* those passed by reference, which make up the body */
	double operators;   /* the cost of making it */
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
 * estimate_num_groups() supposes that a key without statistics, such as the month of a timestamp,
 * has as many values as the columns in it.  That is often far too many, so we estimate again from
 * only the keys that have statistics.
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

/*
 * At aggregates without a fast path the node gains only where a hash table would spill.  So it is
 * offered for them only if statistics promise many groups.
 */
bool
may_lose_to_hashing(PlannerInfo *root, const Grouping *grouping, List *keys)
{
	return has_slow_aggregate((Node *) list_make2(grouping->target->exprs, grouping->having),
							  NULL) &&
		   may_have_few_groups(root, keys, grouping->input->rows);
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

static void
describe_word_aggregates(Record *record, const Grouping *grouping)
{
	Bitmapset *replaced = NULL;
	ListCell *cell;

	foreach(cell, grouping->aggregates)
	{
		record->shape.words += word_state_size(word_kind(lfirst(cell), grouping->stage));
		record->operators += WORD_AGGREGATE_COST;
		replaced = bms_add_member(replaced, lfirst_node(Aggref, cell)->aggtransno);
	}

	/* The stock model charges for transition functions that a fast path never calls. */
	record->operators -= bms_num_members(replaced);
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

/* Each level below the root is written once, in order, and read back a fragment at a time. */
static Cost
cost_of_tree(const Record *record, double rows, double records)
{
	const CbtShape *shape = &record->shape;
	CbtLimits limits = cbt_limits(shape);
	double batches = records / limits.batch_records;
	double levels = batches > 1 ? ceil(log(batches) / log(limits.fanout)) : 0;
	double pass = SORT_COST + WORD_COST * shape->words;
	double spilled_bytes = fraction_spilled(shape, records) * packed_bytes(shape);

	if (shape->usual_body > 0)
		pass += BODY_COST + BODY_BYTE_COST * (double) shape->usual_body;

	/* If keys repeat, leaves are merged and written again, which costs about one more level. */
	if (levels > 0 && rows > records)
		levels++;
	return rows * (1 + levels) * pass * cpu_operator_cost +
		   rows * levels * spilled_bytes / BLCKSZ * 2 * seq_page_cost;
}

/* Returns what it costs to bring the rows together, and sets the estimate's figures of the tree. */
static Cost
cost_of_grouping(PlannerInfo *root, const Grouping *grouping, const AggClauseCosts *aggregates,
				 Estimate *estimate)
{
	Record record = {.shape.words = 1, .fields = create_empty_pathtarget()};
	bool are_words = grouping->uses_fast_paths;
	TreeSize *tree = &estimate->tree;
	double rows = grouping->input->rows;
	double tree_rows = rows;
	double entry = hashed_bytes(root, grouping, aggregates);
	double fitting = (double) get_hash_memory_limit() / entry;
	Cost operators = 0;

	describe_columns(&record, grouping);
	if (are_words)
		describe_word_aggregates(&record, grouping);
	else
		describe_general_aggregates(&record, grouping);
	tree->table_entry = are_words ? 0 : group_table_entry(grouping, entry);
	if (tree->table_entry > 0)
	{
		tree_rows *= Max(0, 1 - fitting / grouping->groups);
		operators = rows * TABLE_KEY_COST * list_length(grouping->keys);
	}
	tree->usual_body = set_pathtarget_cost_width(root, record.fields)->width;
	tree->records = tree_rows;
	if (are_words && grouping->stage != STAGE_ROWS)
		tree->records = Min(rows, grouping->groups * MERGED_RECORDS_PER_GROUP);
	record.shape.usual_body = tree->usual_body;
	record.shape.memory_limit = tree_memory_limit(tree);
	estimate->table_holds_all = tree->table_entry > 0 && tree_rows == 0;
	operators += tree_rows * record.operators;
	return Max(0, rows * aggregates->transCost.per_tuple + operators * cpu_operator_cost) +
		   cost_of_tree(&record, tree_rows, tree->records);
}

Estimate
estimate_cbt(PlannerInfo *root, const Grouping *grouping)
{
	AggClauseCosts aggregates = stock_aggregate_costs(root, grouping);
	double outputs = grouping->stage == STAGE_ROWS ? grouping->input->rows : grouping->groups;
	Estimate estimate = {0};
	Cost grouping_cost = cost_of_grouping(root, grouping, &aggregates, &estimate);
	QualCost projection = {0};
	QualCost having;

	if (grouping->target != grouping->input->pathtarget)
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
