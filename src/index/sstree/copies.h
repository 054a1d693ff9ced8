/*
 * Finds the vectors of which a tree's members hold many copies.  tree.c gives only one of them a
 * code, and leaf_fill.c lists the others under it, so that a search need not read them all.
 */
#ifndef PMACCEL_SSTREE_COPIES_H
#define PMACCEL_SSTREE_COPIES_H

#include "index/sstree/kmeans.h"

/* While the copies are sought.  This comes before a Clusterer takes its memory. */
#define COPIES_BYTES_PER_MEMBER (sizeof(Member) + sizeof(uint32_t) + 2)

/* Equal vectors, in the order of their rows. */
typedef struct CopyGroup
{
	Member first;
	const Member *others;
	uint32_t other_count;
} CopyGroup;

typedef struct Copies
{
	uint32_t distinct; /* members that are in no group, or are the first of theirs */
	uint32_t group_count;
	CopyGroup *groups; /* by the address of the first */
} Copies;

/* Moves the distinct members to the front.  The others must then stay where they are. */
extern Copies ss_copies_find(const PoolHost *host, Member *members, uint32_t count, uint32_t size);

/* Puts the groups in the order that ss_copies_of() needs. */
extern void ss_copies_order(Copies *copies);

/* NULL unless the member is the first of a group. */
extern const CopyGroup *ss_copies_of(const Copies *copies, Member member);

extern void ss_copies_release(const PoolHost *host, const Copies *copies);

#endif
