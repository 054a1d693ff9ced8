/*
 * Parallel Scan and Backtrack (Algorithm 5 of the paper).  It keeps no stack: only the node that it
 * is at, and the number of the last leaf that it is done with.
 */
#include "index/sstree/search.h"

PoolStatus
ss_descend(Search *search, PoolOffset root, PoolOffset *leaf, NodeView *view)
{
	for (*leaf = root;;)
	{
		uint32_t nearest = 0;
		ChildBounds bounds;

		POOL_TRY(ss_search_read_node(search, *leaf, view));
		if (view->leaf != NULL)
			return POOL_OK;
		ss_search_bound_children(search, view, &bounds);
		for (uint32_t i = 1; i < view->node.count; i++)
			if (bounds.centre[i] < bounds.centre[nearest])
				nearest = i;
		*leaf = view->inner->children[nearest];
	}
}

/* The leftmost child that is still of use, or else the parent. */
static PoolOffset
leave_inner_node(const Search *search, const NodeView *view, uint32_t *last_done)
{
	ChildBounds bounds;

	ss_search_bound_children(search, view, &bounds);
	for (uint32_t i = 0; i < view->node.count; i++)
	{
		if (view->inner->last_leaves[i] <= *last_done)
			continue;
		if (!search_can_skip(search, bounds.least[i], bounds.most[i]))
			return view->inner->children[i];
		*last_done = view->inner->last_leaves[i];
	}
	return view->node.parent;
}

static PoolStatus
scan_and_backtrack(Search *search, PoolOffset root)
{
	PoolOffset scanned_first = 0;
	uint32_t last_done = 0;
	NodeView view;

	/* The nearest leaf gives a first pruning distance. */
	if (search->reach == INFINITY)
	{
		POOL_TRY(ss_descend(search, root, &scanned_first, &view));
		POOL_TRY(search_scan_leaf(search, &view));
	}
	for (PoolOffset at = root; at != 0;)
	{
		double reach_before = search->reach;

		POOL_TRY(ss_search_read_node(search, at, &view));
		if (view.leaf == NULL)
		{
			at = leave_inner_node(search, &view, &last_done);
			continue;
		}
		if (at != scanned_first)
			POOL_TRY(search_scan_leaf(search, &view));
		last_done = view.node.leaf_number;

		/* Go on to the right for as long as that brings nearer neighbours. */
		at = search->reach < reach_before && view.leaf->right != 0 ? view.leaf->right
																   : view.node.parent;
	}
	return POOL_OK;
}

PoolStatus
ss_traverse_psb(Search *search)
{
	const Forest *forest = search->forest;

	for (uint32_t i = 0; i < forest->pack_count; i++)
		if (ss_search_uses_tree(search, &forest->packs[i]))
			POOL_TRY(scan_and_backtrack(search, forest->packs[i].root));
	return POOL_OK;
}
