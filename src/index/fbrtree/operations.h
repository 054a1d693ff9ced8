/*
 * The parts of fbrtree_ops.  Private to this folder.
 */
#ifndef PMACCEL_FBRTREE_OPERATIONS_H
#define PMACCEL_FBRTREE_OPERATIONS_H

#include "index/fbrtree/change.h"

/* Finds the leaf that a box belongs in.  The root must not be empty.  Takes no lock. */
extern PoolStatus fbr_descend(const Tree *tree, Root root, const double *box, Path *path);

/* Makes the path's boxes cover a box, under the structure lock and that of its leaf. */
extern void fbr_enlarge(const Tree *tree, const Path *path, const double *box);

/* Adds an item durably.  It never leaves by longjmp. */
extern PoolStatus fbr_insert(const Tree *tree, const double *item);

extern PoolStatus fbr_drop(PoolIndex *index, const IndexEntry *entries, uint32_t count);
extern PoolStatus fbr_contains(PoolIndex *index, const IndexEntry *entry, bool *found);
extern PoolStatus fbr_walk(PoolIndex *index, EntryVisitor visit, void *context);

extern uint64_t fbr_doomed_slots(const Tree *tree, const View *leaf, IndexSweep *sweep);
extern PoolStatus fbr_sweep(const Tree *tree, IndexSweep *sweep);

/*
 * Drops empty children of the path's node of a level, or else joins some sparse ones if it may
 * allocate.  Says whether it tried anything; if so, the path is stale.
 */
extern PoolStatus fbr_merge_children(const Tree *tree, const Path *path, int level,
									 bool may_allocate, bool *tried);

extern PoolStatus fbr_recover(const Tree *tree, PoolMarks *marks);
extern PoolStatus fbr_verify(const Tree *tree, PoolMarks *marks, EntryVisitor visit, void *context);

/* Checks what can be said of a leaf's item by itself. */
extern PoolStatus fbr_verify_item(const Tree *tree, const double *item);

#endif
