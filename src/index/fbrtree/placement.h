/*
 * The heuristics that shape a tree as it grows.  Any outcome leaves it right.  Private to this
 * folder.
 */
#ifndef PMACCEL_FBRTREE_PLACEMENT_H
#define PMACCEL_FBRTREE_PLACEMENT_H

#include "index/fbrtree/units.h"

/* A full inner node, less one child and with two new ones; or a full leaf and a new item. */
#define MAX_SPLIT_ITEMS (MAX_SLOTS + 2)

/* The slot of an inner node under which a box is to go. */
extern int fbr_choose_child(const Tree *tree, const View *view, const double *box);

/* Reorders items, given oldest first, into two groups.  Gives the size of the first. */
extern int fbr_choose_split(const Tree *tree, int level, const Fineness *fineness,
							const double **items, int count);

#endif
