/*
 * The B³-tree as the adapter sees it.
 */
#include "index/b3tree/operations.h"

const IndexOps b3tree_ops = {
	.kind = INDEX_B3TREE,
	.insert = b3tree_insert,
	.insert_many = b3tree_insert_many,
	.drop = b3tree_drop,
	.contains = b3tree_contains,
	.walk = b3tree_walk,
	.sweep = b3tree_sweep,
	.recover = b3tree_recover,
	.verify = b3tree_verify,
};
