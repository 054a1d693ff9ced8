/*
 * Changes to the shape of a tree: splits, merges and compaction.  Private to this folder.
 *
 * Each writes new nodes beside the old ones, and swaps them in with a single store.  A leaf changes
 * under its own lock.  Inner nodes and roots change under the pool's structure lock.
 */
#ifndef PMACCEL_FBRTREE_CHANGE_H
#define PMACCEL_FBRTREE_CHANGE_H

#include "index/fbrtree/placement.h"

/* The most nodes that one merge joins. */
#define MAX_MERGE 8

typedef struct Step
{
	Link link;
	View view;
	int slot; /* by which the path leaves an inner node */
} Step;

/* The way from the root to a node. */
typedef struct Path
{
	int top;                /* the root's level */
	Step steps[MAX_LEVELS]; /* by level */
} Path;

/* The item that leads to the path's node of a level below the top. */
static inline double *
path_item(const Path *path, int level)
{
	return view_item(&path->steps[level + 1].view, path->steps[level + 1].slot);
}

static inline PoolStatus
path_step(const Tree *tree, Path *path, int level, Link link)
{
	path->steps[level].link = link;
	return view_link(tree, link, level, &path->steps[level].view);
}

/* Does the path still lead to its node of this level?  Needs the structure lock. */
extern bool fbr_path_is_linked(const Tree *tree, const Path *path, int level);

/* How finely the axes are cut around an item of a level, below the path's node above that. */
extern Fineness fbr_path_fineness(const Tree *tree, const Path *path, int level,
								  const double *item);

static inline void
structure_lock(Pool *pool)
{
	pool_lock(pool, POOL_LOCK_STRUCTURE, 0);
}

static inline void
structure_unlock(Pool *pool)
{
	pool_unlock(pool, POOL_LOCK_STRUCTURE, 0);
}

/* Brackets the store and the fence that commit a link, under the structure lock. */
static inline void
set_committing(Pool *pool, bool committing)
{
	CORE_ASSERT(pool_holds_lock(pool, POOL_LOCK_STRUCTURE, 0));
	atomic_store(&pool_header(pool)->live.words[LIVE_COMMITTING], committing);
}

/* A writer may have followed a link that is not yet durable, and then neither is its own work. */
static inline void
await_commit(Pool *pool)
{
	if (pool->flusher != NULL && atomic_load(&pool_header(pool)->live.words[LIVE_COMMITTING]) != 0)
	{
		structure_lock(pool);
		structure_unlock(pool);
	}
}

/*
 * Puts items in a node's next slots, which must exist, and drops the slots in "gone", with one
 * store that is durable on return.  The view must be current, and stay so.
 */
extern void fbr_node_commit(const Tree *tree, const View *view, const double *items, int count,
							uint64_t gone);

typedef struct Block
{
	Link link;
	int level;
} Block;

typedef struct Change
{
	const Tree *tree;
	bool committed;
	bool is_merge; /* so even a split of the parent serves to free nodes */

	/* The items that lead to the nodes written last. */
	int count;
	double items[2 * MAX_STRIDE];

	int fresh_count;
	int stale_count;
	Block fresh[2 * MAX_LEVELS + 1];
	Block stale[MAX_MERGE + MAX_LEVELS];
} Change;

static inline void
fbr_change_begin(Change *change, const Tree *tree)
{
	change->tree = tree;
	change->committed = change->is_merge = false;
	change->count = change->fresh_count = change->stale_count = 0;
}

/*
 * Writes items as no node, one, or two if one would have too little room left.  Reorders them.  The
 * path leads to their parent.
 */
extern PoolStatus fbr_change_write(Change *change, const Path *path, int level,
								   const double **items, int count);

/*
 * Swaps what was written for the children in "gone" of the path's node above a level, or for the
 * root.  The caller holds the locks of any leaves that go, and the structure lock, and has found
 * the path linked.
 */
extern PoolStatus fbr_change_commit(Change *change, const Path *path, int level, uint64_t gone);

/* Makes the only child of the path's root the root, under the structure lock. */
extern PoolStatus fbr_change_drop_root(Change *change, const Path *path, Link child);

/* Frees the nodes that were replaced, or else the new ones.  Passes a failure on. */
extern PoolStatus fbr_change_end(Change *change, PoolStatus status);

#endif
