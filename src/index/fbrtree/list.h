/*
 * The format of the writers' lists.  Private to this folder.
 */
#ifndef PMACCEL_FBRTREE_LIST_H
#define PMACCEL_FBRTREE_LIST_H

#include "index/fbrtree/node.h"

/* One for each bit of LIVE_EMPTY_LISTS.  More writers than this share them. */
#define LIST_COUNT 64

/* Every search reads all that is listed, so a list holds about a millisecond of inserts. */
#define LIST_SLOTS 1024

/* So many entries are moved between two commits of a list's head. */
#define MOVE_GROUP 64

/* ROOT_FUTURES links to this, once any writer has used a list. */
typedef struct Directory
{
	PoolBlock block;
	uint64_t list_count;            /* LIST_COUNT */
	_Atomic Link lists[LIST_COUNT]; /* zero until first used */
} Directory;

STORED_SIZE(Directory, 272);

/* A ring of leaf items.  Its counters never wrap.  An item whose row is zero has been swept. */
typedef struct ListBlock
{
	PoolBlock block;
	uint64_t slots;
	_Atomic uint64_t head; /* all before this are in the tree, or gone */
	_Atomic uint64_t tail;
	_Alignas(CACHE_LINE) double items[];
} ListBlock;

STORED_SIZE(ListBlock, 64);

/* A list as it was at one moment.  One that does not exist is empty. */
typedef struct List
{
	int number;
	Link link;
	ListBlock *block;
	uint64_t slots;
	uint64_t head;
	uint64_t tail;
} List;

static inline uint64_t
list_size(const Tree *tree, uint64_t slots)
{
	return sizeof(ListBlock) + slots * (uint64_t) tree->leaf.stride * sizeof(double);
}

static inline double *
list_item(const Tree *tree, const List *list, uint64_t position)
{
	return list->block->items + position % list->slots * (uint64_t) tree->leaf.stride;
}

static inline _Atomic uint64_t *
empty_lists(const Tree *tree)
{
	return &pool_header(tree->pool)->live.words[LIVE_EMPTY_LISTS];
}

static inline bool
has_lists(const Tree *tree)
{
	return pool_root(tree->pool, ROOT_FUTURES) != 0;
}

/* The counters of a list change under its lock. */
static inline void
list_lock(const Tree *tree, int number)
{
	pool_lock(tree->pool, POOL_LOCK_PAGE, (PoolOffset) number + 1);
}

static inline void
list_unlock(const Tree *tree, int number)
{
	pool_unlock(tree->pool, POOL_LOCK_PAGE, (PoolOffset) number + 1);
}

static inline bool
list_is_locked(const Tree *tree, int number)
{
	return pool_holds_lock(tree->pool, POOL_LOCK_PAGE, (PoolOffset) number + 1);
}

extern PoolStatus fbr_list_load(const Tree *tree, int number, List *list);

/* Makes a list that does not exist, under its lock. */
extern PoolStatus fbr_list_create(const Tree *tree, int number, uint64_t slots, int node);

/* Drops the items before a position, durably.  Takes the list's lock. */
extern void fbr_list_advance(const Tree *tree, const List *list, uint64_t head);

#endif
