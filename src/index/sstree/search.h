/*
 * One round of a scan, as the traversals see it.
 */
#ifndef PMACCEL_SSTREE_SEARCH_H
#define PMACCEL_SSTREE_SEARCH_H

#include "index/sstree/geometry.h"
#include "index/sstree/heap.h"
#include "index/sstree/manifest.h"

/* A record whose code is near enough.  Its vector is read only if it still is at the end. */
typedef struct Candidate
{
	double least;
	PoolOffset record;
} Candidate;

typedef struct Search
{
	Pool *pool;
	const SstreeShape *shape;
	const SstreeScan *scan;
	RowId only_row;     /* unless zero */
	EntryVisitor visit; /* unless NULL, takes all within reach, in place of the heaps */
	void *context;
	uint32_t dimensions;
	RunKind query_kind;
	double *wide_query;
	int16_t *query_code;
	uint64_t node_bytes; /* read so far */

	/* The round finds everything between these two distances, or as much as is wanted. */
	double passed;
	double reach;
	uint64_t reach_rank;

	RankHeap found;
	RankHeap ceilings; /* upper bounds of entries that lie past the scan's position */
	Candidate *candidates;
	uint32_t candidate_count;
	uint32_t candidate_capacity;
	CodeHit *hits;
} Search;

/* Bounds on the distance of every vector below a child. */
typedef struct ChildBounds
{
	double least[FANOUT];
	double centre[FANOUT];
	double most[FANOUT];
} ChildBounds;

/* Strict, or ties would be lost; and false if a bound is NaN. */
static inline bool
search_can_skip(const Search *search, double least, double most)
{
	return least > search->reach || most < search->passed;
}

/* Enough for the hardware's prefetcher to take over. */
#define PREFETCH_BYTES 512

static inline void
search_prefetch(const Search *search, PoolOffset offset, uint64_t size)
{
	if (offset >= search->pool->mapped)
		return;
	for (uint64_t at = 0; at < size && at < PREFETCH_BYTES; at += CACHE_LINE)
		__builtin_prefetch(search->pool->base + offset + at);
}

static inline bool
search_concerns(const Search *search, const Run *run)
{
	for (uint32_t i = 0; i < search->scan->skipped_count; i++)
		if (search->scan->skipped_parts[i] == run->id)
			return false;
	return search->only_row == 0 ||
		   (run->least_row <= search->only_row && search->only_row <= run->greatest_row);
}

/* Is this run to be searched through its nodes? */
static inline bool
search_uses_tree(const Search *search, const Run *run)
{
	return run->kind == RUN_TREE && search->query_kind == RUN_TREE &&
		   search->scan->metric == SSTREE_EUCLIDEAN && search->shape->rough_distance == NULL &&
		   run->dimensions == search->dimensions && search_concerns(search, run);
}

/* Fails once so many nodes were read that damaged links must be leading in a circle. */
extern PoolStatus ss_search_read_node(Search *search, PoolOffset offset, NodeView *view);

extern void ss_search_bound_children(const Search *search, const NodeView *view,
									 ChildBounds *bounds);

/* Call it once at most for each leaf. */
extern PoolStatus ss_search_scan_leaf(Search *search, const NodeView *view);

/* Each scans the leaves that matter, of all trees that the search uses. */
extern PoolStatus ss_traverse_psb(Search *search, const Run *runs, uint32_t run_count);
extern PoolStatus ss_traverse_nearest_first(Search *search, const Run *runs, uint32_t run_count);

extern void ss_search_lower_reach(Search *search, uint64_t rank);

/* No limit on the reach, and no room for a result. */
extern Search ss_search_make(PoolIndex *index, const SstreeScan *scan);

/* Searches these runs, and the buffer from the cursor on. */
extern PoolStatus ss_search_run(Search *search, const Run *runs, uint32_t run_count,
								ChainCursor buffer);

#endif
