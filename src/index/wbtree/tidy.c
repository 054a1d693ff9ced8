/*
 * Chooses the next spill or split, for tidy() and for a sweep.
 *
 * Hashes are spread evenly, so siblings fill at the same moment, and so do whole levels.  If each
 * spill first had to empty all the full nodes below it, the root buffers would now and then wait
 * while most of the tree was rewritten.  A node that is due may therefore go on taking lists until
 * it is overfull, and the work on such nodes takes turns with the root buffers.
 */
#include "index/wbtree/operations.h"

/*
 * At most so many steps go to nodes that are merely due while a root buffer waits.  On average a
 * buffer makes one step necessary for each level of the tree, and two more.
 */
#define STEPS_PER_BUFFER 8

/* Even without a budget, tidy() returns once inserts have filled so many more buffers. */
#define BUFFERS_PER_CALL 16

/* A budget above one buffer's size is used only while more than so many buffers wait. */
#define TOLERABLE_BACKLOG 2

/* On a full disk, a writer tries so many steps for each node's worth of inserts. */
#define RETRIES_PER_NODE 8

PoolStatus
wb_progress(Pool *pool, const WbShape *shape, WbProgress *progress)
{
	uint32_t unit;
	const WbNode *top = wb_top_node(pool, &unit);
	WbBuffer newest;

	if (top == NULL)
		return pool_failure(pool);
	POOL_TRY(wb_buffer_newest(pool, top, &newest));
	progress->newest = newest.head != NULL ? newest.head->number : 0;
	progress->backlog = wb_backlog(top, &newest);
	progress->has_work = progress->backlog > 0 || wb_node_need(shape, top) != WB_NEEDS_NOTHING;
	return POOL_OK;
}

/* Many lists call for a slow split, unless the leaf is too large to rewrite in one step. */
static PoolStatus
split_leaf(WbChange *change)
{
	const WbNode *leaf = wb_path_end(&change->path);
	uint64_t node_keys = change->shape->node_keys;
	bool is_old = leaf->age >= change->shape->fanout;

	if (wb_node_keys(leaf) >= (is_old ? 2 * node_keys : node_keys))
		return wb_fast_split(change);
	return wb_slow_split(change);
}

/*
 * Goes down to the neediest node, and does its step.  A node with too many children is split on the
 * way, so the parent of a node that splits always has room.
 */
static PoolStatus
descend_and_step(WbChange *change, bool spills_buffer)
{
	WbPath *path = &change->path;

	for (;;)
	{
		const WbNode *node = wb_path_end(path);
		bool is_due =
			path->depth == 0 ? spills_buffer : wb_node_need(change->shape, node) >= WB_IS_DUE;
		uint32_t slot = wb_neediest_slot(node);
		uint32_t need = node->child_count > 0 ? node->children[slot].need : WB_NEEDS_NOTHING;

		if (node->child_count > change->shape->fanout)
			return wb_fast_split(change);
		if (is_due && node->level == 0)
			return split_leaf(change);
		if (is_due && need < WB_IS_OVERFULL)
			return path->depth == 0 ? wb_spill_buffer(change) : wb_spill_node(change);
		if (need == WB_NEEDS_NOTHING)
			return pool_fail(change->pool, POOL_DAMAGED, "a node is wrongly marked as full");
		POOL_TRY(wb_path_descend(path, change->pool, slot));
	}
}

static PoolStatus
take_step(const PoolIndex *index, BlockPurpose purpose, uint64_t *bytes_written)
{
	WbChange change;
	const WbNode *top = &change.path.nodes[0];
	WbBuffer newest;
	bool is_buffers_turn;

	wb_ask_for_spare(index);
	POOL_TRY(wb_change_begin(&change, index, purpose));
	POOL_TRY(wb_buffer_newest(index->pool, top, &newest));
	is_buffers_turn = top->totals.steps >= STEPS_PER_BUFFER ||
					  wb_node_need(change.shape, top) == WB_NEEDS_NOTHING;
	POOL_TRY(descend_and_step(&change, is_buffers_turn && wb_backlog(top, &newest) > 0));
	*bytes_written += change.bytes_written;
	return POOL_OK;
}

/* A step asks for its lists by pool_fetch().  Of every other block it needs only one page. */
PoolStatus
wb_tidy_step(const PoolIndex *index, BlockPurpose purpose, uint64_t *bytes_written)
{
	PoolStatus status;

	pool_read_narrowly(index->pool, true);
	status = take_step(index, purpose, bytes_written);
	pool_read_narrowly(index->pool, false);
	return status;
}

static bool
may_go_on(const PoolIndex *index, const WbProgress *start, const WbProgress *now, uint64_t written)
{
	if (now->newest - start->newest >= BUFFERS_PER_CALL)
		return false;
	return index->tidy_budget == TIDY_UNLIMITED ||
		   (written < index->tidy_budget &&
			(written < wb_shape(index)->buffer_size / 2 || now->backlog > TOLERABLE_BACKLOG));
}

PoolStatus
wb_tidy(PoolIndex *index)
{
	uint64_t written = 0;
	WbProgress start;
	WbProgress now;

	index->tidy_is_unfinished = false;
	POOL_TRY(wb_progress(index->pool, wb_shape(index), &start));
	for (now = start; now.has_work && may_go_on(index, &start, &now, written);)
	{
		PoolStatus status = wb_tidy_step(index, BLOCK_ADDS, &written);

		if (pool_is_out_of_space(index->pool, status))
			*wb_inserts_until_retry(index) = wb_shape(index)->node_keys / RETRIES_PER_NODE;
		POOL_TRY(status);
		pool_pause(index->pool);
		POOL_TRY(wb_progress(index->pool, wb_shape(index), &now));
	}
	index->tidy_is_unfinished = now.has_work;
	if (now.has_work && index->tidy_budget == TIDY_UNLIMITED)
		index->wants_worker = WORKER_NOW;
	return POOL_OK;
}
