/*
 * What Bucket Hash offers the adapter.
 */
#include "index/buckethash/operations.h"

const IndexOps buckethash_ops = {
	.kind = INDEX_BUCKETHASH,
	.insert = buckethash_insert,
	.insert_many = buckethash_insert_many,
	.drop = buckethash_drop,
	.contains = buckethash_contains,
	.walk = buckethash_walk,
	.tidy = buckethash_tidy,
	.sweep = buckethash_sweep,
	.recover = buckethash_recover,
	.verify = buckethash_verify,
};
