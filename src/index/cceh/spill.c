/*
 * Access to the spill tree.
 */
#include "index/cceh/spill.h"

/* PoolLive word that is set once the tree's root is known to be durable. */
#define TREE_IS_DURABLE 1

static const B3Shape tree_shape = {.page_size = B3_MIN_PAGE_SIZE};

PoolIndex
cceh_spill_tree(Pool *pool)
{
	return (PoolIndex){.pool = pool, .shape = &tree_shape};
}

static PoolStatus
ensure_tree(PoolIndex *tree)
{
	Pool *pool = tree->pool;
	PoolStatus status = POOL_OK;

	if (LIKELY(pool_header(pool)->live.words[TREE_IS_DURABLE] != 0))
		return POOL_OK;
	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
	if (!spill_exists(pool))
		status = b3tree_build_finish(b3tree_build_begin(tree, B3_DEFAULT_FILL_PERCENT, false));
	pool_header(pool)->live.words[TREE_IS_DURABLE] = status == POOL_OK;
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
	return status;
}

PoolStatus
cceh_spill_insert(Pool *pool, const IndexEntry *entry)
{
	PoolIndex tree = cceh_spill_tree(pool);

	POOL_TRY(ensure_tree(&tree));
	return b3tree_ops.insert(&tree, entry);
}

static PoolStatus
read_between(Pool *pool, const B3Place *lower, const B3Place *upper, B3Batch *batch)
{
	PoolIndex tree = cceh_spill_tree(pool);
	uint64_t no_room;
	PoolStatus status = POOL_OK;

	batch->count = 0;
	batch->more = false;
	batch->bodies = (char *) &no_room;
	batch->body_room = 0;
	if (spill_exists(pool))
		status = b3tree_read(&tree, lower, upper, false, batch);
	batch->bodies = NULL;
	return status;
}

PoolStatus
cceh_spill_read(Pool *pool, const CcehKey *from, uint64_t last_hash, B3Batch *batch)
{
	B3Place upper = {.key = {last_hash, UINT64_MAX, NULL}};

	POOL_TRY(read_between(pool, &(B3Place){.key = *from}, &upper, batch));

	/* A scan goes on after the last entry, and could come back to the same place for ever. */
	if (batch->more && batch->limit > 0 &&
		(batch->count < batch->limit || key_precedes(&batch->keys[batch->count - 1], from)))
		return pool_fail(pool, POOL_DAMAGED, "the spill tree has an impossible entry");
	return POOL_OK;
}

PoolStatus
cceh_spill_contains(Pool *pool, const CcehKey *key, bool *found)
{
	B3Place after = {.key = {key->prefix, key->tail + 1, NULL}};
	B3Batch nothing = {.limit = 0};
	PoolStatus status = read_between(pool, &(B3Place){.key = *key}, &after, &nothing);

	*found = nothing.more;
	return status;
}

PoolStatus
cceh_spill_has_hashes(Pool *pool, uint64_t first, uint64_t last, bool *found)
{
	B3Batch nothing = {.limit = 0};
	PoolStatus status = cceh_spill_read(pool, &(CcehKey){.prefix = first}, last, &nothing);

	*found = nothing.more;
	return status;
}

PoolStatus
cceh_spill_has_span(Pool *pool, Span span, bool *found)
{
	uint64_t first = span.first == 0 ? 0 : cceh_last_hash_before(span.first) + 1;

	return cceh_spill_has_hashes(pool, first, cceh_last_hash_before(span.end), found);
}
