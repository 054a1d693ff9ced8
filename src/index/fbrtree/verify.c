/*
 * The invariants of README.md, as code.  view_link() checks a node's state.
 */
#include "index/fbrtree/operations.h"

typedef struct Verifier
{
	const Tree *tree;
	PoolMarks *marks;
	EntryVisitor visit;
	void *context;
} Verifier;

PoolStatus
fbr_verify_item(const Tree *tree, const double *item)
{
	RowId row = item_row(item, tree->leaf.length);

	if (row == 0 || row >> ROW_BITS != 0)
		return pool_fail(tree->pool, POOL_DAMAGED, "an entry names an impossible row");
	if (tree->kind == TREE_NULLS
			? item[0] != (double) row
			: key_tree(item, tree->leaf.length, tree->dimensions) != tree->kind)
		return pool_fail(tree->pool, POOL_DAMAGED, "a key is not in the tree of its kind");
	return POOL_OK;
}

static PoolStatus
verify_node(const Verifier *verifier, Link link, int level, const double *cover)
{
	const Tree *tree = verifier->tree;
	double box[FBR_MAX_KEY_LENGTH] = {0};
	View view;

	tree->pool->host->check_interrupts();
	POOL_TRY(marks_add(verifier->marks, link_offset(link), format_at(tree, level)->size));
	POOL_TRY(view_link(tree, link, level, &view));
	if (node_state(view.node) & STATE_RETIRED)
		return pool_fail(tree->pool, POOL_DAMAGED, "node %u is retired but still linked", link);

	/* A NaN in the cover fails this too. */
	fbr_node_box(tree, &view, level, box);
	if (!box_contains(cover, tree->dimensions, box))
		return pool_fail(tree->pool, POOL_DAMAGED, "node %u reaches outside its box", link);
	FOR_EACH_SLOT(slot, view.live)
	{
		const double *item = view_item(&view, slot);
		IndexEntry entry;

		if (level > 0)
		{
			/* No index lives through so many sweeps, and one fails if the numbers run out. */
			if (item_child(tree, item)->swept > INT32_MAX)
				return pool_fail(tree->pool, POOL_DAMAGED, "node %u names an impossible sweep",
								 link);
			POOL_TRY(verify_node(verifier, item_child(tree, item)->link, level - 1, item));
			continue;
		}
		POOL_TRY(fbr_verify_item(tree, item));
		entry = fbr_entry_of(tree, item);
		verifier->visit(verifier->context, &entry);
	}
	return POOL_OK;
}

PoolStatus
fbr_verify(const Tree *tree, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Root root = tree_root(tree);
	double space[FBR_MAX_KEY_LENGTH];

	if (root.link == 0)
		return POOL_OK;
	box_fill(space, tree->dimensions, -INFINITY, INFINITY);
	return verify_node(&(Verifier){tree, marks, visit, context}, root.link, root.level, space);
}
