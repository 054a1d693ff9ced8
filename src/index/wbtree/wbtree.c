/*
 * The Write Buffer tree as the adapter sees it.
 */
#include "index/wbtree/operations.h"

static PoolStatus
contains_entry(PoolIndex *index, const IndexEntry *entry, bool *found)
{
	WbKey key = wb_key_of(entry);

	return wbtree_contains(index, &key, found);
}

const IndexOps wbtree_ops = {
	.kind = INDEX_WBTREE,
	.insert = wb_insert,
	.insert_many = wb_insert_many,
	.drop = wb_drop,
	.contains = contains_entry,
	.contains_many = wb_contains_many,
	.walk = wb_walk,
	.tidy = wb_tidy,
	.sweep = wb_sweep,
	.recover = wb_recover,
	.verify = wb_verify,
};
