/*
 * Dropping single entries from the trees, beside all other work.  Those in writers' lists stay.
 * Boxes do not shrink, but a leaf that is emptied is unlinked.
 */
#include "index/drop_set.h"
#include "index/fbrtree/operations.h"

/* Equal keys may fill any number of leaves, so a call visits only so many nodes for each entry. */
#define VISITS_PER_ENTRY 32

typedef struct Dropper
{
	Tree tree;
	DropSet set;
	uint32_t sought; /* the entry's number */
	double box[FBR_MAX_KEY_LENGTH];
	uint32_t visits_left;
	Path path;
} Dropper;

static PoolStatus
drop_from_leaf(Dropper *dropper)
{
	const Tree *tree = &dropper->tree;
	const Step *leaf = &dropper->path.steps[0];
	uint64_t doomed = fbr_doomed_slots(tree, &leaf->view, &dropper->set.sweep);
	bool is_empty = false;
	PoolStatus status;
	bool tried;

	if (doomed == 0)
		return POOL_OK;
	pool_lock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	if (!(node_state(leaf->view.node) & STATE_RETIRED))
	{
		fbr_node_commit(tree, &leaf->view, NULL, 0, doomed);
		is_empty = (node_state(leaf->view.node) & STATE_BITMAP) == 0;
	}
	pool_unlock(tree->pool, POOL_LOCK_PAGE, link_offset(leaf->link));
	if (!is_empty || dropper->path.top == 0)
		return POOL_OK;

	/* On a full disk the leaf may have to stay. */
	status = fbr_merge_children(tree, &dropper->path, 1, false, &tried);
	return status == POOL_SYSTEM_ERROR ? POOL_OK : status;
}

static PoolStatus
drop_below(Dropper *dropper, Link link, int level)
{
	const Tree *tree = &dropper->tree;
	Step *step = &dropper->path.steps[level];

	dropper->visits_left--;
	POOL_TRY(path_step(tree, &dropper->path, level, link));
	if (level == 0)
		return drop_from_leaf(dropper);
	FOR_EACH_SLOT(slot, step->view.live)
	{
		const double *item = view_item(&step->view, slot);

		if (dropper->set.is_met[dropper->sought] || dropper->visits_left == 0)
			break;
		step->slot = (int) slot;
		if (box_contains(item, tree->dimensions, dropper->box))
			POOL_TRY(drop_below(dropper, item_child(tree, item)->link, level - 1));
	}
	return POOL_OK;
}

PoolStatus
fbr_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	Dropper dropper;

	CORE_ASSERT(pool_is_entered(index->pool));
	drop_set_begin(&dropper.set, entries, count);
	dropper.visits_left = 0;
	for (dropper.sought = 0; dropper.sought < count; dropper.sought++)
	{
		double item[MAX_STRIDE];
		TreeKind kind;
		Root root;

		dropper.visits_left += VISITS_PER_ENTRY;
		if (dropper.set.is_met[dropper.sought])
			continue;
		POOL_TRY(fbr_item_of(index, &entries[dropper.sought], item, &kind));
		dropper.tree = fbr_tree_of(index, kind);
		box_clear(dropper.box, dropper.tree.dimensions);
		box_add_item(dropper.box, &dropper.tree, 0, item);
		root = tree_root(&dropper.tree);
		dropper.path.top = root.level;
		if (root.link != 0)
			POOL_TRY(drop_below(&dropper, root.link, root.level));
	}
	return POOL_OK;
}
