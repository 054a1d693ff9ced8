/*
 * Recovery.  Every change to a tree is one store, so there is nothing half done to finish.  It
 * names the nodes in use and restores the enlargements, which are not flushed.
 */
#include "index/fbrtree/operations.h"

/* Makes "cover" cover all that is in the node. */
static PoolStatus
recover_node(const Tree *tree, PoolMarks *marks, Block block, double *cover)
{
	double box[FBR_MAX_KEY_LENGTH];
	View view;

	POOL_TRY(marks_add(marks, link_offset(block.link), format_at(tree, block.level)->size));
	tree->pool->host->check_interrupts();
	POOL_TRY(view_link(tree, block.link, block.level, &view));
	FOR_EACH_SLOT(slot, block.level > 0 ? view.live : 0)
	{
		double *item = view_item(&view, slot);

		POOL_TRY(recover_node(tree, marks, (Block){item_child(tree, item)->link, block.level - 1},
							  item));
	}
	if (cover == NULL)
		return POOL_OK;
	fbr_node_box(tree, &view, block.level, box);
	if (!box_contains(cover, tree->dimensions, box))
		box_extend(cover, tree->dimensions, box, box + tree->dimensions);
	return POOL_OK;
}

PoolStatus
fbr_recover(const Tree *tree, PoolMarks *marks)
{
	Root root = tree_root(tree);

	if (root.link == 0)
		return POOL_OK;
	return recover_node(tree, marks, (Block){root.link, root.level}, NULL);
}
