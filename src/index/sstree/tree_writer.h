/*
 * What tree.c, which writes a tree, shares with branches.c, which has helpers write parts of it.
 */
#ifndef PMACCEL_SSTREE_TREE_WRITER_H
#define PMACCEL_SSTREE_TREE_WRITER_H

#include "index/sstree/tree.h"

typedef struct Branching Branching;

typedef struct TreeWriter
{
	Pool *pool;
	BuildCrew *crew;      /* or NULL */
	Branching *branching; /* while the root's children are being shared with the crew */
	Space space;
	uint32_t small_leaf_count;
	uint32_t large_leaf_count;
	Clusterer clusterer;
	LeafFiller filler;
	Progress *progress;
	ChainWriter nodes;
	uint32_t leaves;
	PoolOffset last_leaf;
} TreeWriter;

/* The vectors below one node. */
typedef struct Subtree
{
	Member *members;
	uint32_t count;
	uint32_t crowd; /* see ss_leaf_prepare() */
	double radius;
	int depth;
	PoolOffset parent;
} Subtree;

/* Of the plan, it reads all but the members and the basis. */
extern void ss_tree_writer_begin(TreeWriter *writer, PoolIndex *index, const TreePlan *plan,
								 const Copies *copies, Space space);
extern void ss_tree_writer_end(TreeWriter *writer);

extern PoolStatus ss_subtree_write(TreeWriter *writer, const Subtree *subtree, PoolOffset *offset);

/* Writes all children of the root, with the crew's help, and links them to it. */
extern PoolStatus ss_branches_write(TreeWriter *writer, InnerNode *root, const Subtree *children);

/* Gives work to the helpers that have none.  Call often while TreeWriter.branching is set. */
extern void ss_branches_offer(Branching *branching);

#endif
