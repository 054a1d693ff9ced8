/*
 * The descriptor through which a structure of src/index becomes an index access method.  Each
 * folder of src/am/methods defines one.  The rest of src/am, the adapter, calls it, and does for
 * all methods alike what is left: builds, inserts, scans, VACUUM, recovery and checks.
 */
#ifndef PMACCEL_METHOD_H
#define PMACCEL_METHOD_H

#include "access/amapi.h"
#include "nodes/execnodes.h"
#include "utils/rel.h"

#include "am/pools/row.h"
#include "am/sort/sorter.h"
#include "index/build_crew.h"

typedef struct IndexHandle IndexHandle;
struct Insertion;

typedef struct Method
{
	const char *name;
	const IndexOps *ops;

	/* Optional: runs once in each process that loads the library. */
	void (*init)(void);

	/*
	 * Sets the capability flags, amcostestimate, amoptions and amvalidate.  The adapter has filled
	 * in the callbacks that build, insert, scan and vacuum.
	 */
	void (*describe)(IndexAmRoutine *routine);

	/*
	 * Makes PoolIndex.shape, the structure's description of the keys, in the current memory
	 * context.  That outlives the relcache entry, so the shape must not point into the entry, nor
	 * depend on anything that ALTER INDEX can change.
	 */
	void *(*make_shape)(Relation index);

	/*
	 * Fills in an entry, all but its row, from a row's values, or raises an error.  The same values
	 * must give the same bytes however they were toasted, because pmaccel_check() compares
	 * entries by a hash.  Logs store these bytes, so no release may change them.  May allocate in
	 * the current memory context.
	 */
	void (*encode)(const void *shape, Relation index, Datum *values, bool *isnull,
				   IndexEntry *entry);

	/* Optional: the order in which build_add() wants its entries.  A log's base is kept in it. */
	SortOrder (*sort_order)(const void *shape);

	/*
	 * A bulk build into an empty pool that is private until it ends.  All three run in one memory
	 * context, which is then deleted.  "info" is NULL in a rebuild, which must refuse no row.
	 * build_add() must copy what it keeps; "alive" is false for a row that may be dead.
	 *
	 * With a sort_order, all three run in an epoch, and "count" is the number of entries.  Without
	 * one, only build_finish() does, and "count" means nothing.
	 */
	void *(*build_begin)(PoolIndex *target, Relation index, const IndexInfo *info, uint64 count);
	PoolStatus (*build_add)(void *build, const IndexEntry *entry, bool alive);
	PoolStatus (*build_finish)(void *build);

	/* Without a sort_order, a build gets parallel workers only if it has this for them to run. */
	BuildJob build_job;

	/* The method's part of a scan.  See am/scan.h. */
	const struct ScanOps *scan_ops;

	/* Optional: lets Batched Index Join search the index.  See am/methods/lookup_ops.h. */
	const struct LookupOps *lookup_ops;

	/*
	 * For a method whose scans take predicate locks of their own, and not one on the whole index:
	 * calls CheckForSerializableConflictIn() for each lock that would cover the new key.
	 */
	void (*check_predicate_locks)(const struct Insertion *insertion);

	/* For methods with amcanunique: how to find the entries of a key.  See unique.h. */
	const struct UniqueKeys *unique_keys;

	/* Does the structure refuse a body whose size is not that of its others? */
	bool bodies_have_one_size;

	/* Optional: raises POOL_REJECTED in the method's own words. */
	void (*raise_rejection)(Relation index, const char *fault);
} Method;

/* _PG_init() calls this for each method. */
extern void method_register(const Method *method);

/* The method behind an index or a routine, or NULL if it is none of ours. */
extern const Method *method_of(Relation index);
extern const Method *method_of_routine(const IndexAmRoutine *routine);

#endif
