/*
 * Exact nearest neighbours from a forest of SS-trees.  See the README in this folder.
 *
 * An entry's body is its vector, and an entry without a body stands for NULL.  Its prefix and flag
 * are unused, and must be zero.
 */
#ifndef PMACCEL_SSTREE_H
#define PMACCEL_SSTREE_H

#include "index/index_ops.h"

/* The proofs in the README, and the 32-bit sums over a leaf's codes, hold this far. */
#define SSTREE_MAX_DIMENSIONS 8192

/* What PoolIndex.shape points to. */
typedef struct SstreeShape
{
	uint32_t coordinate_size; /* of a float or of a double */

	/* The Euclidean distance by which answers are ordered.  The README limits its error. */
	double (*distance)(const void *a, const void *b, uint32_t dimensions);

	/* The bytes of vectors that one tree may be made from, by a build or a merge. */
	size_t (*memory_limit)(void);
} SstreeShape;

extern const IndexOps sstree_ops;

/* The fault with which insert() rejects a vector. */
#define SSTREE_WRONG_LENGTH "expected %u dimensions, not %u"

/* The distance between vectors of floats: the same bits on every CPU. */
extern double sstree_float_distance(const void *a, const void *b, uint32_t dimensions);

/* Lets this process use the vector instructions that its CPU has.  Until then it uses none. */
extern void sstree_allow_simd(bool allow);

/* Building */

typedef struct SstreeBuilder SstreeBuilder;

/* For an empty pool.  Unless it is zero, the declared number of dimensions binds for good. */
extern SstreeBuilder *sstree_build_begin(PoolIndex *index, uint32_t declared_dimensions);

/*
 * Takes a vector of any length.  Unless it was declared, the number of dimensions is that of the
 * first vector to be alive, or else of the first vector.
 */
extern PoolStatus sstree_build_add(SstreeBuilder *builder, const IndexEntry *entry, bool alive);

/* The number of dimensions so far, or zero. */
extern uint32_t sstree_build_dimensions(const SstreeBuilder *builder);

/* Releases the builder.  Call it even after a failure, which it then returns. */
extern PoolStatus sstree_build_finish(SstreeBuilder *builder);

/* Searching */

/* A rank orders as the distance does: it is the distance's bits, or one of these. */
#define SSTREE_RANK_INFINITE UINT64_C(0x7ff0000000000000)
#define SSTREE_RANK_NAN UINT64_C(0x7ff8000000000000)
#define SSTREE_RANK_MISFIT (SSTREE_RANK_NAN + 1) /* the vector and the query differ in length */
#define SSTREE_RANK_NULL (SSTREE_RANK_NAN + 2)   /* one of them is NULL */

typedef struct SstreeNeighbor
{
	uint64_t rank;
	RowId row;
} SstreeNeighbor;

typedef enum SstreeTraversal
{
	SSTREE_NEAREST_FIRST,
	SSTREE_PSB
} SstreeTraversal;

/* A scan in order of (rank, row).  It refers to nothing in the pool.  Start with the rest zero. */
typedef struct SstreeScan
{
	const void *query;
	uint32_t query_size; /* zero for NULL */
	SstreeTraversal traversal;

	SstreeNeighbor position; /* all up to here has been returned */
	bool finished;
} SstreeScan;

/* The private memory that a round takes for each neighbour wanted, its result included. */
#define SSTREE_BYTES_PER_NEIGHBOR 64

/*
 * One round: the next neighbours in order, at most as many as wanted.  There may be fewer, even
 * none, although the scan has not finished.
 */
extern PoolStatus sstree_search(PoolIndex *index, SstreeScan *scan, uint32_t wanted,
								SstreeNeighbor *found, uint32_t *found_count);

/*
 * Shows the visitor, in no order, all entries past the scan's position and of at most this rank,
 * and moves the scan past them.
 */
extern PoolStatus sstree_visit(PoolIndex *index, SstreeScan *scan, uint64_t last_rank,
							   EntryVisitor visit, void *context);

extern uint64_t sstree_rank(const SstreeShape *shape, const IndexEntry *entry, const void *query,
							uint32_t query_size);

/* What searches read, for a planner. */
typedef struct SstreeWork
{
	uint64_t first_round_bytes; /* for a few neighbours of a vector like those in the index */
	uint64_t record_bytes;      /* of all entries */
} SstreeWork;

extern PoolStatus sstree_estimate(PoolIndex *index, SstreeWork *work);

/* NaN for the ranks that are no number. */
static inline double
sstree_rank_distance(uint64_t rank)
{
	double distance;

	memcpy(&distance, &rank, sizeof(distance));
	return distance;
}

#endif
