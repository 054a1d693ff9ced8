/*
 * Insertion: the paper's Algorithm 1.  It descends without locks, and most often locks only a leaf.
 */
#include "index/fbrtree/operations.h"

/* An insert touches a leaf's state and its next slot, which is most often in the last third. */
static ALWAYS_INLINE void
prefetch_for_append(const Tree *tree, Link link)
{
	uintptr_t start = (uintptr_t) tree->pool->base + link_offset(link);

	__builtin_prefetch((const void *) start, 1);
	if (tree->leaf.size > 2 * POOL_UNIT)
		return;
	for (uint32_t line = tree->leaf.size / 3 * 2; line < tree->leaf.size; line += CACHE_LINE)
		__builtin_prefetch((const void *) (start + line), 1);
}

PoolStatus
fbr_descend(const Tree *tree, Root root, const double *box, Path *path)
{
	Link link = root.link;

	path->top = root.level;
	for (int level = root.level; level > 0; level--)
	{
		Step *step = &path->steps[level];

		POOL_TRY(path_step(tree, path, level, link));
		step->slot = fbr_choose_child(tree, &step->view, box);
		link = item_child(tree, view_item(&step->view, step->slot))->link;
		if (level == 2)
			node_prefetch(tree, link, 1);
		else if (level == 1)
			prefetch_for_append(tree, link);
	}
	return path_step(tree, path, 0, link);
}

/*
 * From the top down, so that a box covers those below it wherever this stops.  A reader that meets
 * a box half enlarged still finds all that was in it.
 */
void
fbr_enlarge(const Tree *tree, const Path *path, const double *box)
{
	for (int level = path->top - 1; level >= 0; level--)
	{
		double *item = path_item(path, level);
		double larger[FBR_MAX_KEY_LENGTH];

		if (box_contains(item, tree->dimensions, box))
			continue;
		memcpy(larger, box, (size_t) tree->inner.length * sizeof(double));
		box_extend(larger, tree->dimensions, item, item + tree->dimensions);
		fbr_store_under_readers(item, larger, tree->inner.length);
	}
}

/* A leaf's box shrinks only under its lock, which the caller holds. */
static bool
leaf_is_ready(const Tree *tree, const Path *path, const double *box)
{
	bool covered = path->top == 0 || box_contains(path_item(path, 0), tree->dimensions, box);

	atomic_thread_fence(memory_order_acquire);
	return covered && !(node_state(path->steps[0].view.node) & STATE_RETIRED) &&
		   (path->top == 0 || !(node_state(path->steps[1].view.node) & STATE_RETIRED));
}

/* Returns false if the path is stale. */
static bool
make_leaf_ready(const Tree *tree, const Path *path, const double *box)
{
	bool linked;

	if (leaf_is_ready(tree, path, box))
		return true;
	structure_lock(tree->pool);
	linked = fbr_path_is_linked(tree, path, 0);
	if (linked)
		fbr_enlarge(tree, path, box);
	structure_unlock(tree->pool);
	return linked;
}

/* Replaces a leaf that has no slot left, or fills an empty tree, whose path has a zero link. */
static PoolStatus
replace_leaf(const Tree *tree, const Path *path, const double *item, bool *done)
{
	const View *leaf = &path->steps[0].view;
	const double *items[MAX_SPLIT_ITEMS];
	int count = 0;
	PoolStatus status;
	Change change;

	FOR_EACH_SLOT(slot, leaf->live)
		items[count++] = view_item(leaf, slot);
	items[count++] = item;
	fbr_change_begin(&change, tree);
	status = fbr_change_write(&change, path, 0, items, count);
	structure_lock(tree->pool);
	if (status == POOL_OK && fbr_path_is_linked(tree, path, 0))
		status =
			fbr_change_commit(&change, path, 0, path->top == 0 ? 0 : slot_bit(path->steps[1].slot));
	structure_unlock(tree->pool);
	*done = change.committed;
	return fbr_change_end(&change, status);
}

static PoolStatus
insert_in_locked_leaf(const Tree *tree, Path *path, const double *item, const double *box,
					  bool *done)
{
	View *leaf = &path->steps[0].view;

	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_PAGE, link_offset(path->steps[0].link)));
	if (!make_leaf_ready(tree, path, box))
		return POOL_OK;
	POOL_TRY(view_node(tree, leaf->node, 0, leaf));
	if (leaf->used == tree->leaf.slots)
		return replace_leaf(tree, path, item, done);
	fbr_node_commit(tree, leaf, item, 1, 0);
	await_commit(tree->pool);
	*done = true;
	return POOL_OK;
}

static PoolStatus
try_insert(const Tree *tree, const double *item, const double *box, bool *done)
{
	Root root = tree_root(tree);
	PoolStatus status;
	Path path;

	if (root.link == 0)
	{
		path.top = 0;
		path.steps[0] = (Step){0};
		return replace_leaf(tree, &path, item, done);
	}
	POOL_TRY(fbr_descend(tree, root, box, &path));
	pool_lock(tree->pool, POOL_LOCK_PAGE, link_offset(path.steps[0].link));
	status = insert_in_locked_leaf(tree, &path, item, box, done);
	pool_unlock(tree->pool, POOL_LOCK_PAGE, link_offset(path.steps[0].link));
	return status;
}

PoolStatus
fbr_insert(const Tree *tree, const double *item)
{
	CORE_ASSERT(pool_is_entered(tree->pool));
	double box[FBR_MAX_KEY_LENGTH];

	box_clear(box, tree->dimensions);
	box_add_item(box, tree, 0, item);

	/* Each retry follows a change that another process committed. */
	for (bool done = false; !done;)
		POOL_TRY(try_insert(tree, item, box, &done));
	return POOL_OK;
}
