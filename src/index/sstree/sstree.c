/*
 * The forest as the adapter sees it.
 */
#include "index/sstree/sstree.h"

#include "index/sstree/audit.h"
#include "index/sstree/buffer.h"
#include "index/sstree/tidy.h"
#include "index/sstree/verify.h"

const IndexOps sstree_ops = {
	.kind = INDEX_SSTREE,
	.insert = ss_insert,
	.drop = ss_drop,
	.drops_alone = true,
	.contains = ss_contains,
	.walk = ss_walk,
	.tidy = ss_tidy,
	.tidies_when_idle = true,
	.sweep = ss_sweep,
	.recover = ss_recover,
	.verify = ss_verify,
};
