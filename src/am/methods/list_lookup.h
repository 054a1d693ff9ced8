/*
 * Reads a long "= ANY" list several values at a time, by the method's LookupOps.  The scans of
 * b3tree, cceh, buckethash and wbtree try this before each ordinary search for one value.
 */
#ifndef PMACCEL_LIST_LOOKUP_H
#define PMACCEL_LIST_LOOKUP_H

#include "am/scan.h"
#include "index/b3tree/b3tree.h"

/* A shorter list gains little. */
#define LEAST_LOOKED_UP_LIST 8

#define LIST_LOOKUP_ENTRIES (LOOKUP_GROUP * LOOKUP_ROWS)

/* Keeps a list whose values mostly need an ordinary search from paying for many lookups too. */
typedef struct ListPace
{
	uint32 width; /* of the next group */
	uint32 pause; /* ordinary searches before it */
	uint32 last_pause;
} ListPace;

#define FIRST_LIST_PACE ((ListPace){.width = LOOKUP_GROUP})

/* How many of the values that are left to look up now.  Zero asks for an ordinary search. */
static inline uint32
list_lookup_width(ListPace *pace, int64 values_left)
{
	if (pace->pause == 0)
		return (uint32) Min(values_left, pace->width);
	pace->pause--;
	return 0;
}

typedef struct ListGroup
{
	const uint64 *words;
	uint32 count;
	bool flag;

	/* The first so many words, perhaps none, have these entries.  The next needs a search. */
	uint32 settled;
	uint32 entry_count;
	B3Key *entries; /* the caller gives room for LIST_LOOKUP_ENTRIES */
} ListGroup;

/* Call it in an epoch, with no predicate lock left to take. */
extern PoolStatus list_look_up(IndexScanDesc scan, ListPace *pace, ListGroup *group);

#endif
