/*
 * The keys that one read has found so far, for read.c and lookup.c.  They come from many lists and
 * buffers, in no order.  When the room runs out, the search keeps the lesser half and narrows its
 * range to those, so it always ends with all the keys up to some point.
 */
#ifndef PMACCEL_WBTREE_SEARCH_H
#define PMACCEL_WBTREE_SEARCH_H

#include "index/wbtree/buffer.h"

typedef struct WbSearch
{
	Pool *pool;
	WbKey least;
	WbKey greatest;
	bool has_one_hash;
	WbFilterLine pattern; /* of that hash, for one who tests filters */
	WbKey *keys;
	uint32_t count;
	uint32_t room;
} WbSearch;

extern PoolStatus wb_search_list(WbSearch *search, WbRun *run);

/* Searches a buffer, and all older ones that the top node's version lacks. */
extern PoolStatus wb_search_buffers(WbSearch *search, const WbNode *top, WbBuffer buffer);

#endif
