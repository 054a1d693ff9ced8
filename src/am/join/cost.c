/*
 * Prices the inner scan of a Batched Index Join; see cost.h.
 *
 * cost_index() charges random_page_cost for each page of the table, even one in shared buffers.
 * That is a hundred times what a batched fetch takes, and is why PostgreSQL prefers a hash join
 * that runs far longer.  So we look where the table is, and charge each page what it will take.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/spccache.h"

#include "am/heap/residency.h"
#include "am/join/cost.h"
#include "am/join/read_ahead.h"
#include "common/compat.h"

/*
 * These are in units of cpu_operator_cost, and were fitted to joins on five million keys beside the
 * hash joins and merge joins of the same tables.  They come on top of the method's price for each
 * entry, and of the loop's cpu_tuple_cost for each pair, which also covers handing up the inner
 * row.
 */
#define LOOKUP_OPERATORS 2     /* to copy an outer row and look up its word */
#define FETCH_OPERATORS 4      /* to test a row's visibility */
#define PAGE_VISIT_OPERATORS 8 /* to pin a shared buffer, and wait for its lines */
#define SCAN_OPERATORS 22      /* to restart an ordinary scan */

/* What is left of a descent's cost when a lookup has brought its pages into the CPU's cache. */
#define WARM_DESCENT_SHARE 0.4

/* PostgreSQL charges a search of a hash index almost nothing, yet a batch is always faster. */
#define GREATEST_SHARE_OF_STOCK 0.9

/* With fewer pages to read, asking the kernel about them would take longer than it could save. */
#define PAGES_WITHOUT_ASKING 64

/* The planner asks about a table many times, so we keep the answers until the next statement. */
#define REMEMBERED_TABLES 16

typedef struct TableSample
{
	Oid table;
	TimestampTz statement;
	double in_buffers;
	double in_memory; /* negative until it is needed */
} TableSample;

static TableSample samples[REMEMBERED_TABLES];

static TableSample
sample_table(PlannerInfo *root, const RelOptInfo *relation, double pages_to_read)
{
	Oid oid = planner_rt_fetch(relation->relid, root)->relid;
	TimestampTz statement = GetCurrentStatementStartTimestamp();
	TableSample *sample = &samples[oid % REMEMBERED_TABLES];
	Relation table = table_open(oid, NoLock);
	TableSample found;

	if (sample->table != oid || sample->statement != statement)
		*sample =
			(TableSample){oid, statement, share_in_shared_buffers(table, relation->pages), -1};
	if (pages_to_read > PAGES_WITHOUT_ASKING && sample->in_memory < 0)
		sample->in_memory = sample->in_buffers < 1 ? share_in_memory(table, relation->pages) : 1;
	table_close(table, NoLock);
	found = *sample;
	found.in_memory = Max(found.in_memory, found.in_buffers);
	return found;
}

/*
 * For so many visits to scattered pages of the table.  A page that the kernel has costs a system
 * call and a copy, as in a sequential scan, and again whenever shared buffers have lost it.
 */
static Cost
visits_cost(PlannerInfo *root, const IndexOptInfo *index, double visits)
{
	const RelOptInfo *table = index->rel;
	double pages = Max(table->pages, 1);
	double distinct = pages * (1 - exp(-visits / pages));
	double lost_share = Max(0, 1 - NBuffers / pages);
	double from_disk = index_pages_fetched(visits, table->pages, index->pages, root);
	TableSample sample = sample_table(root, table, distinct);
	double random_cost;
	double sequential_cost;

	get_tablespace_page_costs(table->reltablespace, &random_cost, &sequential_cost);
	return visits * PAGE_VISIT_OPERATORS * cpu_operator_cost +
		   (distinct * (sample.in_memory - sample.in_buffers) + (visits - distinct) * lost_share) *
			   Min(sequential_cost, random_cost) +
		   Min(from_disk, visits) * (1 - sample.in_memory) * random_cost;
}

/* As in cost_index(): the rows of one scan lie on the fewer pages, the greater the correlation. */
static double
pages_of_scan(const RelOptInfo *table, double rows, double correlation)
{
	double least = ceil(rows * table->pages / Max(table->tuples, 1));
	double together = correlation * correlation;

	return rows * (1 - together) + Min(least, rows) * together;
}

/* How many times as many rows an equality finds for the outer side's values as for any value. */
static double
skew_of_condition(PlannerInfo *root, RestrictInfo *condition, const RelOptInfo *table)
{
	Relids outer = bms_difference(condition->clause_relids, table->relids);
	SpecialJoinInfo join = {.type = T_SpecialJoinInfo,
							.min_lefthand = outer,
							.min_righthand = table->relids,
							.syn_lefthand = outer,
							.syn_righthand = table->relids,
							.jointype = JOIN_INNER};
	Selectivity for_any;

	if (bms_is_empty(outer) || condition->mergeopfamilies == NIL)
		return 1;
	for_any = clause_selectivity(root, (Node *) condition, (int) table->relid, JOIN_INNER, NULL);
	if (for_any <= 0)
		return 1;
	return Max(1, clause_selectivity(root, (Node *) condition, 0, JOIN_INNER, &join) / for_any);
}

static bool
has_only_index_conditions(const IndexPath *scan, List *join_conditions)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(scan->indexinfo->indrestrictinfo, join_conditions))
		if (!is_redundant_with_indexclauses(lfirst(cell), scan->indexclauses))
			return false;
	return true;
}

/*
 * PostgreSQL prices a parameterized scan for an average key.  If a key is frequent on both sides,
 * the loop reads all its inner rows for each of its outer ones, even if a filter then drops them.
 * A hash join would not, so we go by the two sides' lists of common values.
 */
double
key_skew(PlannerInfo *root, const IndexPath *scan, JoinType type, const JoinPathExtraData *extra)
{
	int equal_columns = 0;
	double skew = 1;
	ListCell *cell;

	/* Such a join stops at a key's first row. */
	if ((type == JOIN_SEMI || type == JOIN_ANTI) &&
		has_only_index_conditions(scan, extra->restrictlist))
		return 1;
	foreach(cell, scan->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);

		equal_columns += clause->indexcol == equal_columns && clause->rinfo->mergeopfamilies != NIL;
		skew *= skew_of_condition(root, clause->rinfo, scan->path.parent);
	}
	return scan->indexinfo->unique && equal_columns == scan->indexinfo->nkeycolumns ? 1 : skew;
}

/* What the executor tests each row by, beyond the index's conditions. */
static QualCost
filter_cost(PlannerInfo *root, const IndexPath *scan, Aim aim)
{
	List *filters = NIL;
	QualCost cost;
	ListCell *cell;

	foreach(cell,
			list_concat_copy(scan->indexinfo->indrestrictinfo, scan->path.param_info->ppi_clauses))
		if (aim == AIM_RECHECK || !is_redundant_with_indexclauses(lfirst(cell), scan->indexclauses))
			filters = lappend(filters, lfirst(cell));
	cost_qual_eval(&cost, filters, root);
	return cost;
}

typedef struct IndexEstimate
{
	Cost startup;
	Cost total;
	Selectivity selectivity;
	double correlation;
	double pages;
} IndexEstimate;

/* The method's startup cost is its descent, and the computing of the keys. */
static Cost
search_cost(PlannerInfo *root, const IndexPath *scan, const IndexEstimate *index, Aim aim,
			double rows)
{
	Cost keys =
		index_other_operands_eval_cost(root, get_quals_from_indexclauses(scan->indexclauses));
	Cost descent = Max(0, index->startup - keys);
	Cost lookup = LOOKUP_OPERATORS * cpu_operator_cost;

	if (aim >= AIM_RECHECK && rows <= LOOKUP_ROWS)
		return keys + lookup;
	return keys + lookup + SCAN_OPERATORS * cpu_operator_cost +
		   descent * (aim == AIM_NONE ? 1 : WARM_DESCENT_SHARE);
}

Path *
batched_inner_path(PlannerInfo *root, const IndexPath *scan, Aim aim, double loops, double skew)
{
	IndexPath *path = makeNode(IndexPath);
	const RelOptInfo *table = scan->path.parent;
	double fetched_share = scan->path.pathtype == T_IndexOnlyScan ? 1 - table->allvisfrac : 1;
	QualCost filter = filter_cost(root, scan, aim);
	IndexEstimate index;
	double rows;

	*path = *scan;
	loops = clamp_row_est(loops);
	((amcostestimate_function) scan->indexinfo->amcostestimate)(root, path, loops, &index.startup,
																&index.total, &index.selectivity,
																&index.correlation, &index.pages);
	rows = clamp_row_est(Min(index.selectivity * skew, 1) * table->tuples);
	path->path.startup_cost = search_cost(root, scan, &index, aim, rows);
	path->path.total_cost =
		path->path.startup_cost + (index.total - index.startup) +
		rows * (filter.per_tuple + fetched_share * FETCH_OPERATORS * cpu_operator_cost) +
		path->path.rows * path->path.pathtarget->cost.per_tuple +
		visits_cost(root, scan->indexinfo,
					loops * fetched_share * pages_of_scan(table, rows, index.correlation)) /
			loops;

	/* A hashed subquery in the filter is built once, but cost_index() too charges each scan. */
	path->path.startup_cost += filter.startup;
	path->path.total_cost = Min(path->path.total_cost + filter.startup,
								scan->path.total_cost * GREATEST_SHARE_OF_STOCK);
	path->path.startup_cost = Min(path->path.startup_cost, path->path.total_cost);
	return &path->path;
}

void
charge_for_first_rows(Path *join, const Path *outer, const Path *stock_inner,
					  const Path *batched_inner)
{
	Cost loss = Max(0, stock_inner->startup_cost - batched_inner->startup_cost);
	double rows = rows_before_reading_ahead(outer->total_cost - outer->startup_cost);

	join->startup_cost = Min(join->startup_cost + loss * Min(outer->rows, rows), join->total_cost);
}
