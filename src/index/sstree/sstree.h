/*
 * Exact nearest neighbours from a forest of SS-trees.  See README.md in this folder.
 *
 * An entry's body is its vector, and an entry without a body stands for NULL.  Its prefix and flag
 * are unused, and must be zero.
 */
#ifndef PMACCEL_SSTREE_H
#define PMACCEL_SSTREE_H

#include "index/build_crew.h"

/* The proofs in PROOFS.md, and the 32-bit sums over a leaf's codes, hold this far. */
#define SSTREE_MAX_DIMENSIONS 8192

/*
 * An index of floats or of halves serves the first four, the last of them only with a
 * rough_distance.  An index of doubles serves the first only, and one of bits the last two.
 */
typedef enum SstreeMetric
{
	SSTREE_EUCLIDEAN,
	SSTREE_COSINE,
	SSTREE_NEGATIVE_PRODUCT,
	SSTREE_TAXICAB,
	SSTREE_HAMMING,
	SSTREE_JACCARD
} SstreeMetric;

/*
 * The coordinate_size of a vector of bits.  They are packed eight to a byte with zeros at the end,
 * and one more byte then says how many those zeros are.
 */
#define SSTREE_BITS 1
#define SSTREE_HALVES 2

/* What PoolIndex.shape points to. */
typedef struct SstreeShape
{
	uint32_t coordinate_size; /* of a float or of a double, or one of the two above */

	/*
	 * The Euclidean distance by which answers are ordered.  PROOFS.md limits its error.  With
	 * halves it is that between floats, and only builds use it; they need a rough_distance.
	 */
	double (*distance)(const void *a, const void *b, uint32_t dimensions);

	/* The private memory that a build or a merge may take. */
	size_t (*memory_limit)(void);

	/*
	 * Unless NULL, answers are ordered by this instead, under every metric: another program's
	 * distance between floats, summed in single precision.  PROOFS.md limits its error too.
	 */
	double (*rough_distance)(const struct SstreeShape *shape, SstreeMetric metric, const void *a,
							 const void *b, uint32_t dimensions);

	/* For tests, which are too small for these forms to pay. */
	uint32_t forced_width; /* unless zero, trees are projected to points of this width */
	bool forced_coarse;    /* plain leaves get coarse codes */

	/* Unless zero, a bit for each metric that builds should prepare for.  The others only work. */
	uint32_t metrics;
} SstreeShape;

static inline uint32_t
sstree_served_metrics(const SstreeShape *shape)
{
	if (shape->metrics != 0)
		return shape->metrics;
	return shape->coordinate_size == sizeof(double) ? 1 : (1U << SSTREE_TAXICAB) - 1;
}

static inline uint32_t
sstree_vector_size(const SstreeShape *shape, uint32_t dimensions)
{
	if (shape->coordinate_size == SSTREE_BITS && dimensions > 0)
		return (dimensions + 7) / 8 + 1;
	return dimensions * shape->coordinate_size;
}

static inline uint32_t
sstree_vector_dimensions(const SstreeShape *shape, const void *vector, uint32_t size)
{
	if (shape->coordinate_size == SSTREE_BITS && size > 0)
		return (size - 1) * 8 - ((const uint8_t *) vector)[size - 1];
	return size / shape->coordinate_size;
}

extern const IndexOps sstree_ops;

/* The fault with which insert() rejects a vector. */
#define SSTREE_WRONG_LENGTH "expected %u dimensions, not %u"

/*
 * The three distances between vectors of floats: the same bits on every CPU.  Finite coordinates
 * give a finite result, except that the cosine distance to a zero vector is NaN.
 */
extern double sstree_float_distance(const void *a, const void *b, uint32_t dimensions);
extern double sstree_float_cosine_distance(const void *a, const void *b, uint32_t dimensions);
extern double sstree_float_negative_product(const void *a, const void *b, uint32_t dimensions);

typedef enum SstreeSimd
{
	SSTREE_PORTABLE,
	SSTREE_AVX2,
	SSTREE_AVX512
} SstreeSimd;

/* Lets this process use its CPU's vector instructions up to a limit.  Until then it uses none. */
extern SstreeSimd sstree_limit_simd(SstreeSimd most);

/* Building */

typedef struct SstreeBuilder SstreeBuilder;

/* For an empty pool.  Unless it is zero, the declared number of dimensions binds for good. */
extern SstreeBuilder *sstree_build_begin(PoolIndex *index, uint32_t declared_dimensions);

/*
 * Takes a vector of any length.  Unless it was declared, the number of dimensions is that of the
 * first vector to be alive, or else of the first vector.
 */
extern PoolStatus sstree_build_add(SstreeBuilder *builder, const IndexEntry *entry, bool alive);

/* Told now and then how many of the entries added so far are in the pool. */
typedef void (*SstreeProgress)(void *context, uint64_t written, uint64_t added);

extern void sstree_build_watch(SstreeBuilder *builder, SstreeProgress progress, void *context);

/* The BuildJob of a build that has a crew: writes one child of a tree's root. */
extern PoolStatus sstree_build_job(PoolIndex *index, void *job, JobAnswer *answer);

/* The number of dimensions so far, or zero. */
extern uint32_t sstree_build_dimensions(const SstreeBuilder *builder);

/* Releases the builder.  Call it even after a failure, which it then returns. */
extern PoolStatus sstree_build_finish(SstreeBuilder *builder);

/* Searching */

/* A rank orders as the distance does: it is sstree_distance_rank(), or one of the last two. */
#define SSTREE_RANK_ZERO UINT64_C(0x8000000000000000)
#define SSTREE_RANK_INFINITE UINT64_C(0xfff0000000000000)
#define SSTREE_RANK_NAN UINT64_C(0xfff8000000000000)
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
	SstreeMetric metric;
	uint64_t last_rank; /* unless zero, the scan ends there, and looks no further */
	double miss_rate; /* a round may stop early, and miss this share of its neighbours on average */

	/* The ids of parts to leave out, because the caller has searched a copy of them. */
	const uint64_t *skipped_parts;
	uint32_t skipped_count;

	/* What the caller found in them, as sstree_list() located it.  They must still be listed. */
	const uint64_t *locators;
	uint32_t locator_count;
	uint64_t round_rank; /* unless zero, a round ends there at the latest, but the scan goes on */

	SstreeNeighbor position; /* all up to here has been returned */
	bool finished;
} SstreeScan;

/*
 * IndexOps.drop() also takes an entry that has this as its body, the flag set, and as its prefix
 * the rank that a scan for this query gave it.
 */
typedef struct SstreePlace
{
	SstreeMetric metric;
	uint32_t query_size;
	uint64_t query[];
} SstreePlace;

/* A round keeps to its miss_rate only if it wants at least so many neighbours. */
#define SSTREE_CALIBRATED_NEIGHBORS 10

/* The private memory that a round takes for each neighbour wanted, its result included. */
#define SSTREE_BYTES_PER_NEIGHBOR 64

/*
 * One round: the next neighbours in order, at most as many as wanted.  There may be fewer, even
 * none, although the scan has not finished.
 */
extern PoolStatus sstree_search(PoolIndex *index, SstreeScan *scan, uint32_t wanted,
								SstreeNeighbor *found, uint32_t *found_count);

/*
 * One round of each of many scans, which share their reads.  Scan i puts its neighbours at
 * found[i * wanted], and their number in found_counts[i].  Finished scans find nothing.  Its own
 * memory does not grow with the number of scans.
 */
extern PoolStatus sstree_search_batch(PoolIndex *index, SstreeScan *scans, uint32_t scan_count,
									  uint32_t wanted, SstreeNeighbor *found,
									  uint32_t *found_counts);

/*
 * Shows the visitor, in no order, all entries past the scan's position and of at most this rank,
 * and moves the scan past them.
 */
extern PoolStatus sstree_visit(PoolIndex *index, SstreeScan *scan, uint64_t last_rank,
							   EntryVisitor visit, void *context);

/* The rank that a scan gives an entry. */
extern uint64_t sstree_rank_by(const SstreeShape *shape, SstreeMetric metric,
							   const IndexEntry *entry, const void *query, uint32_t query_size);

static inline uint64_t
sstree_rank(const SstreeShape *shape, const IndexEntry *entry, const void *query,
			uint32_t query_size)
{
	return sstree_rank_by(shape, SSTREE_EUCLIDEAN, entry, query, query_size);
}

/* Is this a vector that trees hold, and whose distances keep within the proofs' limits? */
extern bool sstree_suits_trees(const SstreeShape *shape, const void *vector, uint32_t size);

/* How many dimensions a new vector must have, or zero for any. */
extern PoolStatus sstree_dimensions(PoolIndex *index, uint32_t *dimensions);

/* What searches read, for a planner. */
typedef struct SstreeWork
{
	uint64_t first_round_bytes; /* for a few neighbours of a vector like those in the index */
	uint64_t record_bytes;      /* of all entries */
} SstreeWork;

extern PoolStatus sstree_estimate(PoolIndex *index, SstreeWork *work);

/*
 * Estimates the share of the entries up to the scan's last_rank, unless they are too few to tell.
 * Without a query, it takes one of the entries as that.
 */
extern PoolStatus sstree_share_within(PoolIndex *index, const SstreeScan *scan, double *share);

/* Never zero.  Both zeros have one rank, and so have all NaNs.  One less means "below". */
static inline uint64_t
sstree_distance_rank(double distance)
{
	uint64_t bits;

	if (distance != distance)
		return SSTREE_RANK_NAN;
	memcpy(&bits, &distance, sizeof(bits));
	return bits < SSTREE_RANK_ZERO ? SSTREE_RANK_ZERO + bits : -bits;
}

/* NaN for the ranks that are no number. */
static inline double
sstree_rank_distance(uint64_t rank)
{
	uint64_t bits = rank >= SSTREE_RANK_ZERO ? rank - SSTREE_RANK_ZERO : -rank;
	double distance;

	memcpy(&distance, &bits, sizeof(distance));
	return distance;
}

/* Listing, for whoever keeps a copy */

/* Each entry is in one part.  A part with an id gains no entry, and a pool uses no id twice. */
typedef struct SstreePart
{
	uint64_t id;         /* zero for the recent inserts, which are few */
	uint64_t most_count; /* of entries, if it has an id */
	uint64_t removals;   /* changes after the part has lost entries; starts anew with the server */
	uint32_t dimensions; /* unless zero, all its vectors suit trees and are of this length */
} SstreePart;

/*
 * Shows all parts as of one moment, and after each one that is wanted, its entries.  A part that is
 * no longer shown has been merged into a new one.  Costs next to nothing if none is wanted.
 * Here an entry's prefix is its locator, which holds for as long as its part is shown.
 */
extern PoolStatus sstree_list(PoolIndex *index,
							  bool (*wants)(void *context, const SstreePart *part),
							  EntryVisitor visit, void *context);

#endif
