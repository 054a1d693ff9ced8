/*
 * Answers pmaccel_knn() by searching the sstree indexes directly.  Called by knn.c.
 *
 * As many queries as fit work_mem share one round (sstree/round.h), so the index is read once for
 * all of them.  Each result's row is then fetched to test its visibility.  A query that is left
 * with fewer than k rows goes on alone, in larger rounds.  Partitions are searched in turn, and
 * their answers merged.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/functions/knn.h"
#include "am/methods/sstree/round.h"
#include "am/pools/old_snapshot.h"
#include "am/repair/readiness.h"

/* Beyond this many, queries gain nothing from sharing a round. */
#define MOST_QUERIES_IN_A_ROUND 4096

/* The best matches of one query so far, in order. */
typedef struct Answer
{
	KnnMatch *matches; /* room for k, and for k more from the partition being searched */
	size_t count;
} Answer;

typedef struct PartitionSearch
{
	const KnnCall *call;
	const KnnPartition *partition;
	IndexHandle *handle;
	IndexFetchTableData *fetch;
	TupleTableSlot *slot;
	HeapLookahead lookahead;
} PartitionSearch;

static void
raise_misfit(const PartitionSearch *search)
{
	const KnnCall *call = search->call;

	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("cannot compare a query of %u dimensions with the vectors in index \"%s\"",
				   sstree_vector_dimensions(&call->type.shape, call->queries, call->query_size),
				   RelationGetRelationName(search->partition->index)));
}

/* Stops once the answer has "enough" matches. */
static void
take_visible(PartitionSearch *search, const SstreeNeighbor *found, uint32 count, Answer *answer,
			 size_t enough)
{
	prefetch_neighbors(&search->lookahead, search->partition->table, found, count);
	old_snapshot_check(search->partition->index, GetActiveSnapshot(), NULL, 0);
	for (uint32 i = 0; i < count && answer->count < enough; i++)
	{
		KnnMatch match = {.rank = found[i].rank,
						  .table = RelationGetRelid(search->partition->table)};
		bool has_more = false;
		bool is_visible;

		CHECK_FOR_INTERRUPTS();
		row_to_tid(found[i].row, &match.tid);
		pgstat_count_index_tuples(search->partition->index, 1);

		/* This moves the tid along a HOT chain, to the visible version. */
		is_visible = table_index_fetch_tuple(search->fetch, &match.tid, GetActiveSnapshot(),
											 search->slot, &has_more, NULL);
		old_snapshot_check(search->partition->index, GetActiveSnapshot(), &found[i].row, 1);
		if (!is_visible)
			continue;
		pgstat_count_heap_fetch(search->partition->index);
		if (match.rank == SSTREE_RANK_MISFIT)
			raise_misfit(search);
		answer->matches[answer->count++] = match;
	}
}

static void
go_on_alone(PartitionSearch *search, SstreeScan *scan, uint32 wanted, Answer *answer, size_t enough)
{
	while (answer->count < enough && !scan->finished)
	{
		SstreeNeighbor *found;
		uint32 count;

		wanted = next_round_size(wanted);
		found = palloc(wanted * sizeof(SstreeNeighbor));
		search_round(search->handle, search->partition->index, scan, 1, wanted, found, &count);
		take_visible(search, found, count, answer, enough);
		pfree(found);
	}
}

static int
compare_matches(const void *left, const void *right)
{
	const KnnMatch *a = left;
	const KnnMatch *b = right;

	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	if (a->table != b->table)
		return a->table < b->table ? -1 : 1;
	return ItemPointerCompare((ItemPointer) &a->tid, (ItemPointer) &b->tid);
}

static void
search_partition(PartitionSearch *search, uint32 first, uint32 count, Answer *answers)
{
	const KnnCall *call = search->call;
	uint32 wanted = calibrated_round_size(call->k, 1 - sstree_recall);
	SstreeScan *scans = palloc(count * sizeof(SstreeScan));
	SstreeNeighbor *found = palloc((size_t) count * wanted * sizeof(SstreeNeighbor));
	uint32 *found_counts = palloc(count * sizeof(uint32));

	for (uint32 i = 0; i < count; i++)
		scans[i] = (SstreeScan){.query = knn_query(call, first + i),
								.query_size = call->query_size,
								.traversal = sstree_traversal,
								.metric = call->metric,
								.miss_rate = 1 - sstree_recall};
	search_round(search->handle, search->partition->index, scans, count, wanted, found,
				 found_counts);
	for (uint32 i = 0; i < count; i++)
	{
		Answer *answer = &answers[i];
		size_t earlier = answer->count;

		take_visible(search, found + (size_t) i * wanted, found_counts[i], answer,
					 earlier + call->k);
		go_on_alone(search, &scans[i], wanted, answer, earlier + call->k);
		if (earlier > 0)
			qsort(answer->matches, answer->count, sizeof(KnnMatch), compare_matches);
		answer->count = Min(answer->count, call->k);
	}
}

static void
visit_partition(const KnnCall *call, const KnnPartition *partition, uint32 first, uint32 count,
				Answer *answers)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "sstree round", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PartitionSearch search = {.call = call,
							  .partition = partition,
							  .handle = handle_get(partition->index),
							  .fetch = table_index_fetch_begin(partition->table),
							  .slot = table_slot_create(partition->table, NULL)};

	make_current(search.handle, partition->index);
	PredicateLockRelation(partition->index, GetActiveSnapshot());
	pgstat_count_index_scan(partition->index);
	search_partition(&search, first, count, answers);
	ExecDropSingleTupleTableSlot(search.slot);
	table_index_fetch_end(search.fetch);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

static void
answer_together(const KnnCall *call, List *partitions, uint32 first, uint32 count)
{
	Answer *answers = palloc(count * sizeof(Answer));
	size_t capacity = (size_t) call->k * Min(list_length(partitions), 2);
	ListCell *cell;

	for (uint32 i = 0; i < count; i++)
		answers[i] = (Answer){.matches = palloc(capacity * sizeof(KnnMatch))};
	foreach(cell, partitions)
		visit_partition(call, lfirst(cell), first, count, answers);
	for (uint32 i = 0; i < count; i++)
	{
		for (uint32 position = 0; position < answers[i].count; position++)
			knn_put(call, first + i, position, &answers[i].matches[position]);
		pfree(answers[i].matches);
	}
	pfree(answers);
}

void
knn_search_pools(const KnnCall *call, List *partitions)
{
	uint32 together;

	Assert(call->k <= round_size_limit());
	if (call->k == 0)
		return;
	together = Min(round_size_limit() / call->k, MOST_QUERIES_IN_A_ROUND);
	for (uint32 first = 0; first < call->query_count; first += together)
		answer_together(call, partitions, first, Min(together, call->query_count - first));
}
