/*
 * Choosing sparse siblings, and replacing them with one node or none.
 */
#include "index/fbrtree/operations.h"
#include "pmem/lock_set.h"

/* A node is sparse below the first share of its slots.  A merge fills at most the second. */
#define SPARSE_PERCENT 35
#define MERGED_PERCENT 75

typedef struct Siblings
{
	const Tree *tree;
	const View *parent;
	int level;
	bool must_be_empty;
	int counts[MAX_SLOTS]; /* of live items, by the parent's slot */
} Siblings;

static Link
sibling_link(const Siblings *siblings, uint64_t slot)
{
	return item_child(siblings->tree, view_item(siblings->parent, slot))->link;
}

/* Adds the nearest sibling for as long as it fits.  One further off would make boxes overlap. */
static uint64_t
gather_around(const Siblings *siblings, uint64_t first)
{
	const Tree *tree = siblings->tree;
	int room = format_at(tree, siblings->level)->slots * MERGED_PERCENT / 100;
	uint64_t group = 0;
	double box[FBR_MAX_KEY_LENGTH];

	box_clear(box, tree->dimensions);
	for (uint64_t next = first; siblings->counts[next] <= room;)
	{
		double least = INFINITY;

		room -= siblings->counts[next];
		group |= slot_bit(next);
		box_add_item(box, tree, 1, view_item(siblings->parent, next));
		if (group == siblings->parent->live || __builtin_popcountll(group) == MAX_MERGE)
			break;
		next = (uint64_t) __builtin_ctzll(siblings->parent->live & ~group);
		FOR_EACH_SLOT(slot, siblings->parent->live & ~group)
		{
			double growth = box_growth(box, tree->dimensions, view_item(siblings->parent, slot));

			next = growth < least ? slot : next;
			least = lesser(growth, least);
		}
	}
	return group;
}

static uint64_t
choose_group(const Siblings *siblings, bool may_allocate)
{
	int slots = format_at(siblings->tree, siblings->level)->slots;
	uint64_t group = 0;

	FOR_EACH_SLOT(slot, siblings->parent->live)
		if (siblings->counts[slot] == 0 && __builtin_popcountll(group) < MAX_MERGE)
			group |= slot_bit(slot);
	if (group != 0 || !may_allocate)
		return group;
	FOR_EACH_SLOT(slot, siblings->parent->live)
	{
		if (siblings->counts[slot] * 100 >= slots * SPARSE_PERCENT)
			continue;
		group = gather_around(siblings, slot);
		if (__builtin_popcountll(group) > 1)
			return group;
	}
	return 0;
}

/*
 * Does nothing if writers have changed the group too much since it was chosen.  A drop must move no
 * item, since a sweep beside it may have finished only some of the nodes.
 */
static PoolStatus
merge_locked(Change *change, const Siblings *siblings, const Path *path, uint64_t group)
{
	const Tree *tree = siblings->tree;
	const double *items[MAX_SLOTS];
	int count = 0;

	if (!fbr_path_is_linked(tree, path, siblings->level + 1) ||
		(node_state(siblings->parent->node) & group) != group)
		return POOL_OK;
	FOR_EACH_SLOT(member, group)
	{
		View view;

		POOL_TRY(view_link(tree, sibling_link(siblings, member), siblings->level, &view));
		if (count + __builtin_popcountll(view.live) >
			(siblings->must_be_empty ? 0 : format_at(tree, siblings->level)->slots))
			return POOL_OK;
		FOR_EACH_SLOT(slot, view.live)
			items[count++] = view_item(&view, slot);
	}
	POOL_TRY(fbr_change_write(change, path, siblings->level, items, count));
	return fbr_change_commit(change, path, siblings->level, group);
}

PoolStatus
fbr_merge_children(const Tree *tree, const Path *path, int level, bool may_allocate, bool *tried)
{
	Siblings siblings = {tree, &path->steps[level].view, level - 1, !may_allocate, {0}};
	LockSet leaves = lock_set_empty(tree->pool, POOL_LOCK_PAGE);
	PoolStatus status;
	uint64_t group;
	Change change;

	FOR_EACH_SLOT(slot, siblings.parent->live)
	{
		View view;

		POOL_TRY(view_link(tree, sibling_link(&siblings, slot), level - 1, &view));
		siblings.counts[slot] = __builtin_popcountll(view.live);
	}
	group = choose_group(&siblings, may_allocate);
	*tried = group != 0;
	if (group == 0)
		return POOL_OK;

	fbr_change_begin(&change, tree);
	change.is_merge = true;
	FOR_EACH_SLOT(slot, siblings.level == 0 ? group : 0)
		lock_set_add(&leaves, link_offset(sibling_link(&siblings, slot)));
	lock_set_take(&leaves);
	structure_lock(tree->pool);
	status = merge_locked(&change, &siblings, path, group);
	structure_unlock(tree->pool);
	lock_set_release(&leaves);
	return fbr_change_end(&change, status);
}
