/*
 * Splits.  A fast split only divides each list of a node between two nodes, and moves no entry.  A
 * slow split merges the lists of a leaf and writes them anew.  Called by tidy.c and sweep.c.
 */
#include "index/wbtree/change.h"

/* Ends the path at the parent, in which two nodes take the place of the one that it ended at. */
static PoolStatus
replace_with_two(WbChange *change, const WbNode *left, const WbNode *right, WbKey separator)
{
	WbPath *path = &change->path;
	uint32_t slot = path->slots[path->depth--];
	WbNode *parent = wb_path_end(path);

	POOL_TRY(wb_change_write_child(change, left, &parent->children[slot]));
	return wb_change_write_child(change, right, wb_insert_child(parent, slot + 1, separator));
}

/* Puts a new top node above the old one, which is all of the path.  The tree grows a level. */
static PoolStatus
add_level(WbChange *change)
{
	WbPath *path = &change->path;

	if (path->nodes[0].level == WB_MAX_LEVEL)
		return pool_fail(change->pool, POOL_DAMAGED, "the tree has too many levels");
	path->depth = 1;
	path->slots[1] = 0;
	path->nodes[1] = path->nodes[0];
	path->nodes[1].totals = (WbTotals){0};
	path->nodes[0] = (WbNode){.level = (uint8_t) (path->nodes[1].level + 1), .child_count = 1};
	return POOL_OK;
}

/* The median of the longest list. */
static PoolStatus
choose_leaf_separator(Pool *pool, const WbNode *leaf, WbKey *separator)
{
	const WbList *longest = &leaf->lists[0];
	WbRun run;

	for (uint32_t i = 1; i < leaf->list_count; i++)
		if (leaf->lists[i].count > longest->count)
			longest = &leaf->lists[i];
	POOL_TRY(wb_run_open(pool, longest, &run));
	return wb_run_key(&run, run.first + longest->count / 2, separator);
}

static uint64_t
distance(uint64_t a, uint64_t b)
{
	return a < b ? b - a : a - b;
}

/*
 * How many children of the path's last node stay on the left.  With equal ranges the two sides fill
 * in step, and so give up the runs that they share at about the same time.
 */
static uint8_t
choose_left_children(WbPath *path)
{
	const WbNode *node = wb_path_end(path);
	WbRange range = wb_path_range(path);
	uint64_t middle = range.least.hash / 2 + range.bound.hash / 2;
	uint8_t fewest = (uint8_t) ((node->child_count + 3) / 4);
	uint8_t best = node->child_count / 2;

	for (uint8_t slot = fewest; slot <= node->child_count - fewest; slot++)
		if (distance(node->children[slot].least.hash, middle) <
			distance(node->children[best].least.hash, middle))
			best = slot;
	return best;
}

static PoolStatus
divide_lists(Pool *pool, const WbNode *node, WbKey separator, WbNode *left, WbNode *right)
{
	left->list_count = right->list_count = 0;
	for (uint32_t i = 0; i < node->list_count; i++)
	{
		WbList list = node->lists[i];
		uint32_t cut;
		WbRun run;

		POOL_TRY(wb_run_open(pool, &list, &run));
		POOL_TRY(wb_run_seek(&run, separator, &cut));
		list.count = cut - run.first;
		if (list.count > 0)
			left->lists[left->list_count++] = list;
		list.first = cut;
		list.count = run.end - cut;
		if (list.count > 0)
			right->lists[right->list_count++] = list;
	}
	return POOL_OK;
}

/* An inner node divides its lists as it does its children, so it need not spill first. */
PoolStatus
wb_fast_split(WbChange *change)
{
	const WbNode *node;
	WbKey separator;
	WbNode left;
	WbNode right;

	if (change->path.depth == 0)
		POOL_TRY(add_level(change));
	node = wb_path_end(&change->path);
	left = right = *node;
	left.child_count = choose_left_children(&change->path);
	right.child_count -= left.child_count;
	memcpy(right.children, node->children + left.child_count, right.child_count * sizeof(WbChild));
	separator = right.children[0].least;
	if (node->level == 0)
		POOL_TRY(choose_leaf_separator(change->pool, node, &separator));
	POOL_TRY(divide_lists(change->pool, node, separator, &left, &right));
	if (node->level == 0 && (left.list_count == 0 || right.list_count == 0))
		return pool_fail(change->pool, POOL_DAMAGED, "a list is out of order");
	return wb_change_finish(change, replace_with_two(change, &left, &right, separator));
}

static PoolStatus
fill_leaf(WbChange *change, WbNode *leaf, const WbKey *keys, uint32_t count)
{
	*leaf = (WbNode){.list_count = count > 0};
	return count > 0 ? wb_change_write_run(change, 0, keys, count, leaf->lists) : POOL_OK;
}

static PoolStatus
fill_two_leaves(WbChange *change, const WbKey *keys, uint32_t count)
{
	uint32_t half = count / 2;
	WbNode left;
	WbNode right;

	POOL_TRY(fill_leaf(change, &left, keys, half));
	POOL_TRY(fill_leaf(change, &right, keys + half, count - half));
	return replace_with_two(change, &left, &right, keys[half]);
}

/* A leaf that has room for many more entries stays one leaf. */
PoolStatus
wb_slow_split(WbChange *change)
{
	WbNode *leaf = wb_path_end(&change->path);
	PoolStatus status;
	WbMerge merge;

	POOL_TRY(wb_change_merge_lists(change, &leaf, 1, &merge));
	status = merge.count > wb_filled_leaf_keys(change->shape)
				 ? fill_two_leaves(change, merge.sorted, merge.count)
				 : fill_leaf(change, leaf, merge.sorted, merge.count);
	wb_merge_end(&merge);
	return wb_change_finish(change, status);
}

PoolStatus
wb_collapse_leaf(WbChange *change, bool takes_sibling)
{
	WbPath *path = &change->path;
	WbNode *parent = &path->nodes[path->depth - 1];
	uint32_t *slot = &path->slots[path->depth];
	WbNode sibling = {0};
	WbNode *leaves[] = {&sibling, wb_path_end(path)};
	PoolStatus status;
	WbMerge merge;

	if (takes_sibling)
	{
		const WbNode *stored = wb_child_node(change->pool, parent, *slot - 1);

		if (stored == NULL)
			return pool_failure(change->pool);
		sibling = *stored;
		parent->children[*slot].least = parent->children[*slot - 1].least;
		wb_change_remove_child(change, parent, --*slot);
	}
	POOL_TRY(wb_change_merge_lists(change, leaves, 2, &merge));
	status = fill_leaf(change, leaves[1], merge.sorted, merge.count);
	wb_merge_end(&merge);
	return wb_change_finish(change, status);
}
