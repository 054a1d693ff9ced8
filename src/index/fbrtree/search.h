/*
 * The search for the items within a window: the paper's Algorithm 3.  Private to this folder.
 *
 * It takes no lock and never retries.  A filled slot keeps its key or link for the node's life, and
 * a replaced node keeps its contents for the epoch, so one load of a state gives a true picture.
 */
#ifndef PMACCEL_FBRTREE_SEARCH_H
#define PMACCEL_FBRTREE_SEARCH_H

#include "index/fbrtree/futures.h"
#include "index/fbrtree/geometry.h"

/* A window, as it applies to the nodes of one tree. */
typedef struct Window
{
	const Tree *tree;
	const double *least;
	const double *most;
	bool is_open;                     /* it rules nothing out */
	bool is_shut;                     /* it rules out all that is not kept apart */
	double reach[FBR_MAX_KEY_LENGTH]; /* see fbr_boxes_reaching() */
} Window;

extern void fbr_window_init(Window *window, const Tree *tree, const double *least,
							const double *most);

/* The live slots of a node that are, or may lead to, matches. */
extern uint64_t fbr_window_slots(const Window *window, const View *view, int level);

typedef struct Search Search;
struct Search
{
	/* Is shown the matches among consecutive items, as a mask that is not zero. */
	void (*take)(Search *search, const double *items, uint64_t matches);
	bool stopped; /* take() may set it */
	Window window;
	uint64_t visits;
};

/* Searches one tree, depth first. */
extern PoolStatus fbr_search_tree(Search *search, const Tree *tree, const double *least,
								  const double *most);

/* Shows take() all that was copied from the lists, whether or not it stops. */
extern void fbr_search_listed(Search *search, const Tree *tree, const Listed *listed);

/* Is this very item in the tree? */
extern PoolStatus fbr_tree_holds(const Tree *tree, const double *item, bool *found);

/* The same, or in a list. */
extern PoolStatus fbr_index_holds(const Tree *tree, const double *item, bool *found);

/* The window in which the tree of NULLs has them all. */
extern const double fbr_nulls_least[1];
extern const double fbr_nulls_most[1];

#endif
