/*
 * The vectors of the next tree, in private memory.
 */
#ifndef PMACCEL_SSTREE_MEMBERS_H
#define PMACCEL_SSTREE_MEMBERS_H

#include "index/sstree/kmeans.h"

/* While it grows, the list is there twice, once at double the length. */
#define MOST_LIST_BYTES_PER_MEMBER (3 * sizeof(Member))

/* Start with all but the host zero. */
typedef struct MemberList
{
	const PoolHost *host;
	Member *members;
	uint32_t count;
	uint32_t capacity;
	struct Chunk *chunk; /* the newest of those that hold copies */
	size_t chunk_bytes;
} MemberList;

/* Copies the entry unless it is given as a record that stays in place. */
extern void ss_members_add(MemberList *list, const IndexEntry *entry, Member in_place);

/* The memory that the list would take with one more copy of this size. */
extern size_t ss_members_bytes(const MemberList *list, uint32_t size);

extern void ss_members_clear(MemberList *list);

#endif
