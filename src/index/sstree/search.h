/*
 * One round of a scan, as its parts see it.
 */
#ifndef PMACCEL_SSTREE_SEARCH_H
#define PMACCEL_SSTREE_SEARCH_H

#include "index/sstree/basis.h"
#include "index/sstree/heap.h"
#include "index/sstree/manifest.h"

/* What there is to search. */
typedef struct Forest
{
	const Pack *packs;
	uint32_t pack_count;
	BasisView basis;
	ChainCursor buffer;
} Forest;

/* A record that no bound has ruled out.  Its vector is read only if that still holds at the end. */
typedef struct Candidate
{
	double least;
	const PoolOffset *record;
} Candidate;

/* What the suspects of one projected leaf share. */
typedef struct Visit
{
	const PoolOffset *records;
	double reach; /* in true distances, when the leaf was scanned */
	double shortest;
	double longest;
	double spare; /* how much of a suspect's surplus is only the allowance for its code */
} Visit;

/* Details are read once this many suspects wait, so that their cache misses overlap. */
#define SUSPECTS_WORTH_REFINING 64

/* The query among the projected trees. */
typedef struct ProjectedQuery
{
	double blur; /* of every point and the query's, as a share of its length */
	QueryStage stages[MAX_STAGES];
	uint32_t suspect_count;
	uint32_t visit_count;
	Visit visits[SUSPECTS_WORTH_REFINING];
	Suspect suspects[SUSPECTS_WORTH_REFINING + MAX_LEAF_COUNT];
	double point[];
} ProjectedQuery;

typedef struct Search
{
	Pool *pool;
	const SstreeShape *shape;
	const SstreeScan *scan;
	const Forest *forest;
	RowId only_row;     /* unless zero; then only the trees and the buffer are searched */
	EntryVisitor visit; /* unless NULL, takes all within reach, in place of the heaps */
	void *context;

	SstreeMetric metric;
	uint32_t dimensions;
	PackKind query_kind;
	bool uses_trees;
	double length; /* of a query of floats */

	/* How far the distance that orders the answer may be from the true one. */
	double tolerance;
	double least_tolerance;

	/* For plain nodes and for projected ones. */
	Space spaces[2];
	const double *points[2];
	ProjectedQuery *projected;

	/* The round finds everything between these two distances, or as much as is wanted. */
	double passed;
	double reach;
	uint64_t reach_rank;
	uint64_t first_reach_rank; /* what the scan itself asked for */

	RankHeap found;
	RankHeap ceilings; /* upper bounds of entries that lie past the scan's position */
	Candidate *candidates;
	uint32_t candidate_count;
	uint32_t candidate_capacity;

	double *shifted; /* scratch: the query on a leaf's grid */
	int16_t *rounded;
	uint64_t node_bytes; /* of all nodes visited */
	uint64_t read_bytes; /* about how much of those, and of records, was read */
	uint64_t scanned;    /* codes */
	uint64_t gains;      /* those that seemed to be within reach */
} Search;

/* Bounds on the distance of every vector below a child. */
typedef struct ChildBounds
{
	double least[FANOUT];
	double centre[FANOUT];
	double most[FANOUT];
} ChildBounds;

/* A rank as a number that bounds can be compared with. */
static inline double
rank_bound(uint64_t rank)
{
	if (rank <= -SSTREE_RANK_INFINITE)
		return -INFINITY;
	return rank < SSTREE_RANK_INFINITE ? sstree_rank_distance(rank) : INFINITY;
}

/* Euclidean spheres bound both of these, since no taxicab distance is less than the Euclidean. */
static inline bool
measures_gaps(SstreeMetric metric)
{
	return metric == SSTREE_EUCLIDEAN || metric == SSTREE_TAXICAB;
}

static inline uint64_t
search_rank(const Search *search, const IndexEntry *entry)
{
	return sstree_rank_by(search->shape, search->metric, entry, search->scan->query,
						  search->scan->query_size);
}

/* Strict, or ties would be lost; and false if a bound is NaN. */
static inline bool
search_can_skip(const Search *search, double least, double most)
{
	return least > search->reach || most < search->passed;
}

/* How far a distance can be off, if it is near this one and the vector is at most this long. */
static inline double
search_tolerance(const Search *search, double distance, double longest)
{
	if (measures_gaps(search->metric))
		return search->tolerance * fabs(distance) + search->least_tolerance;
	return search->tolerance * (search->metric == SSTREE_COSINE ? 1 : search->length * longest);
}

/* GCC drops the calls to a function that only prefetches, unless it is inlined first. */
static ALWAYS_INLINE void
search_prefetch(const Search *search, PoolOffset offset, uint64_t size)
{
	if (offset >= search->pool->mapped)
		return;
	for (uint64_t at = 0; at < size; at += CACHE_LINE)
		__builtin_prefetch(search->pool->base + offset + at);
}

/* search.c: a round is made, begun, taken through a traversal, finished, and released. */

extern PoolStatus ss_forest_read(Pool *pool, Forest *forest);

/* With no room for a result. */
extern Search ss_search_make(PoolIndex *index, const Forest *forest, const SstreeScan *scan);
extern PoolStatus ss_search_begin(Search *search);
extern PoolStatus ss_search_finish(Search *search);
extern void ss_search_release(Search *search);

/* Reads what the leaves scanned so far have left in the running. */
extern PoolStatus ss_search_settle(Search *search);

/* All four but the first. */
extern PoolStatus ss_search_execute(Search *search);

/* Sorts what was found, counts it, and moves the scan past it. */
extern uint32_t ss_search_conclude(Search *search, SstreeScan *scan);
extern void ss_scan_move_past(SstreeScan *scan, uint64_t rank);

/* Is this pack to be searched through its nodes? */
extern bool ss_search_uses_tree(const Search *search, const Pack *pack);

/* Fails once so many nodes were read that damaged links must be leading in a circle. */
extern PoolStatus ss_search_read_node(Search *search, PoolOffset offset, NodeView *view);

/* candidates.c */

extern void ss_search_lower_reach(Search *search, uint64_t rank);
extern void ss_search_note_ceiling(Search *search, uint64_t rank);

/* Notes a record's own distance as a ceiling, and no more. */
extern PoolStatus ss_search_sound(Search *search, PoolOffset offset);

/* Takes a record whose distance has bounds from both sides. */
extern PoolStatus ss_search_consider(Search *search, double least, double most,
									 const PoolOffset *record);

extern PoolStatus ss_search_add_candidate(Search *search, Candidate candidate);
extern PoolStatus ss_search_resolve(Search *search, Candidate *candidates, uint32_t count);
extern PoolStatus ss_search_resolve_all(Search *search);
extern PoolStatus ss_search_scan_chain(Search *search, ChainCursor cursor);

/* The same for a pack whose records all have one rank.  It reads only those that may come first. */
extern PoolStatus ss_search_scan_ties(Search *search, ChainCursor cursor);

/* spheres.c */

extern void ss_search_bound_children(const Search *search, const NodeView *view,
									 ChildBounds *bounds);

/* plain_leaf.c, projected_leaf.c and taxicab_leaf.c.  Scan each leaf once at most. */

extern PoolStatus ss_scan_plain_leaf(Search *search, const NodeView *view);
extern PoolStatus ss_scan_projected_leaf(Search *search, const NodeView *view);
extern PoolStatus ss_scan_taxicab_leaf(Search *search, const NodeView *view);
extern PoolStatus ss_refine_suspects(Search *search);

static inline PoolStatus
search_scan_leaf(Search *search, const NodeView *view)
{
	search->scanned += view->node.count;
	if (search->metric == SSTREE_TAXICAB)
		return ss_scan_taxicab_leaf(search, view);
	return view->node.projected ? ss_scan_projected_leaf(search, view)
								: ss_scan_plain_leaf(search, view);
}

/* psb.c and nearest_first.c.  Each scans the leaves that matter, of all trees in use. */

extern PoolStatus ss_traverse_psb(Search *search);
extern PoolStatus ss_traverse_nearest_first(Search *search);

/* The nodes that a search has yet to visit. */
typedef struct Frontier
{
	RankHeap heap;
	bool by_place;   /* in the pool's order, and not nearest first */
	double patience; /* see patience.h; zero if it may not stop */
} Frontier;

/* With the trees in which the search may stop early, or with the others. */
extern void ss_frontier_begin(const Search *search, Frontier *frontier, bool may_stop);
extern void ss_frontier_release(const Search *search, Frontier *frontier);
extern void ss_frontier_order_by_place(Frontier *frontier);

/* The next node, or UINT64_MAX.  One that is out of reach is dropped when its turn comes. */
extern PoolOffset ss_frontier_peek(const Frontier *frontier);
extern PoolStatus ss_frontier_step(Search *search, Frontier *frontier);

/* The leaf that the nearest centres lead to. */
extern PoolStatus ss_descend(Search *search, PoolOffset root, PoolOffset *leaf, NodeView *view);

#endif
