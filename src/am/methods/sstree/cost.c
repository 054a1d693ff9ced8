/*
 * sstree's amcostestimate.  A pool is mapped memory, so all of the cost is CPU time.  How much of
 * the index a search reads comes from sstree_estimate(), and was measured when each tree was built.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "am/methods/sstree/sstree_method.h"
#include "am/pools/handle.h"
#include "am/repair/readiness.h"
#include "index/sstree/sstree.h"

/* Bytes read for one cpu_operator_cost, taking an operator call as 15 ns and reading as 8 GB/s. */
#define BYTES_PER_OPERATOR 128.0

/* The part of a round that does not depend on the data. */
#define OPERATORS_PER_ROUND 100

/* Over a long scan, each vector is read in several rounds, and sifted through three heaps. */
#define READS_PER_RECORD 4
#define HEAPS_PER_RECORD 3

/*
 * For a sequential scan, the planner charges the same for a distance of any length, and nothing for
 * reading the TOAST table.  So we price longer vectors as if they had this size.  Otherwise it
 * would prefer a sort that is far slower.
 */
#define LARGEST_PRICED_RECORD 512.0

/* The share of the rows that a ball is taken to hold, if no sample can tell.  People ask for what
 * is near. */
#define BALL_SELECTIVITY 0.001

static SstreeWork
index_work(Oid index_oid)
{
	Relation index = index_open(index_oid, NoLock);
	IndexHandle *handle = handle_get(index);
	SstreeWork work;

	handle_begin_read(handle, index);
	handle_end(handle, index, sstree_estimate(&handle->index, &work));
	index_close(index, NoLock);
	return work;
}

/* paths.c has estimated a ball that it derived.  The planner has for one that the user wrote. */
static double
share_in_balls(List *balls)
{
	double share = 1;
	ListCell *cell;

	foreach(cell, balls)
	{
		Selectivity estimate = lfirst_node(RestrictInfo, cell)->norm_selec;

		share = Min(share, estimate >= 0 ? estimate : BALL_SELECTIVITY);
	}
	return share;
}

void
sstree_estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup_cost,
					 Cost *total_cost, Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *index = path->indexinfo;
	SstreeWork work = index_work(index->indexoid);
	double entries = Max(index->tuples, 2);
	List *balls = get_quals_from_indexclauses(path->indexclauses);
	bool has_query = path->indexorderbys != NIL || balls != NIL;
	uint64 first_bytes = has_query ? work.first_round_bytes : work.record_bytes;
	double share = share_in_balls(balls);
	double priced = Min(1, LARGEST_PRICED_RECORD * entries / Max((double) work.record_bytes, 1));
	Cost byte_cost = priced * cpu_operator_cost / BYTES_PER_OPERATOR;
	Cost whole_scan =
		byte_cost * READS_PER_RECORD * (double) work.record_bytes +
		entries * (cpu_index_tuple_cost + cpu_operator_cost * HEAPS_PER_RECORD * log2(entries));

	*startup_cost = index_other_operands_eval_cost(root, path->indexorderbys) +
					index_other_operands_eval_cost(root, balls) +
					cpu_operator_cost * OPERATORS_PER_ROUND + byte_cost * (double) first_bytes;
	*total_cost = *startup_cost + share * whole_scan;
	*selectivity = share * clauselist_selectivity(root, add_predicate_to_index_quals(index, NIL),
												  (int) index->rel->relid, JOIN_INNER, NULL);
	*correlation = 0;
	*pages = 0;
}
