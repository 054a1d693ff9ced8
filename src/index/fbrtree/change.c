/*
 * The paper's copy-on-write split and merge.
 */
#include "index/fbrtree/change.h"

/* A node is split, and not just compacted, unless one slot in so many would be free. */
#define SPARE_SHARE 7

bool
fbr_path_is_linked(const Tree *tree, const Path *path, int level)
{
	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_STRUCTURE, 0));
	if (tree_root(tree).link != path->steps[path->top].link)
		return false;
	for (int above = path->top; above > level; above--)
		if (!(node_state(path->steps[above].view.node) & slot_bit(path->steps[above].slot)))
			return false;
	return true;
}

Fineness
fbr_path_fineness(const Tree *tree, const Path *path, int level, const double *item)
{
	Fineness fineness = fineness_of_root(tree->dimensions);
	double centre[FBR_MAX_DIMENSIONS];

	for (int axis = 0; axis < tree->dimensions; axis++)
		centre[axis] = item_centre(item, format_at(tree, level)->length, tree->dimensions, axis);
	for (int above = path->top; above > level; above--)
		fbr_fineness_descend(&fineness, &path->steps[above].view, tree->dimensions, centre);
	return fineness;
}

void
fbr_node_commit(const Tree *tree, const View *view, const double *items, int count, uint64_t gone)
{
	size_t size = (size_t) count * view->stride * sizeof(double);
	uint64_t state = node_state(view->node) & ~gone;

	if (count > 0)
	{
		memcpy(view_item(view, view->used), items, size);
		pool_persist(tree->pool, view_item(view, view->used), size);
		state |= (slot_bit(count) - 1) << view->used;
		state += (uint64_t) count * STATE_VERSION_STEP;
	}

	/* Before this store a crash leaves the new slots free, and after it the old ones are gone. */
	atomic_store_explicit(&view->node->state, state, memory_order_release);
	pool_persist(tree->pool, &view->node->state, sizeof(state));
}

static PoolStatus
write_one(Change *change, BlockPurpose purpose, int level, const double **items, int count)
{
	const Tree *tree = change->tree;
	double *item = change->items + change->count * tree->inner.stride;

	POOL_TRY(fbr_node_write(tree, purpose, level, items, count, item));
	change->count++;
	change->fresh[change->fresh_count++] = (Block){item_child(tree, item)->link, level};
	return POOL_OK;
}

PoolStatus
fbr_change_write(Change *change, const Path *path, int level, const double **items, int count)
{
	int slots = format_at(change->tree, level)->slots;
	BlockPurpose split_purpose = change->is_merge ? BLOCK_REPLACES : BLOCK_ADDS;
	Fineness fineness;
	int cut;

	CORE_ASSERT(count <= MAX_SPLIT_ITEMS);
	change->count = 0;
	if (count == 0)
		return POOL_OK;
	if (count <= slots - 1 - slots / SPARE_SHARE)
		return write_one(change, BLOCK_REPLACES, level, items, count);
	fineness = fbr_path_fineness(change->tree, path, level, items[0]);
	cut = fbr_choose_split(change->tree, level, &fineness, items, count);
	POOL_TRY(write_one(change, split_purpose, level, items, cut));
	return write_one(change, split_purpose, level, items + cut, count - cut);
}

/* Writes what takes the place of an inner node: the slots that it keeps, and the change's items. */
static PoolStatus
rewrite(Change *change, const Path *path, int level, const View *view, uint64_t kept)
{
	const double *items[MAX_SPLIT_ITEMS];
	double added[2 * MAX_STRIDE];
	int count = 0;

	memcpy(added, change->items, sizeof(added));
	FOR_EACH_SLOT(slot, kept)
		items[count++] = view_item(view, slot);
	for (int i = 0; i < change->count; i++)
		items[count++] = added + i * change->tree->inner.stride;
	return fbr_change_write(change, path, level, items, count);
}

/* Tells a writer that reached a stale node, without the structure lock, to look again. */
static PoolStatus
retire_stale(Change *change)
{
	change->committed = true;
	set_committing(change->tree->pool, false);
	for (int i = 0; i < change->stale_count; i++)
	{
		Node *node = pool_at(change->tree->pool, link_offset(change->stale[i].link), sizeof(Node));

		if (node == NULL)
			return pool_failure(change->tree->pool);
		atomic_fetch_or(&node->state, STATE_RETIRED);
	}
	return POOL_OK;
}

static PoolStatus
swap_root(Change *change, Block old, Root root)
{
	CORE_ASSERT(pool_holds_lock(change->tree->pool, POOL_LOCK_STRUCTURE, 0));
	if (old.link != 0)
		change->stale[change->stale_count++] = old;
	set_committing(change->tree->pool, true);

	/* Before this store a crash leaves the old tree whole, and after it the new one. */
	tree_commit_root(change->tree, root);
	return retire_stale(change);
}

static PoolStatus
commit_root(Change *change, const Path *path)
{
	const Tree *tree = change->tree;
	Root root = {0, path->top};

	if (change->count == 2)
	{
		if (++root.level == MAX_LEVELS)
			return pool_fail(tree->pool, POOL_DAMAGED, "the tree is impossibly tall");
		POOL_TRY(rewrite(change, path, root.level, &path->steps[path->top].view, 0));
	}
	if (change->count == 1)
		root.link = item_child(tree, change->items)->link;
	pool_fence(tree->pool);
	return swap_root(change, (Block){path->steps[path->top].link, path->top}, root);
}

PoolStatus
fbr_change_commit(Change *change, const Path *path, int level, uint64_t gone)
{
	const Tree *tree = change->tree;

	CORE_ASSERT(pool_holds_lock(tree->pool, POOL_LOCK_STRUCTURE, 0));
	CORE_ASSERT(!change->committed && change->count <= 2);
	for (; level < path->top; level++)
	{
		View parent;

		POOL_TRY(view_node(tree, path->steps[level + 1].view.node, level + 1, &parent));
		FOR_EACH_SLOT(slot, gone)
		{
			const Child *old = item_child(tree, view_item(&parent, slot));

			change->stale[change->stale_count++] = (Block){old->link, level};

			/* A sweep that has finished a node has finished its heirs. */
			for (int i = 0; i < change->count; i++)
				item_child(tree, change->items + i * tree->inner.stride)->swept = old->swept;
		}
		if (parent.used + change->count <= tree->inner.slots &&
			(change->count > 0 || (parent.live & ~gone) != 0))
		{
			set_committing(tree->pool, true);
			fbr_node_commit(tree, &parent, change->items, change->count, gone);
			return retire_stale(change);
		}
		POOL_TRY(rewrite(change, path, level + 1, &parent, parent.live & ~gone));
		if (level + 1 < path->top)
			gone = slot_bit(path->steps[level + 2].slot);
	}
	return commit_root(change, path);
}

PoolStatus
fbr_change_drop_root(Change *change, const Path *path, Link child)
{
	return swap_root(change, (Block){path->steps[path->top].link, path->top},
					 (Root){child, path->top - 1});
}

PoolStatus
fbr_change_end(Change *change, PoolStatus status)
{
	const Block *blocks = change->committed ? change->stale : change->fresh;
	int count = change->committed ? change->stale_count : change->fresh_count;

	for (int i = 0; i < count && status != POOL_DAMAGED; i++)
		POOL_TRY(pool_free(change->tree->pool, link_offset(blocks[i].link),
						   format_at(change->tree, blocks[i].level)->size));
	return status;
}
