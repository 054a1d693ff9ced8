/*
 * The FBR-tree: a failure-atomic R-tree, with MPR-tree's buffered writers.  See README.md.
 *
 * An entry's body is its key, fbr_key_length() doubles: a point, or a box's low corner and then its
 * high one.  Its prefix is zero.  Its flag stands for NULL, which has no body.  Keys come back bit
 * for bit.  One with a NaN, or with a low above its high, is kept apart: no window can rule it out.
 */
#ifndef PMACCEL_FBRTREE_H
#define PMACCEL_FBRTREE_H

#include <math.h>

#include "index/build_crew.h"

#define FBR_MAX_DIMENSIONS 16
#define FBR_MAX_KEY_LENGTH (2 * FBR_MAX_DIMENSIONS)

/* PoolIndex.shape points at one of these. */
typedef struct FbrShape
{
	int dimensions;
	bool boxes; /* keys are boxes, not points */

	/* insert() appends to the writer's list.  May change at any time, and differ by process. */
	bool futures;

	/* Zero but in tests, where small nodes and lists reach every case with few entries. */
	int node_slots;
	int list_slots;
} FbrShape;

static inline int
fbr_key_length(const FbrShape *shape)
{
	return shape->boxes ? 2 * shape->dimensions : shape->dimensions;
}

typedef enum FbrOrder
{
	FBR_UNORDERED,
	FBR_EUCLIDEAN, /* this and the next two: by distance from FbrQuery.target */
	FBR_TAXICAB,
	FBR_CHEBYSHEV,
	FBR_ASCENDING, /* this and the next: by the low or the high on FbrQuery.axis */
	FBR_DESCENDING /* the distance is then the coordinate negated */
} FbrOrder;

typedef struct FbrQuery FbrQuery;
struct FbrQuery
{
	bool values; /* are keys wanted? */
	bool nulls;  /* are NULLs? */

	/* The window: least[i] <= key[i] <= most[i] for each double of a key.  No bound is NaN. */
	double least[FBR_MAX_KEY_LENGTH];
	double most[FBR_MAX_KEY_LENGTH];

	FbrOrder order;
	double target[FBR_MAX_KEY_LENGTH]; /* always a box: "dimensions" lows, then as many highs */
	int axis;

	/*
	 * The distance that orders a key, the same each time.  If key and target are finite, it must
	 * lie between the least and the greatest distance from a point of one to a point of the other,
	 * give or take "slack", "extent_slack" times the sum of the key's sides, and one part in a
	 * billion.  An order by coordinate allows no such error.  If key or target is not finite, it
	 * may be anything, even NaN.  It is called in an epoch with no lock held, and may leave by
	 * longjmp.
	 */
	double (*distance)(const FbrQuery *query, const double *key);
	double slack;
	double extent_slack;
	void *context; /* for distance() */

	/* A cursor may then give equal distances in any order of rows, and need not read them all. */
	bool ties_are_unordered;
};

/* Asks for every key, no NULL, and no order. */
static inline void
fbr_query_reset(FbrQuery *query, const FbrShape *shape)
{
	query->values = true;
	query->nulls = false;
	query->order = FBR_UNORDERED;
	query->ties_are_unordered = false;
	query->slack = 0;
	query->extent_slack = 0;
	for (int i = 0; i < fbr_key_length(shape); i++)
	{
		query->least[i] = -INFINITY;
		query->most[i] = INFINITY;
	}
}

typedef struct FbrMatch
{
	RowId row;
	double distance;   /* only in an ordered search, and not for a NULL */
	const double *key; /* NULL for a NULL */
} FbrMatch;

/* Private copies, good until the next call on the cursor. */
typedef struct FbrBatch
{
	FbrMatch *matches;
	uint32_t count;
	bool more;       /* there may be another batch, even after an empty one */
	bool is_stalled; /* see fbrtree_cursor_drain() */
} FbrBatch;

/*
 * A search in batches.  Between them it holds no epoch, no lock and no offset, so the pool may
 * change or be rebuilt.  An entry that is in the index throughout comes exactly once.  An ordered
 * search ascends by distance and then row, with NaN after all numbers.  NULLs come last.
 */
typedef struct FbrCursor FbrCursor;

/*
 * Batches start small and grow to about "memory" bytes.  All of a cursor's memory comes from
 * PoolHost.allocate(), here and in the calls that take an index, and is kept for the next search.
 */
extern FbrCursor *fbrtree_cursor_create(const PoolHost *host, const FbrShape *shape, size_t memory);
extern void fbrtree_cursor_destroy(FbrCursor *cursor);

/* How many matches fit the cursor's memory. */
extern uint32_t fbrtree_cursor_batch_limit(const FbrCursor *cursor);

/* Begins a search.  The query must stay as it is until the search ends.  Needs no epoch. */
extern void fbrtree_cursor_start(FbrCursor *cursor, const FbrQuery *query);

/* Call in an epoch, at first and then while FbrBatch.more is set. */
extern PoolStatus fbrtree_cursor_next(FbrCursor *cursor, const PoolIndex *index, FbrBatch *batch);

/* For after a sweep: drops the matches from "first" on that have left the index.  Keeps order. */
extern PoolStatus fbrtree_batch_recheck(const PoolIndex *index, FbrBatch *batch, uint32_t first);

/* The matches' keys are good only during the call.  It holds no lock, and may leave by longjmp. */
typedef void (*FbrVisitor)(void *context, const FbrMatch *matches, uint32_t count);

/*
 * Among keys that are equal or all overlap, each batch costs a pass over them all, and reading to
 * the end would take quadratic time.  FbrBatch.is_stalled reports that.  This call then shows all
 * remaining matches in one pass and one epoch, with their distances but in no order, for the caller
 * to sort.  Afterwards fbrtree_cursor_next() goes on with the NULLs.
 */
extern PoolStatus fbrtree_cursor_drain(FbrCursor *cursor, const PoolIndex *index, FbrVisitor visit,
									   void *context);

/* A word that orders as a cursor orders distances. */
extern uint64_t fbrtree_distance_rank(double distance);

/* Shows each match once, in one pass and one epoch, a few at a time.  Ignores the query's order. */
extern PoolStatus fbrtree_search(const PoolIndex *index, const FbrQuery *query, FbrVisitor visit,
								 void *context);

/*
 * A bulk build into an empty pool, within about "memory" bytes.  It gathers entries, and packs
 * them whenever it is full.  Any order gives a right tree.  For a good one, entries that do not all
 * fit must come in order of fbrtree_build_prefix(): once the builder is full, have it hand back
 * what it has, sort all entries, and add them again.
 */
typedef struct FbrBuilder FbrBuilder;
extern FbrBuilder *fbrtree_build_begin(PoolIndex *index, int fill_percent, size_t memory);
extern bool fbrtree_build_is_full(const FbrBuilder *builder);
extern void fbrtree_build_hand_back(FbrBuilder *builder, EntryVisitor visit, void *context);
extern uint64_t fbrtree_build_prefix(const FbrShape *shape, const IndexEntry *entry);
extern PoolStatus fbrtree_build_add(FbrBuilder *builder, const IndexEntry *entry);
extern PoolStatus fbrtree_build_finish(FbrBuilder *builder); /* also frees the builder */

/* The BuildJob of a build that has a crew: packs the items to one side of a cut. */
extern PoolStatus fbrtree_build_job(PoolIndex *index, void *job, JobAnswer *answer);

/* Leaves room for a third more entries, which spares most splits after a build. */
#define FBR_DEFAULT_FILL_PERCENT 75

extern const IndexOps fbrtree_ops;

#endif
