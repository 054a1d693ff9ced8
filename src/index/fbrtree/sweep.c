/*
 * Deletion.  An R-tree has no order in which to resume, so a sweep leaves its number in each Child
 * that it has finished, and splits hand that on.  It can then drop its epoch after any step, and
 * find its place again from the root.
 */
#include "index/fbrtree/operations.h"

typedef struct Sweeper
{
	const Tree *tree;
	IndexSweep *sweep;
	uint32_t number;
	uint64_t merges_left; /* so that it ends, whatever writers or damage do */
	bool may_allocate;
	bool has_waited; /* for readers, since the last merge that succeeded */
	bool finished;
	Path path;
} Sweeper;

/* A sweep that was cut short may have left its number anywhere. */
static PoolStatus
find_last_number(const Tree *tree, Link link, int level, uint64_t *visits, uint32_t *last)
{
	View view;

	if (link == 0 || level == 0)
		return POOL_OK;
	POOL_TRY(count_visit(tree, visits));
	POOL_TRY(view_link(tree, link, level, &view));
	FOR_EACH_SLOT(slot, view.live)
	{
		const Child *child = item_child(tree, view_item(&view, slot));

		*last = child->swept > *last ? child->swept : *last;
		POOL_TRY(find_last_number(tree, child->link, level - 1, visits, last));
	}
	return POOL_OK;
}

static uint64_t
unswept_slots(const Sweeper *sweeper, const View *view)
{
	uint64_t unswept = 0;

	FOR_EACH_SLOT(slot, view->live)
		if (item_child(sweeper->tree, view_item(view, slot))->swept != sweeper->number)
			unswept |= slot_bit(slot);
	return unswept;
}

/*
 * Notes that the path's node is finished, under the structure lock.  If asked, also shrinks its
 * box: each old and each new side bounds what is left, so a reader may see any mixture.
 */
static PoolStatus
mark_swept(Sweeper *sweeper, int level, bool shrink)
{
	const Tree *tree = sweeper->tree;
	const Path *path = &sweeper->path;
	double box[FBR_MAX_KEY_LENGTH];
	View view;

	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_STRUCTURE, 0));
	if (level == path->top)
	{
		sweeper->finished = true;
		return POOL_OK;
	}
	item_child(tree, path_item(path, level))->swept = sweeper->number;
	if (!shrink)
		return POOL_OK;
	POOL_TRY(view_node(tree, path->steps[level].view.node, level, &view));
	fbr_node_box(tree, &view, level, box);
	if (view.live != 0)
		fbr_store_under_readers(path_item(path, level), box, tree->inner.length);
	return POOL_OK;
}

uint64_t
fbr_doomed_slots(const Tree *tree, const View *leaf, IndexSweep *sweep)
{
	uint64_t doomed = 0;

	FOR_EACH_SLOT(slot, leaf->live)
		if (sweep->is_doomed(sweep, item_row(view_item(leaf, slot), tree->leaf.length)))
			doomed |= slot_bit(slot);
	return doomed;
}

/* Leaves the path's leaf as it is, to be found again, if the path has gone stale. */
static PoolStatus
sweep_leaf(Sweeper *sweeper, bool *linked)
{
	const Tree *tree = sweeper->tree;
	const Step *leaf = &sweeper->path.steps[0];
	uint64_t doomed = fbr_doomed_slots(tree, &leaf->view, sweeper->sweep);
	PoolStatus status = POOL_OK;

	if (doomed != 0)
		pool_lock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	structure_lock(tree->pool);
	*linked = fbr_path_is_linked(tree, &sweeper->path, 0);
	if (*linked)
	{
		if (doomed != 0)
			fbr_node_commit(tree, &leaf->view, NULL, 0, doomed);
		sweeper->sweep->removed += (uint64_t) __builtin_popcountll(doomed);
		sweeper->sweep->kept += (uint64_t) __builtin_popcountll(leaf->view.live & ~doomed);
		sweeper->sweep->bytes_read += tree->leaf.size;
		sweeper->sweep->bytes_written += doomed != 0 ? tree->leaf.size : 0;
		status = mark_swept(sweeper, 0, doomed != 0);
	}
	structure_unlock(tree->pool);
	if (doomed != 0)
		pool_unlock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	return status;
}

static PoolStatus
sweep_leaves(Sweeper *sweeper, uint64_t slots)
{
	const Tree *tree = sweeper->tree;
	Path *path = &sweeper->path;
	bool linked = true;

	for (; slots != 0 && linked; slots &= slots - 1)
	{
		uint64_t later = slots & (slots - 1);

		if (later != 0)
			node_prefetch(tree, first_child(tree, &path->steps[1].view, later), 0);
		path->steps[1].slot = __builtin_ctzll(slots);
		POOL_TRY(path_step(tree, path, 0, item_child(tree, path_item(path, 0))->link));
		POOL_TRY(sweep_leaf(sweeper, &linked));
	}
	return POOL_OK;
}

/* For an inner node whose children are all finished. */
static PoolStatus
finish_node(Sweeper *sweeper, int level)
{
	const Tree *tree = sweeper->tree;
	PoolStatus status = POOL_OK;
	bool tried = false;

	if (sweeper->merges_left > 0)
		status = fbr_merge_children(tree, &sweeper->path, level, sweeper->may_allocate, &tried);
	sweeper->merges_left -= tried;
	sweeper->sweep->bytes_written += tried ? format_at(tree, level - 1)->size : 0;
	if (tried && status == POOL_SYSTEM_ERROR)
	{
		/*
		 * The pool cannot grow.  Try once more with the nodes that earlier merges freed, and then
		 * go on removing entries without merging.
		 */
		if (sweeper->has_waited)
			sweeper->may_allocate = false;
		else
			pool_await_readers(tree->pool);
		sweeper->has_waited = true;
		return POOL_OK;
	}
	sweeper->has_waited &= !tried;
	if (tried || status != POOL_OK)
		return status;
	structure_lock(tree->pool);
	if (fbr_path_is_linked(tree, &sweeper->path, level))
		status = mark_swept(sweeper, level, true);
	structure_unlock(tree->pool);
	return status;
}

static PoolStatus
take_step(Sweeper *sweeper)
{
	const Tree *tree = sweeper->tree;
	Path *path = &sweeper->path;
	Root root = tree_root(tree);
	bool linked;

	sweeper->finished = root.link == 0;
	if (sweeper->finished)
		return POOL_OK;
	path->top = root.level;
	POOL_TRY(path_step(tree, path, root.level, root.link));
	for (int level = root.level; level > 0; level--)
	{
		uint64_t unswept = unswept_slots(sweeper, &path->steps[level].view);

		if (unswept == 0)
			return finish_node(sweeper, level);
		if (level == 1)
			return sweep_leaves(sweeper, unswept);
		path->steps[level].slot = __builtin_ctzll(unswept);
		POOL_TRY(
			path_step(tree, path, level - 1, item_child(tree, path_item(path, level - 1))->link));
	}
	return sweep_leaf(sweeper, &linked);
}

/* Under the structure lock. */
static PoolStatus
drop_lone_root(Change *change)
{
	const Tree *tree = change->tree;
	Root root = tree_root(tree);
	const View *view;
	Path path;

	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_STRUCTURE, 0));
	if (root.link == 0 || root.level == 0)
		return POOL_OK;
	path.top = root.level;
	POOL_TRY(path_step(tree, &path, root.level, root.link));
	view = &path.steps[root.level].view;
	if (__builtin_popcountll(view->live) != 1)
		return POOL_OK;
	return fbr_change_drop_root(change, &path, first_child(tree, view, view->live));
}

static PoolStatus
shorten_tree(const Tree *tree)
{
	Change change;

	do
	{
		PoolStatus status;

		fbr_change_begin(&change, tree);
		structure_lock(tree->pool);
		status = drop_lone_root(&change);
		structure_unlock(tree->pool);
		POOL_TRY(fbr_change_end(&change, status));
	} while (change.committed);
	return POOL_OK;
}

PoolStatus
fbr_sweep(const Tree *tree, IndexSweep *sweep)
{
	Sweeper sweeper = {.tree = tree, .sweep = sweep, .may_allocate = true};
	Root root = tree_root(tree);
	uint64_t visits = 0;

	CORE_ASSERT(pool_is_entered(tree->pool));
	POOL_TRY(find_last_number(tree, root.link, root.level, &visits, &sweeper.number));
	if (++sweeper.number == 0)
		return pool_fail(tree->pool, POOL_DAMAGED, "the numbers of sweeps have run out");
	sweeper.merges_left = tree->pool->mapped / POOL_UNIT;
	while (!sweeper.finished)
	{
		POOL_TRY(take_step(&sweeper));
		sweep_pause(sweep, tree->pool);
	}
	return shorten_tree(tree);
}
