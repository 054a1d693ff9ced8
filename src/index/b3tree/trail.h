/*
 * Spares a descent where each key follows the last, as in a load of times or of one status.  An
 * insert that adds a node after the leaf's latest leaves a *trail*, and the same process's next
 * insert tries that place first.  insert.c calls this.
 */
#ifndef PMACCEL_B3TREE_TRAIL_H
#define PMACCEL_B3TREE_TRAIL_H

#include "index/b3tree/change.h"

#define TRAIL_BOUND_WORDS 8

/* A trail outlasts so many keys that go elsewhere. */
#define TRAIL_LIVES 3

/* With so many of Trail.hits set, the next keys will mostly need no descent. */
#define TRAIL_WORTHWHILE_HITS 12

/* Lies in PoolIndex.memo.  All zeros is no trail. */
typedef struct Trail
{
	uint32_t lives;
	uint32_t hits; /* a bit for each of the latest inserts: did it find its place on the trail? */

	/* While these two hold, no page has been replaced, so the leaf is still in the tree. */
	uint64_t identity;
	uint64_t commits;

	Link leaf;
	uint32_t node;      /* the last that we added */
	uint32_t successor; /* the node after it in the leaf's search tree, or zero */
	bool is_bounded;
	B3Key bound; /* the separator after the leaf; its body, if not NULL, stands for the copy */
	uint64_t bound_body[TRAIL_BOUND_WORDS];
} Trail;

_Static_assert(sizeof(Trail) <= sizeof(((PoolIndex *) NULL)->memo), "a trail fits the memo");

static inline Trail *
trail_of(PoolIndex *index)
{
	return (Trail *) index->memo;
}

/* "commits" is commits_seen() from before the path was found. */
static inline PoolStatus
trail_leave(Trail *trail, const Tree *tree, const Path *path, uint64_t commits, uint32_t node,
			uint32_t successor)
{
	B3Key bound = {0};

	trail->lives = 0;
	POOL_TRY(path_bound(tree, path, 0, &bound, &trail->is_bounded));
	if (commit_is_in_flight(commits) || b3_body_size(bound.body) > sizeof(trail->bound_body))
		return POOL_OK;
	trail->lives = TRAIL_LIVES;
	trail->identity = pool_header(tree->pool)->live.identity;
	trail->commits = commits;
	trail->leaf = path->steps[0].link;
	trail->node = node;
	trail->successor = successor;
	trail->bound = b3_key_copy(&bound, trail->bound_body);
	return POOL_OK;
}

/* The trail's leaf if the place lies right after its node, or else NULL.  Takes no lock. */
static inline Page *
trail_follow(Trail *trail, const Tree *tree, const B3Place *place)
{
	B3Key bound = {trail->bound.prefix, trail->bound.tail,
				   trail->bound.body != NULL ? trail->bound_body : NULL};
	Page *leaf;

	if (trail->commits != commits_seen(tree) ||
		trail->identity != pool_header(tree->pool)->live.identity ||
		(leaf = pool_at(tree->pool, link_offset(trail->leaf), tree->page_size)) == NULL)
	{
		trail->lives = 0;
		return NULL;
	}
	trail->lives--;
	if (node_break_tie(tree, leaf, trail->node, place) != 1 ||
		(trail->successor != 0 ? node_break_tie(tree, leaf, trail->successor, place) != 0
							   : trail->is_bounded && b3_precedes(&bound, place)))
		return NULL;
	return leaf;
}

#endif
