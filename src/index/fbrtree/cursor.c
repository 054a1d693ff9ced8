/*
 * Searches that can be suspended.  Each batch is one round, a search from the root in one epoch,
 * and nothing that a cursor keeps between rounds depends on the shape of the tree.
 *
 * An ordered search resumes after the last distance and row.  If a round has left some ties at that
 * distance unread, the cursor remembers those that it did return, and resumes before them all.  An
 * unordered one takes what it meets first, and remembers those rows.  Before they become too many,
 * it goes on in the order of one coordinate, a slab of the window at a time.
 */
#include "index/fbrtree/nearest.h"
#include "pmem/assertion.h"

/* Serves LIMIT 10 in one round, though a row or two be dead. */
#define FIRST_ORDERED_BATCH 12
#define ORDERED_GROWTH 4

/* Most windows hold fewer. */
#define FIRST_UNORDERED_BATCH 128
#define UNORDERED_GROWTH 8

/* Rows are remembered from batches up to this size, so that their set stays in the cache. */
#define LARGEST_REMEMBERED_BATCH 8192

/*
 * A cursor is stalled when a round of the largest size examines this many entries for each match.
 */
#define EXAMINED_PER_MATCH 24

/* The frontier of a round may hold as many nodes as a batch holds matches, or this many. */
#define LEAST_FRONTIER_LIMIT 1024

#define LARGEST_BATCH (1U << 22)

typedef enum Phase
{
	PHASE_VALUES,
	PHASE_NULLS,
	PHASE_DONE
} Phase;

struct FbrCursor
{
	const PoolHost *host;
	uint32_t batch_limit;

	const FbrQuery *query;
	Phase phase;
	uint32_t batch_size;
	WordSet returned;      /* rows that came before there was an order, or out of it */
	const FbrQuery *order; /* the query, "slabs", or NULL as yet */
	Place floor;
	FbrQuery slabs;

	Listed listed;
	Candidates candidates;
	Array frontier;
	Array matches;
	Array keys;
};

FbrCursor *
fbrtree_cursor_create(const PoolHost *host, const FbrShape *shape, size_t memory)
{
	FbrCursor *cursor = memset(host->allocate(sizeof(FbrCursor)), 0, sizeof(FbrCursor));

	/* A round may gather a quarter more than it wants, and arrays grow by half. */
	size_t limit = memory / 2 /
				   (sizeof(Candidate) + sizeof(FbrMatch) + fbr_key_length(shape) * sizeof(double));

	limit = limit < LARGEST_BATCH ? limit : LARGEST_BATCH;
	cursor->host = host;
	cursor->batch_limit = limit > FIRST_ORDERED_BATCH ? (uint32_t) limit : FIRST_ORDERED_BATCH;
	cursor->phase = PHASE_DONE;
	return cursor;
}

void
fbrtree_cursor_destroy(FbrCursor *cursor)
{
	Array *arrays[] = {&cursor->returned.table, &cursor->listed.items, &cursor->candidates.array,
					   &cursor->frontier,       &cursor->matches,      &cursor->keys};

	for (size_t i = 0; i < sizeof(arrays) / sizeof(arrays[0]); i++)
		array_release(arrays[i], cursor->host);
	cursor->host->release(cursor);
}

uint32_t
fbrtree_cursor_batch_limit(const FbrCursor *cursor)
{
	return cursor->batch_limit;
}

uint64_t
fbrtree_distance_rank(double distance)
{
	return rank_of(distance);
}

static void
set_batch_size(FbrCursor *cursor, uint32_t size)
{
	cursor->batch_size = size < cursor->batch_limit ? size : cursor->batch_limit;
}

static void
begin_phase(FbrCursor *cursor, Phase phase)
{
	const FbrQuery *query = cursor->query;

	cursor->phase = phase == PHASE_NULLS && !query->nulls ? PHASE_DONE : phase;
	cursor->order = phase == PHASE_VALUES && query->order != FBR_UNORDERED ? query : NULL;
	cursor->returned.count = 0;
	cursor->floor = 0;
	set_batch_size(cursor, cursor->order != NULL ? FIRST_ORDERED_BATCH : FIRST_UNORDERED_BATCH);
}

void
fbrtree_cursor_start(FbrCursor *cursor, const FbrQuery *query)
{
	cursor->query = query;
	begin_phase(cursor, query->values ? PHASE_VALUES : PHASE_NULLS);
}

/* Searches the trees that a phase covers, but not the lists. */
static PoolStatus
search_trees(Search *search, const Tree *tree, const double *least, const double *most)
{
	Tree unbounded = *tree;

	POOL_TRY(fbr_search_tree(search, tree, least, most));
	unbounded.kind = TREE_UNBOUNDED;
	return tree->kind == TREE_FINITE ? fbr_search_tree(search, &unbounded, least, most) : POOL_OK;
}

static PoolStatus
read_lists(FbrCursor *cursor, const Tree *tree, const double *least, const double *most)
{
	cursor->listed.count = 0;
	return tree->kind == TREE_FINITE ? fbr_futures_read(tree, least, most, &cursor->listed)
									 : POOL_OK;
}

typedef struct Gathering
{
	Search search; /* first, so that it can be cast */
	FbrCursor *cursor;
} Gathering;

static void
gather(Search *search, const double *items, uint64_t matches)
{
	FbrCursor *cursor = ((Gathering *) search)->cursor;
	const Format *leaf = &search->window.tree->leaf;
	Candidate *candidates = candidates_reserve(&cursor->candidates, cursor->host, MASK_BITS);
	uint32_t count = cursor->candidates.count;

	FOR_EACH_SLOT(slot, matches)
	{
		const double *item = items + slot * leaf->stride;

		candidates[count] = (Candidate){item_row(item, leaf->length), 0, item};
		count += !word_set_has(&cursor->returned, candidates[count].row);
	}
	cursor->candidates.count = count;
	search->stopped = count >= cursor->batch_size;
}

static void
remember_rows(FbrCursor *cursor, uint32_t first)
{
	const Candidate *candidates = cursor->candidates.array.data;

	for (uint32_t i = first; i < cursor->candidates.count; i++)
		fbr_word_set_add(&cursor->returned, cursor->host, candidates[i].row);
}

static double
slab_distance(const FbrQuery *query, const double *key)
{
	return key[query->axis];
}

/* Slabs are cut across the axis on which the latest matches spread most. */
static void
begin_slabs(FbrCursor *cursor, const Tree *tree, const double *least, const double *most)
{
	const Candidate *candidates = cursor->candidates.array.data;
	int dimensions = tree->dimensions;
	FbrQuery *slabs = &cursor->slabs;
	double box[FBR_MAX_KEY_LENGTH] = {0};

	*slabs = (FbrQuery){.order = FBR_ASCENDING, .distance = slab_distance};
	memcpy(slabs->least, least, (size_t) tree->leaf.length * sizeof(double));
	memcpy(slabs->most, most, (size_t) tree->leaf.length * sizeof(double));
	box_clear(box, dimensions);
	for (uint32_t i = 0; i < cursor->candidates.count; i++)
		if (all_finite(candidates[i].key, dimensions))
			box_extend(box, dimensions, candidates[i].key, candidates[i].key);
	for (int axis = 1; axis < dimensions; axis++)
		if (box[dimensions + axis] - box[axis] > box[dimensions + slabs->axis] - box[slabs->axis])
			slabs->axis = axis;
	cursor->order = slabs;
}

static PoolStatus
run_unordered_round(FbrCursor *cursor, const Tree *tree, bool *more)
{
	const double *least = tree->kind == TREE_NULLS ? fbr_nulls_least : cursor->query->least;
	const double *most = tree->kind == TREE_NULLS ? fbr_nulls_most : cursor->query->most;
	uint32_t from_lists;
	Gathering gathering;

	gathering.search.take = gather;
	gathering.search.stopped = false;
	gathering.cursor = cursor;
	POOL_TRY(read_lists(cursor, tree, least, most));
	fbr_search_listed(&gathering.search, tree, &cursor->listed);
	remember_rows(cursor, 0);
	from_lists = cursor->candidates.count;
	POOL_TRY(search_trees(&gathering.search, tree, least, most));
	*more = gathering.search.stopped;
	if (!*more)
		return POOL_OK;
	remember_rows(cursor, from_lists);
	if (cursor->batch_size >= LARGEST_REMEMBERED_BATCH || cursor->batch_size == cursor->batch_limit)
		begin_slabs(cursor, tree, least, most);
	set_batch_size(cursor, cursor->batch_size * UNORDERED_GROWTH);
	return POOL_OK;
}

static bool
may_cut_ties(const FbrCursor *cursor)
{
	const FbrQuery *order = cursor->order;
	size_t remembered = cursor->returned.count + cursor->batch_size;

	return order->ties_are_unordered && order->order != FBR_ASCENDING &&
		   order->order != FBR_DESCENDING && remembered < LARGEST_REMEMBERED_BATCH &&
		   remembered < cursor->batch_limit;
}

/* The candidates are sorted, so those at the last distance come last. */
static void
resume_before_ties(FbrCursor *cursor, Place ceiling)
{
	const Candidate *candidates = cursor->candidates.array.data;
	Place before_ties = ceiling >> 64 << 64;
	uint32_t first = cursor->candidates.count;

	while (first > 0 && place_of(&candidates[first - 1]) > before_ties)
		first--;
	remember_rows(cursor, first);
	if (before_ties > cursor->floor)
		cursor->floor = before_ties;
}

static PoolStatus
run_ordered_round(FbrCursor *cursor, const Tree *tree, bool *more, bool *is_stalled)
{
	Round round = {.query = cursor->order,
				   .skipped = &cursor->returned,
				   .candidates = &cursor->candidates,
				   .frontier = &cursor->frontier,
				   .frontier_limit = cursor->batch_limit > LEAST_FRONTIER_LIMIT
										 ? cursor->batch_limit
										 : LEAST_FRONTIER_LIMIT,
				   .wanted = cursor->batch_size,
				   .floor = cursor->floor,
				   .ceiling = PLACE_LAST,
				   .may_cut_ties = may_cut_ties(cursor)};
	Tree unbounded = *tree;

	POOL_TRY(read_lists(cursor, tree, round.query->least, round.query->most));
	POOL_TRY(fbr_round_search(&round, tree, &cursor->listed));
	unbounded.kind = TREE_UNBOUNDED;
	if (tree->kind == TREE_FINITE)
		POOL_TRY(fbr_round_search(&round, &unbounded, NULL));

	/* A slab needs no order, unless to find an entry that was met in a list and in the tree. */
	if (cursor->order == cursor->query || cursor->listed.count > 0)
		fbr_candidates_sort(&cursor->candidates);
	*more = round.ceiling != PLACE_LAST;
	if (round.has_cut_ties)
		resume_before_ties(cursor, round.ceiling);
	else
		cursor->floor = round.ceiling;
	*is_stalled = *more && cursor->phase == PHASE_VALUES &&
				  cursor->batch_size == cursor->batch_limit &&
				  round.examined / EXAMINED_PER_MATCH > cursor->batch_limit;
	set_batch_size(cursor, cursor->batch_size * ORDERED_GROWTH);
	return POOL_OK;
}

static void
copy_out(FbrCursor *cursor, const Tree *tree, FbrBatch *batch)
{
	const Candidate *candidates = cursor->candidates.array.data;
	uint32_t count = cursor->candidates.count;
	int length = tree->kind == TREE_NULLS ? 0 : tree->leaf.length;
	double *key = array_reserve(&cursor->keys, cursor->host, sizeof(double) * count * length);

	batch->matches = array_reserve(&cursor->matches, cursor->host, sizeof(FbrMatch) * count);
	batch->count = count;
	for (uint32_t i = 0; i < count; i++)
	{
		batch->matches[i] =
			(FbrMatch){candidates[i].row, rank_value(candidates[i].rank), length > 0 ? key : NULL};
		for (int j = 0; j < length; j++)
			*key++ = candidates[i].key[j];
	}
}

PoolStatus
fbrtree_cursor_next(FbrCursor *cursor, const PoolIndex *index, FbrBatch *batch)
{
	Tree tree = fbr_tree_of(index, cursor->phase == PHASE_NULLS ? TREE_NULLS : TREE_FINITE);
	bool more = false;

	*batch = (FbrBatch){0};
	if (cursor->phase == PHASE_DONE)
		return POOL_OK;
	cursor->candidates.count = 0;
	POOL_TRY(cursor->order == NULL ? run_unordered_round(cursor, &tree, &more)
								   : run_ordered_round(cursor, &tree, &more, &batch->is_stalled));
	copy_out(cursor, &tree, batch);
	if (!more)
		begin_phase(cursor, cursor->phase == PHASE_VALUES ? PHASE_NULLS : PHASE_DONE);
	batch->more = cursor->phase != PHASE_DONE;
	return POOL_OK;
}

typedef struct Drain
{
	const FbrCursor *cursor;
	FbrVisitor visit;
	void *context;
} Drain;

static void
show_remaining(void *context, const FbrMatch *matches, uint32_t count)
{
	const Drain *drain = context;
	const FbrCursor *cursor = drain->cursor;

	for (uint32_t i = 0; i < count; i++)
	{
		Candidate candidate = {matches[i].row, 0, matches[i].key};

		if (word_set_has(&cursor->returned, candidate.row))
			continue;
		candidate.rank = rank_of(cursor->order->distance(cursor->order, candidate.key));
		if (place_of(&candidate) > cursor->floor)
			drain->visit(drain->context,
						 &(FbrMatch){candidate.row, rank_value(candidate.rank), candidate.key}, 1);
	}
}

PoolStatus
fbrtree_cursor_drain(FbrCursor *cursor, const PoolIndex *index, FbrVisitor visit, void *context)
{
	FbrQuery values = *cursor->query;

	CORE_ASSERT(cursor->phase == PHASE_VALUES && cursor->order != NULL);
	values.nulls = false;
	POOL_TRY(fbrtree_search(index, &values, show_remaining, &(Drain){cursor, visit, context}));
	begin_phase(cursor, PHASE_NULLS);
	return POOL_OK;
}
