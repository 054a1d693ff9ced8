/*
 * Dropping single entries, beside all other work.  A leaf that this empties is merged at once, so
 * that the head of a queue does not become a long row of empty leaves.
 */
#include "index/b3tree/leaf.h"
#include "index/b3tree/merge.h"
#include "index/b3tree/operations.h"
#include "index/drop_set.h"

/*
 * An empty leaf stays until it has had so many entries, or filled this share of its page.  Else a
 * short queue would split a leaf off and merge it again for each entry.
 */
#define WORN_ENTRIES 16
#define WORN_SHARE 2

/* Bounds the work of one call, whatever other processes do to the tree. */
#define MOST_MERGES 16

static PoolStatus
is_worn_out(const Tree *tree, const Page *leaf, bool *is_worn)
{
	LeafCensus census;

	POOL_TRY(leaf_census(tree, leaf, &census));
	*is_worn = census.live == 0 && (census.dead >= WORN_ENTRIES ||
									page_used(tree, leaf) > tree->page_size / WORN_SHARE);
	return POOL_OK;
}

/* Merges beside a place, and goes up a level wherever that leaves a page with a single child. */
static PoolStatus
merge_around(const Tree *tree, const B3Place *place)
{
	int level = 1;
	Path path;

	for (int merges = 0; merges < MOST_MERGES;)
	{
		MergeOutcome outcome;

		POOL_TRY(path_find(tree, place, level, &path));
		if (path.root_level < level)
			return merge_lower_root(tree);
		POOL_TRY(merge_some_children(tree, &path, level, &outcome));
		if (outcome != MERGE_NOTHING)
			merges++;
		else if (link_is_page(path.steps[level].page->root))
			level++;
		else
			break;
	}
	return POOL_OK;
}

static PoolStatus
drop_from_leaf_of(const Tree *tree, const IndexEntry *entry, DropSet *set)
{
	B3Key key = b3_key_of(entry);
	B3Place place = b3_place_after(tree->shape, &key);
	uint64_t removed = set->sweep.removed;
	bool is_worn = false;
	PoolStatus status;
	bool done;
	Path path;

	POOL_TRY(path_find(tree, &place, 0, &path));
	POOL_TRY(leaf_sweep(tree, &path.steps[0], &set->sweep, &done));
	if (set->sweep.removed > removed && path.root_level > 0)
		POOL_TRY(is_worn_out(tree, path.steps[0].page, &is_worn));
	if (!is_worn)
		return POOL_OK;

	/* On a full disk the leaf stays. */
	status = merge_around(tree, &place);
	return status == POOL_SYSTEM_ERROR ? POOL_OK : status;
}

PoolStatus
b3tree_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count)
{
	Tree tree = tree_of(index);
	DropSet set;

	CORE_ASSERT(pool_is_entered(index->pool));
	drop_set_begin(&set, entries, count);
	for (uint32_t i = 0; i < count; i++)
		if (!set.is_met[i])
			POOL_TRY(drop_from_leaf_of(&tree, &entries[i], &set));
	return POOL_OK;
}
