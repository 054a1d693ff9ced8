/*
 * Turns an order by lower bounds into an order by true distances.  See reorder.h.
 *
 * The executor would do this if the scan set xs_recheckorderby, but its reorder queue keeps a copy
 * of every row that it cannot return yet, whatever work_mem says.  Where the bounds are loose, that
 * is the whole table.  It also computes the distance before it applies the query's filter, and so
 * raises errors for rows that a sort would never see.
 *
 * The queue here holds only a distance and a row number for each row.  When it fills its share of
 * work_mem, it drops its farther half.  A query with a LIMIT seldom gets that far.  One that does
 * reads the matches again, and sorts those beyond what the queue kept in a tuplesort.
 *
 * The scan needs no hold against VACUUM, since every row that is queued is visible to its snapshot.
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/heap/heap_lookahead.h"
#include "am/methods/fbrtree/reorder.h"
#include "am/methods/fbrtree/row_distance.h"
#include "am/pools/old_snapshot.h"
#include "am/scan.h"

/* A position in the scan's order: by rank_of_distance(), and then by row. */
typedef union Position
{
	struct
	{
		uint64 rank;
		RowId row;
	};
	uint64 words[2];
} Position;

#define BEFORE_ALL ((Position){.rank = 0, .row = 0})
#define AFTER_ALL ((Position){.rank = PG_UINT64_MAX, .row = PG_UINT64_MAX})

/* A distance of NULL comes after all others, even NaN. */
#define NULL_RANK PG_UINT64_MAX

typedef struct QueuedRow
{
	pairingheap_node node; /* first, so that it can be cast */
	Position position;
} QueuedRow;

/* The queue gets half of work_mem, and palloc() makes a QueuedRow take up to 80 bytes. */
#define WORK_MEM_PER_QUEUED_ROW 160

struct Reorder
{
	Matches *matches;
	uint32 taken; /* from the batch of matches */
	RowDistance *row_distance;
	HeapLookahead lookahead;
	MemoryContext memory; /* lasts until the next rescan */
	Datum operand;        /* detoasted */
	bool operand_is_varlena;

	pairingheap queue;
	int64 queue_length;
	bool has_ceiling; /* the queue has dropped rows... */
	Position ceiling; /* ...and takes none beyond this */
	WordSort *rest;   /* the rows beyond the ceiling, once they are wanted */
};

static uint64
rank_of_distance(double distance)
{
	uint64 rank = fbrtree_distance_rank(distance);

	return Min(rank, NULL_RANK - 1);
}

static bool
precedes(Position a, Position b)
{
	return a.rank < b.rank || (a.rank == b.rank && a.row < b.row);
}

/* A pairingheap has its greatest node first. */
static int
compare_queued_rows(const pairingheap_node *a, const pairingheap_node *b, void *context)
{
	return precedes(((const QueuedRow *) a)->position, ((const QueuedRow *) b)->position) ? 1 : -1;
}

Reorder *
reorder_begin(Matches *matches)
{
	Reorder *reorder = palloc0(sizeof(Reorder));

	reorder->matches = matches;
	reorder->row_distance = row_distance_begin(matches->scan);
	reorder->memory =
		AllocSetContextCreate(CurrentMemoryContext, "fbrtree reorder", ALLOCSET_DEFAULT_SIZES);
	reorder->operand_is_varlena = get_typlen(matches->scan->orderByData[0].sk_subtype) == -1;
	reorder->queue.ph_compare = compare_queued_rows;
	return reorder;
}

static void
forget_rest(Reorder *reorder)
{
	if (reorder->rest != NULL)
		word_sort_end(reorder->rest);
	reorder->rest = NULL;
}

void
reorder_start(Reorder *reorder)
{
	const ScanKeyData *order = &reorder->matches->scan->orderByData[0];
	MemoryContext caller;

	Assert(search_needs_reorder(&reorder->matches->search));
	forget_rest(reorder);
	MemoryContextReset(reorder->memory);
	pairingheap_reset(&reorder->queue);
	reorder->taken = 0;
	reorder->queue_length = 0;
	reorder->has_ceiling = false;
	caller = MemoryContextSwitchTo(reorder->memory);
	reorder->operand = reorder->operand_is_varlena
						   ? PointerGetDatum(PG_DETOAST_DATUM(order->sk_argument))
						   : order->sk_argument;
	MemoryContextSwitchTo(caller);
}

void
reorder_end(Reorder *reorder)
{
	forget_rest(reorder);
	row_distance_end(reorder->row_distance);
}

static bool
read_matches(Reorder *reorder)
{
	Matches *matches = reorder->matches;

	if (!matches_next_batch(matches))
		return false;
	reorder->taken = 0;
	for (uint32 i = 0; i < matches->batch.count; i++)
		scan_require_possible_row(matches->scan, matches->batch.matches[i].row);
	return true;
}

/* The next match, which is not taken yet, or NULL at the end. */
static const FbrMatch *
peek(Reorder *reorder)
{
	const Matches *matches = reorder->matches;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (reorder->taken == matches->batch.count)
		{
			if (!read_matches(reorder))
				return NULL;
		}
		else if (search_test(&matches->search, &matches->batch.matches[reorder->taken], NULL) ==
				 MATCH_REJECTED)
			reorder->taken++;
		else
			return &matches->batch.matches[reorder->taken];
	}
}

/* Neither this match nor a later one can have a true position before the result.  NULLs aside. */
static Position
lower_bound(const Matches *matches, const FbrMatch *match)
{
	const Search *search = &matches->search;

	if (match == NULL || match->key == NULL)
		return AFTER_ALL;
	if (search->query.order == FBR_UNORDERED)
		return BEFORE_ALL;

	/* A later match with a smaller row may have a distance that converts to the same number. */
	if (search->least_distance != NULL && match->distance > 0)
		return (Position){.rank =
							  rank_of_distance(search->least_distance(search, match->distance))};
	return (Position){.rank = rank_of_distance(match->distance), .row = match->row};
}

/*
 * Takes the match that peek() gave, and finds its true position.  Returns false if its row is
 * invisible.  A row that the operator fails for comes as early as its key allows.  The executor
 * computes the sort key of each row that passes the filter, and raises the error then.
 */
static bool
take(Reorder *reorder, const FbrMatch *match, Position *position)
{
	Matches *matches = reorder->matches;
	Position least = lower_bound(matches, match);
	RowOutcome outcome;
	double distance;

	if (++reorder->taken + 1 < matches->batch.count)
		heap_look_ahead(&reorder->lookahead, matches->scan->heapRelation, match[2].row);
	outcome = row_distance_measure(reorder->row_distance, match->row, reorder->operand, &distance);

	/* The driver never sees an invisible row, which may be one that was pruned too early. */
	if (unlikely(snapshots_can_expire()))
		old_snapshot_check(matches->scan->indexRelation, matches->scan->xs_snapshot, &match->row,
						   1);
	position->rank = outcome == ROW_MEASURED ? rank_of_distance(distance)
					 : outcome == ROW_NULL   ? NULL_RANK
											 : least.rank;
	position->row = match->row;
	if (precedes(*position, least))
		ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
				errmsg("index \"%s\" has a key that is farther away than its row",
					   RelationGetRelationName(matches->scan->indexRelation)),
				errhint("Please REINDEX it."));
	return outcome != ROW_INVISIBLE;
}

static Position
dequeue(Reorder *reorder)
{
	QueuedRow *first = (QueuedRow *) pairingheap_remove_first(&reorder->queue);
	Position position = first->position;

	pfree(first);
	reorder->queue_length--;
	return position;
}

static void
drop_farther_half(Reorder *reorder)
{
	int64 kept_length = reorder->queue_length / 2;
	pairingheap kept = {.ph_compare = compare_queued_rows};

	for (int64 i = 0; i < kept_length; i++)
	{
		QueuedRow *first = (QueuedRow *) pairingheap_remove_first(&reorder->queue);

		reorder->ceiling = first->position;
		pairingheap_add(&kept, &first->node);
	}
	while (!pairingheap_is_empty(&reorder->queue))
		dequeue(reorder);
	reorder->queue = kept;
	reorder->queue_length = kept_length;
	reorder->has_ceiling = true;
}

static void
enqueue(Reorder *reorder, Position position)
{
	QueuedRow *queued;

	if (reorder->has_ceiling && precedes(reorder->ceiling, position))
		return;
	queued = MemoryContextAlloc(reorder->memory, sizeof(QueuedRow));
	queued->position = position;
	pairingheap_add(&reorder->queue, &queued->node);
	if (++reorder->queue_length > (int64) work_mem * 1024 / WORK_MEM_PER_QUEUED_ROW)
		drop_farther_half(reorder);
}

/*
 * Every row up to the ceiling has been returned.  The snapshot sees the same rows in this second
 * pass as in the first, so the others are exactly those beyond the ceiling.  The pass leaves the
 * matches at their first NULL.
 */
static void
sort_the_rest(Reorder *reorder)
{
	MemoryContext caller = MemoryContextSwitchTo(reorder->memory);
	const FbrMatch *match;
	Position position;

	Assert(pairingheap_is_empty(&reorder->queue));
	reorder->rest = word_sort_begin(lengthof(position.words), lengthof(position.words), false);
	MemoryContextSwitchTo(caller);
	matches_start(reorder->matches);
	reorder->taken = 0;
	while ((match = peek(reorder)) != NULL && match->key != NULL)
		if (take(reorder, match, &position) && precedes(reorder->ceiling, position))
			word_sort_put(reorder->rest, position.words);
	word_sort_perform(reorder->rest);
	reorder->has_ceiling = false;
}

/*
 * Takes the match that peek() gave without fetching its row, if even its greatest distance puts it
 * before every other.  The executor then tests its visibility, as in any index scan.
 */
static bool
take_if_surely_next(Reorder *reorder, const FbrMatch *match, Position *position)
{
	const Matches *matches = reorder->matches;
	const Search *search = &matches->search;

	if (search->greatest_distance == NULL || search->query.order == FBR_UNORDERED ||
		reorder->has_ceiling || reorder->taken + 1 >= matches->batch.count)
		return false;
	position->rank = rank_of_distance(search->greatest_distance(search, match));
	position->row = match->row;
	if (position->rank >= lower_bound(matches, match + 1).rank ||
		(!pairingheap_is_empty(&reorder->queue) &&
		 position->rank >= ((QueuedRow *) pairingheap_first(&reorder->queue))->position.rank))
		return false;
	if (++reorder->taken + 1 < matches->batch.count)
		heap_look_ahead(&reorder->lookahead, matches->scan->heapRelation, match[2].row);
	return true;
}

/* Returns false once only NULLs are left. */
static bool
next_position(Reorder *reorder, Position *position)
{
	while (reorder->rest == NULL)
	{
		const FbrMatch *match = peek(reorder);
		Position least = lower_bound(reorder->matches, match);

		if (!pairingheap_is_empty(&reorder->queue) &&
			precedes(((QueuedRow *) pairingheap_first(&reorder->queue))->position, least))
		{
			*position = dequeue(reorder);
			return true;
		}
		if (reorder->has_ceiling && precedes(reorder->ceiling, least))
			sort_the_rest(reorder);
		else if (match == NULL || match->key == NULL)
			return false;
		else if (take_if_surely_next(reorder, match, position))
			return true;
		else if (take(reorder, match, position))
			enqueue(reorder, *position);
	}
	if (word_sort_get(reorder->rest, position->words))
		return true;
	forget_rest(reorder);
	return false;
}

bool
reorder_next(Reorder *reorder, RowId *row)
{
	const FbrMatch *null_match;
	Position position;

	if (next_position(reorder, &position))
	{
		*row = position.row;
		return true;
	}
	null_match = peek(reorder);
	if (null_match == NULL)
		return false;
	reorder->taken++;
	*row = null_match->row;
	return true;
}
