/*
 * CCEH as the adapter sees it.
 */
#include "index/cceh/operations.h"

const IndexOps cceh_ops = {
	.kind = INDEX_CCEH,
	.insert = cceh_insert,
	.insert_many = cceh_insert_many,
	.drop = cceh_drop,
	.contains = cceh_contains_entry,
	.walk = cceh_walk,
	.sweep = cceh_sweep,
	.recover = cceh_recover,
	.verify = cceh_verify,
};
