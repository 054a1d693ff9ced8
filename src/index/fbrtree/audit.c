/*
 * contains() and walk(), with which the host compares a pool in use with its own record.
 *
 * A walk cannot leave marks in the tree as a sweep does, and splits move entries between nodes
 * while it pauses.  So it reads through a cursor, in the order of the first coordinate.
 */
#include "index/fbrtree/operations.h"
#include "index/fbrtree/search.h"

/* The least maintenance_work_mem. */
#define WALK_MEMORY (1U << 20)

PoolStatus
fbr_contains(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	double item[MAX_STRIDE];
	TreeKind kind;
	Tree tree;

	*found = false;
	POOL_TRY(fbr_item_of(index, entry, item, &kind));
	tree = fbr_tree_of(index, kind);
	return fbr_index_holds(&tree, item, found);
}

typedef struct Showing
{
	uint32_t key_size;
	EntryVisitor visit;
	void *context;
} Showing;

static void
show_matches(void *context, const FbrMatch *matches, uint32_t count)
{
	const Showing *showing = context;

	for (uint32_t i = 0; i < count; i++)
	{
		IndexEntry entry = {.row = matches[i].row,
							.flag = matches[i].key == NULL,
							.size = matches[i].key == NULL ? 0 : showing->key_size,
							.body = matches[i].key};

		showing->visit(showing->context, &entry);
	}
}

static double
first_coordinate(const FbrQuery *query, const double *key)
{
	return key[0];
}

static PoolStatus
show_batches(PoolIndex *index, FbrCursor *cursor, Showing *showing)
{
	for (;; pool_pause(index->pool))
	{
		FbrBatch batch;

		POOL_TRY(fbrtree_cursor_next(cursor, index, &batch));
		show_matches(showing, batch.matches, batch.count);
		if (batch.is_stalled)
			POOL_TRY(fbrtree_cursor_drain(cursor, index, show_matches, showing));
		if (!batch.more)
			return POOL_OK;
	}
}

PoolStatus
fbr_walk(PoolIndex *index, EntryVisitor visit, void *context)
{
	Showing showing = {(uint32_t) fbr_key_length(index->shape) * sizeof(double), visit, context};
	FbrCursor *cursor = fbrtree_cursor_create(index->pool->host, index->shape, WALK_MEMORY);
	FbrQuery everything = {.distance = first_coordinate};
	PoolStatus status;

	fbr_query_reset(&everything, index->shape);
	everything.nulls = true;
	everything.order = FBR_ASCENDING;
	fbrtree_cursor_start(cursor, &everything);
	status = show_batches(index, cursor, &showing);
	fbrtree_cursor_destroy(cursor);
	return status;
}
