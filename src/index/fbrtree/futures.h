/*
 * MPR-tree's future objects: a bounded persistent list for each writer, of entries that are in the
 * index but not yet in the finite tree.  Private to this folder.  Each function takes that tree.
 */
#ifndef PMACCEL_FBRTREE_FUTURES_H
#define PMACCEL_FBRTREE_FUTURES_H

#include "index/fbrtree/node.h"
#include "index/fbrtree/scratch.h"

/* Adds an item to this writer's list, or to the tree if the list is full. */
extern PoolStatus fbr_futures_insert(PoolIndex *index, const Tree *tree, const double *item);

/* Moves entries into the tree.  A process that is bound to a NUMA node takes that node's lists. */
extern PoolStatus fbr_futures_evaluate(PoolIndex *index, const Tree *tree);

/* Private copies of items. */
typedef struct Listed
{
	Array items;
	uint32_t count;
} Listed;

/*
 * Copies the listed items within a window.  Takes no lock.  Search the tree after this, and not
 * before: an entry on the move is then met at least once, and perhaps in both.
 */
extern PoolStatus fbr_futures_read(const Tree *tree, const double *least, const double *most,
								   Listed *listed);

extern PoolStatus fbr_futures_sweep(const Tree *tree, IndexSweep *sweep);

/* Call once the tree is recovered. */
extern PoolStatus fbr_futures_recover(const Tree *tree, PoolMarks *marks);

extern PoolStatus fbr_futures_verify(const Tree *tree, PoolMarks *marks, EntryVisitor visit,
									 void *context);

#endif
