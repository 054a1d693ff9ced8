/*
 * The FBR-tree as the adapter sees it: three trees, and the writers' lists before the first.
 */
#include "index/fbrtree/futures.h"
#include "index/fbrtree/operations.h"

static PoolStatus
insert(PoolIndex *index, const IndexEntry *entry)
{
	double item[MAX_STRIDE];
	TreeKind kind;
	Tree tree;

	POOL_TRY(fbr_item_of(index, entry, item, &kind));
	tree = fbr_tree_of(index, kind);
	if (kind == TREE_FINITE && ((const FbrShape *) index->shape)->futures)
		return fbr_futures_insert(index, &tree, item);
	return fbr_insert(&tree, item);
}

static PoolStatus
tidy(PoolIndex *index)
{
	Tree finite = fbr_tree_of(index, TREE_FINITE);

	return fbr_futures_evaluate(index, &finite);
}

static PoolStatus
sweep(PoolIndex *index, IndexSweep *doom)
{
	Tree finite = fbr_tree_of(index, TREE_FINITE);

	for (TreeKind kind = 0; kind < TREE_KINDS; kind++)
	{
		Tree tree = fbr_tree_of(index, kind);

		POOL_TRY(fbr_sweep(&tree, doom));
	}
	return fbr_futures_sweep(&finite, doom);
}

static PoolStatus
recover(PoolIndex *index, PoolMarks *marks)
{
	Tree finite = fbr_tree_of(index, TREE_FINITE);

	for (TreeKind kind = 0; kind < TREE_KINDS; kind++)
	{
		Tree tree = fbr_tree_of(index, kind);

		POOL_TRY(fbr_recover(&tree, marks));
	}
	return fbr_futures_recover(&finite, marks);
}

static PoolStatus
verify(PoolIndex *index, PoolMarks *marks, EntryVisitor visit, void *context)
{
	Tree finite = fbr_tree_of(index, TREE_FINITE);

	for (TreeKind kind = 0; kind < TREE_KINDS; kind++)
	{
		Tree tree = fbr_tree_of(index, kind);

		POOL_TRY(fbr_verify(&tree, marks, visit, context));
	}
	return fbr_futures_verify(&finite, marks, visit, context);
}

const IndexOps fbrtree_ops = {
	.kind = INDEX_FBRTREE,
	.insert = insert,
	.drop = fbr_drop,
	.contains = fbr_contains,
	.walk = fbr_walk,
	.tidy = tidy,
	.tidies_when_idle = true,
	.sweep = sweep,
	.recover = recover,
	.verify = verify,
};
