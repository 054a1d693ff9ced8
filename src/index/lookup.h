/*
 * The answer to a lookup of many words at once, which b3tree, cceh, buckethash and wbtree each
 * offer in a lookup.c.  A word is an entry's prefix.
 *
 * One lookup mostly waits for memory, and each of its loads needs the one before.  So those files
 * take a group of words through each step together, and the waits overlap.  They answer only the
 * common case.  For any other word they say LOOKUP_UNSURE, and leave the caller to an ordinary
 * read, which then finds what it needs in the CPU's cache.  That read also reports any damage.
 */
#ifndef PMACCEL_LOOKUP_H
#define PMACCEL_LOOKUP_H

#include "index/index_ops.h"

/* About as many loads as a core can have in flight. */
#define LOOKUP_GROUP 32

/* So many that a Lookup fills a cache line. */
#define LOOKUP_ROWS 7
#define LOOKUP_UNSURE UINT32_MAX

/*
 * Unless it is unsure, these are the rows of all entries that have the word and the wanted flag, in
 * the order of an ordinary read.  None of those entries has a body.
 */
typedef struct Lookup
{
	uint32_t count;
	RowId rows[LOOKUP_ROWS];
} Lookup;

static inline void
lookup_add(Lookup *lookup, RowId row)
{
	if (lookup->count < LOOKUP_ROWS)
		lookup->rows[lookup->count++] = row;
	else
		lookup->count = LOOKUP_UNSURE;
}

/* Looks up at most LOOKUP_GROUP words, inside an epoch.  Takes no lock. */
typedef PoolStatus LookUpWords(const PoolIndex *index, const uint64_t *words, uint32_t count,
							   bool flag, Lookup *lookups);

#endif
