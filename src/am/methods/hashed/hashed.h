/*
 * What cceh and wbtree share.  Both keep only a hash of each key, so they differ in nothing but the
 * structure that holds the hashes.  Each puts its Method together from the parts declared here.
 */
#ifndef PMACCEL_HASHED_H
#define PMACCEL_HASHED_H

#include "nodes/pathnodes.h"

#include "am/methods/hashed/batch.h"
#include "am/methods/lookup_ops.h"
#include "am/pools/method.h"

/* How scans and checks for duplicates reach a structure.  Both functions run in an epoch. */
typedef struct HashedStructure
{
	/* Copies the cursor's next entries, perhaps none, and moves it past them. */
	PoolStatus (*read)(const PoolIndex *index, HashCursor *cursor, HashBatch *batch);

	/* Optional: starts to bring into the CPU's cache what a lookup of the hash will need first. */
	void (*prefetch)(const PoolIndex *index, uint64_t hash);
} HashedStructure;

/* Sets all that Method.describe must, except amcostestimate and amoptions. */
extern void hashed_describe(IndexAmRoutine *routine);

extern const struct UniqueKeys hashed_unique_keys;

extern const struct ScanOps hashed_scan_ops;

/* The parts of a LookupOps that do not depend on the structure. */
extern Aim hashed_aim(IndexScanDesc scan, const ScanKeyData *keys, uint64 *word, bool *flag);
extern Aim hashed_expected_aim(const void *shape, const IndexPath *path);
extern IndexTuple hashed_tuple_of(IndexScanDesc scan, const IndexEntry *entry);

extern void hashed_check_predicate_locks(const struct Insertion *insertion);

/* For amcostestimate, whose arguments these are.  Returns how many searches the scan begins. */
extern double hashed_cost(PlannerInfo *root, IndexPath *path, double loop_count, Cost *startup,
						  Cost *total, Selectivity *selectivity, double *correlation,
						  double *pages);

#endif
