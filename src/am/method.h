/*
 * The descriptor through which a structure becomes an index access method.  The adapter does the
 * rest: trust, recovery, rebuilds, inserts, VACUUM, verification and the life of the pool file.
 */
#ifndef PMACCEL_METHOD_H
#define PMACCEL_METHOD_H

#include "access/amapi.h"
#include "access/htup_details.h"
#include "nodes/execnodes.h"
#include "utils/rel.h"

#include "index/index_ops.h"

typedef struct IndexHandle IndexHandle;

/* One row on its way into an index. */
typedef struct Insertion
{
	IndexHandle *handle;
	Relation index;
	Relation heap;
	Datum *values;
	bool *isnull;
	IndexEntry entry;
} Insertion;

typedef struct Method
{
	const char *name;
	const IndexOps *ops;

	/* Optional: runs once in each process that loads the library. */
	void (*init)(void);

	/*
	 * Sets the capability flags, the scan callbacks, amcostestimate, amoptions and amvalidate.
	 * The adapter has filled in the callbacks that build, insert and vacuum.
	 */
	void (*describe)(IndexAmRoutine *routine);

	/*
	 * Makes PoolIndex.shape, in the current memory context, which outlives the relation's cache
	 * entry.  It must not depend on anything that ALTER INDEX can change.
	 */
	void *(*make_shape)(Relation index);

	/*
	 * Turns a row's values into all of an entry but its row, or raises an error.  Equal bytes in
	 * must give equal bytes out, however they were toasted.  May allocate in the current context.
	 */
	void (*encode)(const void *shape, Relation index, Datum *values, bool *isnull,
				   IndexEntry *entry);

	/*
	 * A bulk build into an empty pool that is private until it ends.  All three run in one memory
	 * context, which is then deleted.  "info" is NULL in a rebuild, which must refuse no row.
	 * build_add() must copy what it keeps; "alive" is false for a row that may be dead.
	 * build_finish() runs in an epoch, and returns a failure or raises it.
	 */
	void *(*build_begin)(PoolIndex *target, Relation index, const IndexInfo *info);
	void (*build_add)(void *build, const IndexEntry *entry, bool alive);
	PoolStatus (*build_finish)(void *build);

	/* For methods with amcanunique: how to find the entries of a key.  See unique.h. */
	const struct UniqueKeys *unique_keys;

	/* Optional: must this pool be rebuilt, because an earlier release encoded its keys otherwise?
	 */
	bool (*is_outdated)(const PoolIndex *index);

	/* Optional: raises POOL_REJECTED in the method's own words. */
	void (*raise_rejection)(Relation index, const char *fault);
} Method;

extern void methods_init(void);

/* What a method's handler function returns. */
extern IndexAmRoutine *method_routine(const Method *method);

/* The method behind an index, or NULL if it is none of ours. */
extern const Method *method_of(Relation index);

/* Call between handle_begin_write() and handle_end(). */
extern PoolStatus insertion_apply(Insertion *insertion);

/* The same, in an epoch of its own. */
extern void insertion_run(Insertion *insertion);

/* The heap's line pointers need 11 bits at the largest block size. */
#define ROW_OFFSET_BITS (ROW_BITS - 32)

static inline RowId
row_from_tid(const ItemPointerData *tid)
{
	return (RowId) ItemPointerGetBlockNumberNoCheck(tid) << ROW_OFFSET_BITS |
		   ItemPointerGetOffsetNumberNoCheck(tid);
}

static inline BlockNumber
row_block(RowId row)
{
	return (BlockNumber) (row >> ROW_OFFSET_BITS);
}

static inline OffsetNumber
row_offset(RowId row)
{
	return (OffsetNumber) (row & ((1U << ROW_OFFSET_BITS) - 1));
}

/*
 * Could this be a row at all?  A scan checks each before it hands it on, because the heap takes
 * block number InvalidBlockNumber as an order to extend the table.
 */
static inline bool
row_is_possible(RowId row)
{
	return row >> ROW_BITS == 0 && row_block(row) != InvalidBlockNumber &&
		   (OffsetNumber) (row_offset(row) - 1) < MaxHeapTuplesPerPage;
}

static inline void
row_to_tid(RowId row, ItemPointer tid)
{
	ItemPointerSet(tid, row_block(row), row_offset(row));
}

#endif
