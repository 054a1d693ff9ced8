/*
 * What a method offers to Batched Index Join (src/am/join), beside its ScanOps: a way to look up
 * the scan keys of many outer rows at once.
 */
#ifndef PMACCEL_LOOKUP_OPS_H
#define PMACCEL_LOOKUP_OPS_H

#include "access/genam.h"
#include "access/relscan.h"
#include "nodes/pathnodes.h"

#include "index/lookup.h"

/* How far one word, an entry's prefix, stands for a set of scan keys. */
typedef enum Aim
{
	AIM_NONE,
	AIM_NEAR,    /* every match has the word, but it takes a scan to tell which entries match */
	AIM_RECHECK, /* the same, but the executor's recheck can tell */
	AIM_EXACT    /* the entries that a Lookup lists are the matches */
} Aim;

typedef struct LookupOps
{
	LookUpWords *look_up;

	/*
	 * Gives the word for some scan keys, and the flag, which is the same for all.  The scan has
	 * been restarted at least once, and will be again before it is read.  May allocate in the
	 * current memory context.
	 */
	Aim (*aim)(IndexScanDesc scan, const ScanKeyData *keys, uint64 *word, bool *flag);

	/* For the planner: what aim() will mostly return. */
	Aim (*expected_aim)(const void *shape, const IndexPath *path);

	/*
	 * The tuple of an index-only scan, good until the next call.  The entry is from a Lookup, or
	 * from a batch without needs_accept.
	 */
	IndexTuple (*tuple_of)(IndexScanDesc scan, const IndexEntry *entry);
} LookupOps;

#endif
