/*
 * Changes to the shape of the tree: splits, merges and rebalancing.  Private to this folder.
 *
 * Each writes new pages beside the old ones, and swaps them in with a single store.
 */
#ifndef PMACCEL_B3TREE_CHANGE_H
#define PMACCEL_B3TREE_CHANGE_H

#include "index/b3tree/page.h"

/* The most pages that one merge joins. */
#define B3_MAX_MERGE 8

typedef struct PathStep
{
	Page *page;
	Link link;           /* to the page */
	uint32_t depth;      /* how many of its nodes the search passed */
	uint32_t bound;      /* the last of those at which it went left, or zero */
	_Atomic Link *taken; /* by which it left the page */
} PathStep;

/* The way from the root to one page. */
typedef struct Path
{
	int root_level;
	PathStep steps[B3_MAX_LEVELS]; /* by level */
} Path;

/* Finds the page of a level that holds a place.  Stops at the root if that is lower. */
extern PoolStatus path_find(const Tree *tree, const B3Place *place, int level, Path *path);

/* The same for a leaf that is to get a node, of which it asks only for the lines that that needs.
 */
extern PoolStatus path_find_for_insert(const Tree *tree, const B3Place *place, Path *path);

/* About as many misses as a core can have under way. */
#define B3_INSERTS_TOGETHER 32

/* The same for several places, whose waits for memory overlap. */
extern PoolStatus paths_find_for_inserts(const Tree *tree, const B3Place *places, uint32_t count,
										 Path *paths);

/* The separator after the path's page of a level, unless that page is the last. */
extern PoolStatus path_bound(const Tree *tree, const Path *path, int level, B3Key *bound,
							 bool *bounded);

/* Are the path's pages from this level up still in the tree?  Needs the structure lock. */
extern bool path_is_current(const Path *path, int level);

/*
 * Call before searching again because a page of the path, from this level up, was retired.
 * Fails if it is the one noted last time, since only damage keeps a retired page in the tree.
 */
extern PoolStatus path_note_retired(const Tree *tree, const Path *path, int level, Link *noted);

/* One page, or two and their separator, to replace adjacent siblings. */
typedef struct Replacement
{
	int count;
	Link links[2];
	B3Key separator;
} Replacement;

typedef struct Change
{
	const Tree *tree;
	int fresh_count;
	int stale_count;
	Link fresh[2 * B3_MAX_LEVELS + 1];
	Link stale[B3_MAX_MERGE + B3_MAX_LEVELS];
	uint64_t separator_body[B3_MAX_BODY(B3_MAX_PAGE_SIZE) / sizeof(uint64_t)]; /* of two leaves */
} Change;

static inline void
change_begin(Change *change, const Tree *tree)
{
	change->tree = tree;
	change->fresh_count = 0;
	change->stale_count = 0;
}

/* Where a key was just added to the contents, when the next ones are expected right after it. */
#define NO_TREND UINT32_MAX

/* A new page, which change_end() frees unless the change is committed. */
extern PoolStatus change_allocate(Change *change, BlockPurpose purpose, Link *fresh);

/* Writes the contents as one inner page if they fit, and else as two. */
extern PoolStatus change_write_inner(Change *change, int level, const Contents *contents,
									 uint32_t trend, Replacement *written);

/*
 * Puts the replacement in place of "count" siblings of a level, and retires them.  The caller
 * holds the structure lock, and the siblings' own locks if they are leaves, and has checked
 * path_is_current() above that level.
 */
extern PoolStatus change_commit(Change *change, const Path *path, int level, const Link *siblings,
								int count, Replacement replacement);

/* Frees the old pages if the change was committed, and else the new ones. */
extern PoolStatus change_end(Change *change, bool committed);

/* PoolLive word that counts up before each committing store, and again once that is durable. */
#define COMMIT_COUNTER 0

static inline uint64_t
commits_seen(const Tree *tree)
{
	return atomic_load(&pool_header(tree->pool)->live.words[COMMIT_COUNTER]);
}

static inline bool
commit_is_in_flight(uint64_t commits)
{
	return commits % 2 != 0;
}

/* Returns once every link that this process has followed is durable. */
extern void await_durable_links(const Tree *tree);

#endif
