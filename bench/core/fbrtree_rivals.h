/*
 * The FBR-tree paper's alternatives to what src/index/fbrtree does, for comparison only.  They use
 * its nodes and its heuristics, on finite keys.
 */
#ifndef PMACCEL_BENCH_FBRTREE_RIVALS_H
#define PMACCEL_BENCH_FBRTREE_RIVALS_H

#include "index/fbrtree/fbrtree.h"

/*
 * An insert that splits in place, with a log: the paper's Algorithm 2.  It makes the stores and the
 * flushes, and takes the locks, but is for one thread: no reader or recovery here heeds its log.
 */
extern PoolStatus in_place_insert(PoolIndex *index, const IndexEntry *entry);

/* Makes a host's writers take locks that exclude those of count_matches(). */
extern void use_shared_locks(PoolHost *host);

/* Counts a window's matches, reading each node under a shared lock or under none. */
extern uint64_t count_matches(const PoolIndex *index, const FbrQuery *query, bool locks);

#endif
