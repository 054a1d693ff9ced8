/*
 * Removes the entries of doomed rows, for VACUUM.
 *
 * The sweep marks entries in place, which needs no room.  It then rewrites a leaf if enough of it
 * is dead and the pool has room.  Dead entries above the leaves go with their node's next spill.
 *
 * No tidy() runs beside a sweep, so the sweep itself spills what inserts add meanwhile.  That loses
 * no entry from its sight.  It begins with the root buffers, and then takes the ranges of the
 * leaves in order, each in all the lists on its path.  A spill only moves an entry down its path.
 */
#include "index/wbtree/operations.h"

/* A leaf is rewritten once one entry in so many is dead. */
#define DEAD_SHARE 4

/* The same in a pool that could not grow by this share of its size. */
#define CRAMPED_DEAD_SHARE 16

/* The sweep lets its host sleep after so many entries, and after each leaf. */
#define ENTRIES_PER_STEP (512 * WB_GROUP_KEYS)

/* After each leaf it does up to so many spills and splits, if inserts have filled a buffer. */
#define TIDY_STEPS_PER_LEAF 16

/* Writers wait while we prune chains.  Every buffer has a multiple of so many. */
#define CHAINS_PER_LOCK (POOL_UNIT / WB_BUFFER_BYTES_PER_CHAIN)

typedef struct Sweeper
{
	PoolIndex *index;
	Pool *pool;
	IndexSweep *sweep;
	uint64_t dead_share;
	uint64_t dead;         /* of the entries seen in the current node */
	bool follows_collapse; /* the last leaf was rewritten */
	WbChange change;
} Sweeper;

static PoolStatus
sweep_entries(Sweeper *sweeper, const WbKey *stored, PoolOffset offset, uint32_t count)
{
	IndexSweep *sweep = sweeper->sweep;
	uint64_t removed_before = sweep->removed;

	for (uint32_t i = 0; i < count; i++)
	{
		WbKey key = wb_stored_key(&stored[i]);

		if (wb_is_dead(&stored[i]))
			sweeper->dead++;
		else if (sweep->is_doomed(sweep, wb_row(&key)))
		{
			POOL_TRY(wb_mark_dead(sweeper->pool, offset + i * sizeof(WbKey)));
			sweeper->dead++;
			sweep->removed++;
		}
		else
			sweep->kept++;
	}
	sweep->bytes_read += count * sizeof(WbKey);
	sweep->bytes_written += sweep->removed > removed_before ? count * sizeof(WbKey) : 0;
	return POOL_OK;
}

static PoolStatus
sweep_buffer(void *context, const WbBuffer *buffer)
{
	Sweeper *sweeper = context;
	uint32_t count = wb_buffer_count(buffer);
	uint64_t removed_before = sweeper->sweep->removed;

	for (uint32_t at = 0; at < count; at += wb_stretch(at, count))
		POOL_TRY(sweep_entries(sweeper, &buffer->keys[at],
							   wb_buffer_offset(buffer, &buffer->keys[at]), wb_stretch(at, count)));
	if (sweeper->sweep->removed > removed_before)
		for (uint32_t chain = 0; chain < buffer->chain_count; chain += CHAINS_PER_LOCK)
			wb_chains_prune(buffer, buffer->chains + chain, CHAINS_PER_LOCK);
	sweep_pause(sweeper->sweep, sweeper->pool);
	return POOL_OK;
}

/* Only we free blocks, so the list is still there after a pause. */
static PoolStatus
sweep_list(Sweeper *sweeper, const WbList *list, WbRange range)
{
	uint32_t at;
	uint32_t end;
	WbRun run;

	POOL_TRY(wb_run_open(sweeper->pool, list, &run));
	POOL_TRY(wb_run_seek(&run, range.least, &at));
	POOL_TRY(wb_run_seek(&run, range.bound, &end));
	wb_run_fetch(&run, at, end);
	while (at < end)
	{
		const WbKey *stored = wb_run_at(&run, at);

		if (stored == NULL)
			return pool_failure(sweeper->pool);
		POOL_TRY(sweep_entries(sweeper, stored, wb_run_offset(&run, at), wb_stretch(at, end)));
		at += wb_stretch(at, end);
		if (at % ENTRIES_PER_STEP != 0)
			continue;
		sweep_pause(sweeper->sweep, sweeper->pool);
		POOL_TRY(wb_run_open(sweeper->pool, list, &run));
	}
	return POOL_OK;
}

/* Giving space back is optional, so the lack of room for it is no failure. */
static PoolStatus
unless_out_of_space(Sweeper *sweeper, PoolStatus status)
{
	if (!pool_is_out_of_space(sweeper->pool, status))
		return status;
	pool_await_readers(sweeper->pool);
	return POOL_OK;
}

static PoolStatus
fits_with_sibling(Sweeper *sweeper, uint64_t live, bool *fits)
{
	WbPath *path = &sweeper->change.path;
	const WbNode *sibling;

	*fits = false;
	if (path->slots[path->depth] == 0)
		return POOL_OK;
	sibling =
		wb_child_node(sweeper->pool, &path->nodes[path->depth - 1], path->slots[path->depth] - 1);
	if (sibling == NULL)
		return pool_failure(sweeper->pool);
	*fits = wb_node_keys(sibling) + live <= wb_filled_leaf_keys(sweeper->change.shape);
	return POOL_OK;
}

/*
 * Neighbours share extents and summaries, which are freed only once all their users have been
 * rewritten.  So after one leaf, half as many dead entries are enough for the next.
 */
static PoolStatus
collect_garbage(Sweeper *sweeper)
{
	WbChange *change = &sweeper->change;
	const WbNode *node = wb_path_end(&change->path);
	uint64_t keys = wb_node_keys(node);
	uint64_t share = sweeper->follows_collapse ? 2 * sweeper->dead_share : sweeper->dead_share;
	bool takes_sibling = false;
	PoolStatus status;

	sweeper->follows_collapse = change->path.depth > 0 && sweeper->dead * share >= keys;
	if (!sweeper->follows_collapse)
		return POOL_OK;
	if (node->level == 0)
		POOL_TRY(fits_with_sibling(sweeper, keys - sweeper->dead, &takes_sibling));
	status = node->level == 0 ? wb_collapse_leaf(change, takes_sibling) : wb_spill_node(change);
	sweeper->sweep->bytes_written += change->bytes_written;
	return unless_out_of_space(sweeper, status);
}

/* Sweeps from a key to the end of its leaf's range, and moves the key there. */
static PoolStatus
sweep_range(Sweeper *sweeper, WbKey *next)
{
	WbPath *path = &sweeper->change.path;
	WbRange range = {.least = *next};

	POOL_TRY(wb_change_begin(&sweeper->change, sweeper->index, BLOCK_REPLACES));
	while (wb_path_end(path)->child_count > 0)
		POOL_TRY(wb_path_descend(path, sweeper->pool, wb_slot_of(wb_path_end(path), *next)));
	*next = range.bound = wb_path_range(path).bound;
	if (!wb_precedes(range.least, range.bound))
		return pool_fail(sweeper->pool, POOL_DAMAGED, "the children of a node are out of order");
	sweeper->sweep->bytes_read += POOL_UNIT;
	for (int depth = 0; depth <= path->depth; depth++)
	{
		sweeper->dead = 0;
		for (uint32_t i = 0; i < path->nodes[depth].list_count; i++)
			POOL_TRY(sweep_list(sweeper, &path->nodes[depth].lists[i], range));
	}
	return collect_garbage(sweeper);
}

/* Spills while buffers wait, provided that the newest is later than "known". */
static PoolStatus
spill_backlog(Sweeper *sweeper, uint64_t known, uint64_t most_steps)
{
	uint64_t written = 0;

	for (uint64_t step = 0; step < most_steps; step++)
	{
		WbProgress progress;
		PoolStatus status;

		POOL_TRY(wb_progress(sweeper->pool, wb_shape(sweeper->index), &progress));
		if (progress.backlog == 0 || progress.newest == known)
			break;
		status = wb_tidy_step(sweeper->index, BLOCK_REPLACES, &written);
		if (status != POOL_OK)
			return unless_out_of_space(sweeper, status);
		pool_pause(sweeper->pool);
	}
	return POOL_OK;
}

static uint64_t
choose_dead_share(Pool *pool)
{
	bool is_cramped = pool_room(pool) < pool_header(pool)->space.size / CRAMPED_DEAD_SHARE;

	return is_cramped ? CRAMPED_DEAD_SHARE : DEAD_SHARE;
}

/*
 * The buffers that were full at the start are spilled last.  Unless inserts go on, the sweep thus
 * meets each entry once, and its counts are exact.
 */
PoolStatus
wb_sweep(PoolIndex *index, IndexSweep *sweep)
{
	Sweeper sweeper = {.index = index, .pool = index->pool, .sweep = sweep};
	WbProgress start;

	wb_ask_for_spare(index);
	sweeper.dead_share = choose_dead_share(index->pool);
	POOL_TRY(wb_progress(index->pool, wb_shape(index), &start));
	POOL_TRY(wb_visit_buffers(index->pool, sweep_buffer, &sweeper));
	for (WbKey next = WB_LEAST_KEY; wb_precedes(next, WB_NO_BOUND);)
	{
		POOL_TRY(sweep_range(&sweeper, &next));
		sweep_pause(sweep, index->pool);
		POOL_TRY(spill_backlog(&sweeper, start.newest, TIDY_STEPS_PER_LEAF));
	}
	POOL_TRY(spill_backlog(&sweeper, 0, start.backlog * TIDY_STEPS_PER_LEAF));
	POOL_TRY(wb_progress(index->pool, wb_shape(index), &start));
	if (start.has_work)
		pool_request_tidy(index->pool);
	return POOL_OK;
}
