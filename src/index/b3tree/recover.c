/*
 * Recovery.  Every change to the tree is one store, so there is nothing half done to finish: all
 * that remains is to name the pages in use and to find where their nodes end.
 */
#include "index/b3tree/operations.h"
#include "index/b3tree/run.h"

typedef struct Recovery
{
	const Tree *tree;
	PoolMarks *marks;
	int level;
	uint32_t end; /* of the last linked node seen in the page */
} Recovery;

static PoolStatus recover_page(Recovery recovery, Link link);

static PoolStatus
recover_child(const Recovery *parent, Link link)
{
	if (parent->level == 0)
		return POOL_OK;
	return recover_page((Recovery){parent->tree, parent->marks, parent->level - 1, 0}, link);
}

static PoolStatus
recover_node(void *context, const B3Key *key, uint32_t offset, bool dead, Link left)
{
	Recovery *recovery = context;
	uint32_t end = offset + node_size(recovery->level, key);

	if (end > recovery->end)
		recovery->end = end;
	return recover_child(recovery, left);
}

static PoolStatus
recover_page(Recovery recovery, Link link)
{
	const Tree *tree = recovery.tree;
	Page *page;
	Link last;

	POOL_TRY(marks_add(recovery.marks, link_offset(link), tree->page_size));
	tree->pool->host->check_interrupts();
	page = page_at(tree, link, recovery.level);
	if (page == NULL)
		return pool_failure(tree->pool);
	recovery.end = recovery.level == 0 ? run_head(page)->end : sizeof(Page);
	POOL_TRY(page_walk(tree, page, recover_node, &recovery, &last));
	if (page->used != recovery.end)
		page->used = (uint16_t) recovery.end;
	return recover_child(&recovery, last);
}

PoolStatus
b3tree_recover(PoolIndex *index, PoolMarks *marks)
{
	Tree tree = tree_of(index);
	Link link;
	const Page *root = root_page(&tree, &link);

	memset(index->memo, 0, sizeof(index->memo));
	if (root == NULL)
		return pool_failure(tree.pool);
	return recover_page((Recovery){&tree, marks, root->level, 0}, link);
}
