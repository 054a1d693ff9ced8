/*
 * pmaccel_knn() finds the k nearest rows to each of many query vectors.  This is what its three
 * files share: knn.c, knn_pools.c and knn_queries.c.
 */
#ifndef PMACCEL_KNN_H
#define PMACCEL_KNN_H

#include "funcapi.h"
#include "utils/rel.h"

#include "am/methods/vectors/vector.h"

typedef struct KnnCall
{
	Relation table;
	Relation index;
	VectorType type;
	SstreeMetric metric;
	char *queries; /* their coordinates, as the index holds them */
	uint32 query_size;
	uint32 query_count;
	uint32 k;
	ReturnSetInfo *result;
} KnnCall;

/* A table that holds rows, and its part of the index. */
typedef struct KnnPartition
{
	Relation table;
	Relation index;
} KnnPartition;

/* A visible row. */
typedef struct KnnMatch
{
	uint64 rank;
	Oid table;
	ItemPointerData tid;
} KnnMatch;

static inline void *
knn_query(const KnnCall *call, uint32 number)
{
	return call->queries + (size_t) number * call->query_size;
}

/* Adds a row to the result.  Both numbers count from zero. */
extern void knn_put(const KnnCall *call, uint32 query, uint32 position, const KnnMatch *match);

/* Answers from the pools, for a caller who may see every row. */
extern void knn_search_pools(const KnnCall *call, List *partitions);

/* Answers by running the ORDER BY query for each vector, with all that the server checks then. */
extern void knn_run_queries(const KnnCall *call);

#endif
